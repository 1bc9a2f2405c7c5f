#include "net/neighbours.h"

/* Hosts are numbered densely, so the low bits spread them best. */
static unsigned
set_of(const struct link_address *address)
{
	return (address->ip[14] << 8 | address->ip[15]) % NEIGHBOUR_SETS;
}

static bool
matches(const struct neighbour *neighbour, const struct link_address *address)
{
	return memcmp(neighbour->ip, address->ip, sizeof(neighbour->ip)) == 0;
}

const struct rte_ether_addr *
neighbours_find(const struct neighbours *neighbours, const struct link_address *address)
{
	const struct neighbour *set = neighbours->sets[set_of(address)];

	for (unsigned way = 0; way < NEIGHBOUR_WAYS; way++)
		if (matches(&set[way], address) && !rte_is_zero_ether_addr(&set[way].mac))
			return &set[way].mac;
	return NULL;
}

void
neighbours_learn(struct neighbours *neighbours, const struct link_address *address,
		 const struct rte_ether_addr *mac)
{
	struct neighbour *set = neighbours->sets[set_of(address)];
	unsigned way = 0;

	while (way < NEIGHBOUR_WAYS - 1 && !matches(&set[way], address))
		way++;
	memmove(set + 1, set, way * sizeof(*set));
	memcpy(set->ip, address->ip, sizeof(set->ip));
	set->mac = *mac;
}
