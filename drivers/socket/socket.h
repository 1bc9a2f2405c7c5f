/* A link on kernel UDP sockets. It needs no EAL and no privileges. */
#ifndef DRIVERS_SOCKET_SOCKET_H
#define DRIVERS_SOCKET_SOCKET_H

#include "drivers/driver.h"

extern const struct driver socket_driver;

#endif
