/*
 * Prepares NVIDIA ConnectX ports for the ethdev driver. The kernel's driver stays bound to them, so
 * a link takes only its own UDP ports and leaves the interface as it found it.
 */
#ifndef DRIVERS_MLX5_MLX5_H
#define DRIVERS_MLX5_MLX5_H

#include "drivers/ethdev/kind.h"

extern const struct device_kind mlx5_kind;

#endif
