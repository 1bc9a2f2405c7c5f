/* Links between the processes of one host, over channels in shared memory. Needs no EAL. */
#ifndef DRIVERS_SHM_SHM_H
#define DRIVERS_SHM_SHM_H

#include "drivers/driver.h"

extern const struct driver shm_driver;

#endif
