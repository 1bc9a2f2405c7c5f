/* One end of an in-process pair of DPDK ring ports. */
#ifndef DRIVERS_RING_RING_H
#define DRIVERS_RING_RING_H

#include "drivers/driver.h"

extern const struct driver ring_driver;

#endif
