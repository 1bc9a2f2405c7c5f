/* Links through another process, which owns a DPDK port and serves it. Needs no EAL. */
#ifndef DRIVERS_SHARED_SHARED_H
#define DRIVERS_SHARED_SHARED_H

#include "drivers/driver.h"

extern const struct driver shared_driver;

#endif
