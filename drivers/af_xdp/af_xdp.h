/* DPDK's af_xdp: its queues, its larger rings and its libraries' messages. */
#ifndef DRIVERS_AF_XDP_AF_XDP_H
#define DRIVERS_AF_XDP_AF_XDP_H

#include "drivers/ethdev/kind.h"

extern const struct device_kind af_xdp_kind;

#endif
