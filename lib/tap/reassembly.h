/*
 * Puts UDP datagrams together from IP fragments, in bounded memory.
 *
 * rte_ip_frag cannot: DPDK is built to hold 8 fragments of a datagram, where the longest has 45 at
 * an MTU of 1500, and it does not tell whose datagram it has given up.
 */
#ifndef TAP_REASSEMBLY_H
#define TAP_REASSEMBLY_H

#include "net/packet.h"

#define REASSEMBLY_DATAGRAMS 64
#define REASSEMBLY_TIMEOUT_NS UINT64_C(2000000000)
#define REASSEMBLY_UNITS ((UINT16_MAX + 1) / FRAGMENT_UNIT_BYTES)

struct partial {
	bool in_use;
	struct link_address source;
	struct link_address destination; /* its port is 0 until the first fragment has come */
	uint32_t id;
	uint32_t received_bytes;
	uint32_t end; /* of the furthest fragment */
	bool has_last;
	uint64_t started_ns;
};

/* Starts zeroed. */
struct reassembly {
	struct partial partials[REASSEMBLY_DATAGRAMS];
	struct partial_data {
		uint8_t received[REASSEMBLY_UNITS];
		_Alignas(uint64_t) uint8_t bytes[UINT16_MAX + 1];
	} data[REASSEMBLY_DATAGRAMS];
};

/* Is told of each datagram that is given up: too old, pushed out by newer ones, or contradicted. */
struct reassembly_callback {
	void (*lost)(void *context, const struct link_address *source,
		     const struct link_address *destination);
	void *context;
};

/* True if the fragment completes a datagram, which lasts until the next call. */
bool reassembly_add(struct reassembly *reassembly, struct reassembly_callback callback,
		    const struct packet *fragment, struct packet *whole);

void reassembly_expire(struct reassembly *reassembly, struct reassembly_callback callback,
		       uint64_t now_ns);

#endif
