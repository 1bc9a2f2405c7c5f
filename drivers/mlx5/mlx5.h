/*
 * Prepares NVIDIA ConnectX ports for the ethdev driver. The kernel's driver stays bound to them, so
 * a link takes only its own UDP ports and leaves the interface as it found it.
 */
#ifndef DRIVERS_MLX5_MLX5_H
#define DRIVERS_MLX5_MLX5_H

#include "drivers/ethdev/device.h"

/* By PCI address or interface name, or a port of the EAL by any name. Needs no EAL. */
bool mlx5_is(const struct device *device);

/* For every device: refuses mlx5's options on others, and interfaces that are not mlx5's. */
int mlx5_check(const struct device *device, const struct driver_config *config,
	       const char **member);

/* Names a card in `needs`. Returns the MTU that the link will have, on any device. */
uint32_t mlx5_plan(const struct device *device, const struct driver_config *config,
		   struct driver_needs *needs);

/* -EINVAL, with the last error set, if this other device has options that only mlx5 honours. */
int mlx5_refuse_options(const struct device *device, const struct driver_config *config,
			const char **member);

int mlx5_open(const struct device *named, const struct driver_config *config,
	      struct driver_link **link);

#endif
