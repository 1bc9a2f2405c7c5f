/* Prepares a memif port so that it survives whatever its peer does. See relay.h. */
#ifndef DRIVERS_MEMIF_MEMIF_H
#define DRIVERS_MEMIF_MEMIF_H

#include "drivers/ethdev/kind.h"

extern const struct device_kind memif_kind;

#endif
