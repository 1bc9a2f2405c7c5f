/* The synthetic NIC of Hyper-V and Azure, which is on the VMBus and is named by a UUID. */
#ifndef DRIVERS_NETVSC_NETVSC_H
#define DRIVERS_NETVSC_NETVSC_H

#include "drivers/ethdev/kind.h"

extern const struct device_kind netvsc_kind;

#endif
