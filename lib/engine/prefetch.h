/*
 * Among thousands of endpoints each is out of the cache when its turn comes, so it is fetched
 * ahead.
 */
#ifndef ENGINE_PREFETCH_H
#define ENGINE_PREFETCH_H

#include <rte_prefetch.h>

#include "engine/endpoint.h"

/* Fewer than this stay in the cache by themselves. */
#define PREFETCH_FROM_ENDPOINTS 256

/* In packets of a received burst. */
#define PREFETCH_AHEAD 3

static inline bool
prefetch_pays(const struct weft_worker *worker)
{
	return unlikely(worker->table.count >= PREFETCH_FROM_ENDPOINTS);
}

static inline void
prefetch_bytes(const void *start, size_t bytes)
{
#pragma GCC unroll 16
	for (size_t offset = 0; offset < bytes; offset += RTE_CACHE_LINE_SIZE)
		rte_prefetch0((const char *)start + offset);
	rte_prefetch0((const char *)start + bytes - 1);
}

static inline void
prefetch_endpoint(const struct weft_endpoint *endpoint)
{
	if (endpoint)
		prefetch_bytes(endpoint, sizeof(*endpoint));
}

/* Prefetches what the endpoint's send flows point to. Call it after prefetch_endpoint(). */
static inline void
prefetch_sending(const struct weft_endpoint *endpoint)
{
	for (unsigned priority = 0; endpoint && priority < PRIORITIES; priority++) {
		const struct recovery *recovery = endpoint->connection.path.recovery[priority];
		const struct send_flow *flow = &endpoint->connection.send[priority];

		if (!recovery || !flow->flight.ring || !flow->queue.ring)
			continue;
		prefetch_bytes(recovery, sizeof(*recovery));
		rte_prefetch0(flight_at(&flow->flight, flow->flight.oldest));
		rte_prefetch0(send_queue_at(&flow->queue, flow->queue.reported));
	}
}

#endif
