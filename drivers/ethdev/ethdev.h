/* A link on any DPDK Ethernet port. */
#ifndef DRIVERS_ETHDEV_ETHDEV_H
#define DRIVERS_ETHDEV_ETHDEV_H

#include "drivers/driver.h"

extern const struct driver ethdev_driver;

#endif
