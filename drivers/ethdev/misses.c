#include "drivers/ethdev/misses.h"

#include <rte_ethdev.h>

#include "drivers/ethdev/port_link.h"

/* A count that has fallen has started again from 0. */
static uint64_t
growth(uint64_t *last, uint64_t now)
{
	uint64_t grown = now >= *last ? now - *last : now;

	*last = now;
	return grown;
}

static void
ask_device(struct misses *misses, uint16_t port_id)
{
	struct rte_eth_stats stats;

	if (rte_eth_stats_get(port_id, &stats) < 0)
		return;
	misses->total.missed += growth(&misses->device.missed, stats.imissed + stats.rx_nombuf);
	misses->total.damaged += growth(&misses->device.damaged, stats.ierrors);
}

struct misses_count
misses_read(struct port_link *link)
{
	struct misses *misses = &link->misses;

	pthread_mutex_lock(&link->rules.lock);
	if (!link->rules.paused) {
		if (link->kind->count_misses)
			link->kind->count_misses(link->port->id, misses);
		misses->same_device = true;
		ask_device(misses, link->port->id);
	}

	struct misses_count total = misses->total;

	pthread_mutex_unlock(&link->rules.lock);
	return total;
}
