/* DPDK's af_packet: frames sized for the MTU, and the losses that it does not report. */
#ifndef DRIVERS_AF_PACKET_AF_PACKET_H
#define DRIVERS_AF_PACKET_AF_PACKET_H

#include "drivers/ethdev/kind.h"

extern const struct device_kind af_packet_kind;

#endif
