#include "net/neighbours.h"

/* NEIGHBOUR_WAYS if the set lacks it. */
static unsigned
way_of(const struct neighbour *set, const struct link_address *address)
{
	unsigned way = 0;

	while (way < NEIGHBOUR_WAYS && (memcmp(set[way].ip, address->ip, sizeof(set->ip)) != 0 ||
					rte_is_zero_ether_addr(&set[way].mac)))
		way++;
	return way;
}

const struct neighbour *
neighbours_find(const struct neighbours *neighbours, const struct link_address *address)
{
	const struct neighbour *set = neighbours->sets[neighbours_set_of(address)];
	unsigned way = way_of(set, address);

	return way < NEIGHBOUR_WAYS ? &set[way] : NULL;
}

void
neighbours_learn(struct neighbours *neighbours, const struct link_address *address,
		 const struct rte_ether_addr *mac, uint64_t now_ns)
{
	struct neighbour *set = neighbours->sets[neighbours_set_of(address)];

	memmove(set + 1, set, RTE_MIN(way_of(set, address), NEIGHBOUR_WAYS - 1u) * sizeof(*set));
	memcpy(set->ip, address->ip, sizeof(set->ip));
	set->mac = *mac;
	set->learnt_ns = now_ns;
}

void
neighbours_forget(struct neighbours *neighbours, const struct link_address *address)
{
	struct neighbour *set = neighbours->sets[neighbours_set_of(address)];
	unsigned way = way_of(set, address);

	if (way == NEIGHBOUR_WAYS)
		return;
	memmove(set + way, set + way + 1, (NEIGHBOUR_WAYS - 1 - way) * sizeof(*set));
	set[NEIGHBOUR_WAYS - 1] = (struct neighbour){ 0 };
}
