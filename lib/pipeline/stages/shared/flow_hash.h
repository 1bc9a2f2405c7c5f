/* A number that is the same for every packet of one conversation, in both directions. */
#ifndef PIPELINE_STAGES_SHARED_FLOW_HASH_H
#define PIPELINE_STAGES_SHARED_FLOW_HASH_H

#include <stddef.h>
#include <stdint.h>

#define FLOW_FRAGMENTS 256

/* Only a datagram's first fragment has its ports, so recent ones are remembered. Starts zeroed. */
struct flow_hasher {
	struct {
		uint32_t datagram;
		uint32_t ports;
	} fragments[FLOW_FRAGMENTS];
};

/*
 * Of the IP addresses, protocol and ports, under Ethernet with any VLAN tags, Linux's cooked
 * headers or nothing. All other packets are one flow.
 */
uint32_t flow_hash_packet(struct flow_hasher *hasher, uint32_t link_type, const uint8_t *packet,
			  size_t length);

uint32_t flow_hash_bytes(const void *bytes, size_t length);

#endif
