/* Prepares a memif port so that it survives whatever its peer does. See memif_relay.h. */
#ifndef DRIVERS_MEMIF_MEMIF_H
#define DRIVERS_MEMIF_MEMIF_H

#include "drivers/ethdev/device.h"

bool memif_is(const struct device *device);

/* As in struct driver. */
int memif_check(const struct device *device, uint32_t mtu, const char **member);
int memif_open(const struct device *device, const struct driver_config *config,
	       struct driver_link **link);

#endif
