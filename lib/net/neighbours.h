/* The Ethernet addresses of other hosts: a cache of fixed size. All zeroes is an empty one. */
#ifndef NET_NEIGHBOURS_H
#define NET_NEIGHBOURS_H

#include <rte_ether.h>

#include "link/address.h"

#define NEIGHBOUR_SETS 1024
#define NEIGHBOUR_WAYS 4

struct neighbour {
	uint8_t ip[16];
	struct rte_ether_addr mac;
	uint64_t learnt_ns;
};

/* Each set has the neighbour that was learnt last first. */
struct neighbours {
	struct neighbour sets[NEIGHBOUR_SETS][NEIGHBOUR_WAYS];
};

/* Hosts are numbered densely, so the low bits spread them best. */
static inline unsigned
neighbours_set_of(const struct link_address *address)
{
	return (address->ip[14] << 8 | address->ip[15]) % NEIGHBOUR_SETS;
}

/* The table ignores an address's port. Returns NULL if the neighbour is unknown. */
const struct neighbour *neighbours_find(const struct neighbours *neighbours,
					const struct link_address *address);

/* Adds or updates one, at the cost of the oldest in its set if that is full. */
void neighbours_learn(struct neighbours *neighbours, const struct link_address *address,
		      const struct rte_ether_addr *mac, uint64_t now_ns);

void neighbours_forget(struct neighbours *neighbours, const struct link_address *address);

#endif
