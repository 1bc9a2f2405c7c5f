#ifndef DRIVERS_MLX5_DEVARGS_H
#define DRIVERS_MLX5_DEVARGS_H

#include "drivers/driver.h"

/*
 * Writes the device string for the EAL: the address, the arguments of the tuning (which may be
 * NULL) that the user has not given, then the user's. -EINVAL sets the last error.
 */
int mlx5_compose_device(const char *pci_address, const char *tuning, const char *user_arguments,
			char text[DRIVER_DEVICE_TEXT_BYTES]);

#endif
