/* Where processes keep their sockets for weft-ctl. */
#ifndef MONITOR_PLACES_H
#define MONITOR_PLACES_H

#define PLACE_VARIABLE "WEFT_RUNTIME_DIR"
#define PLACE_OF_ROOT "/run/weft"

/* Then the user's id. It is the same in every login and service, which XDG_RUNTIME_DIR is not. */
#define PLACE_OF_USER "/tmp/weft-"

#define PLACE_SOCKETS "/weft-*.sock"

#endif
