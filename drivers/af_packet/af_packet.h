/* What DPDK's af_packet does not offer, done on its sockets. For other ports these do nothing. */
#ifndef DRIVERS_AF_PACKET_AF_PACKET_H
#define DRIVERS_AF_PACKET_AF_PACKET_H

#include "drivers/ethdev/device.h"

/* The process's packet rings on the port's interface. Returns how many it has filled in. */
unsigned af_packet_sockets(uint16_t port_id, int *sockets, unsigned capacity);

/* The MTU of the port's interface, or 0. Longer frames are discarded, and reported as sent. */
uint32_t af_packet_mtu(uint16_t port_id);

/* How many frames its ring has had no room for since the last call. */
uint64_t af_packet_take_drops(int descriptor);

/*
 * Has a port with one queue, which has just been attached, receive IPv4 fragments as they are.
 * If that fails the port works as before.
 */
void af_packet_keep_fragments(uint16_t port_id, const struct device *device);

#endif
