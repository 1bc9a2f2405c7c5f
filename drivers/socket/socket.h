/* A link through the kernel's UDP sockets. It needs no EAL and no privileges. */
#ifndef DRIVERS_SOCKET_SOCKET_H
#define DRIVERS_SOCKET_SOCKET_H

#include "drivers/driver.h"

extern const struct driver socket_driver;

/* As weft_peer_check(), for a checked configuration. */
int socket_check_peer(const struct driver_config *config, const char *text);

#endif
