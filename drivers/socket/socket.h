/* A link on kernel UDP sockets. It needs no EAL and no privileges. */
#ifndef DRIVERS_SOCKET_SOCKET_H
#define DRIVERS_SOCKET_SOCKET_H

#include "drivers/driver.h"

extern const struct driver socket_driver;

/* Whether a link with this checked configuration could reach "host:port". Looks nothing up. */
int socket_check_peer(const struct driver_config *config, const char *text);

/* Likewise for a tap, and sets the option at fault. */
int socket_check_tap(const struct driver_config *config, const struct link_tap_config *tap,
		     const char **member);

#endif
