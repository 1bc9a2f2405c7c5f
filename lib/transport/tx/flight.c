#include "transport/tx/flight.h"

#include <errno.h>

#define RING_MIN 4

static void
start_at(struct flight *flight, uint32_t sequence, uint32_t echo)
{
	*flight = (struct flight){
		.echo = echo,
		.oldest = sequence,
		.end = sequence,
		.first = { FLIGHT_NONE, FLIGHT_NONE, FLIGHT_NONE },
	};
}

static void
release_ring(struct flight *flight, struct pool *pool)
{
	if (flight->ring)
		pool_release(pool, flight->ring, flight->capacity * sizeof(*flight->ring));
}

void
flight_init(struct flight *flight)
{
	start_at(flight, WIRE_ORIGIN, WIRE_ORIGIN - 1);
}

void
flight_release(struct flight *flight, struct pool *pool)
{
	release_ring(flight, pool);
	start_at(flight, flight->end, flight->echo);
}

__rte_noinline int
flight_grow(struct flight *flight, struct pool *pool)
{
	uint32_t capacity = MAX(2 * flight->capacity, RING_MIN);
	struct segment *ring = pool_allocate(pool, capacity * sizeof(*ring));

	if (!ring)
		return -ENOMEM;
	for (uint32_t sequence = flight->oldest; sequence != flight->end; sequence++)
		ring[sequence & (capacity - 1)] = *flight_at(flight, sequence);
	release_ring(flight, pool);
	flight->ring = ring;
	flight->capacity = capacity;
	return 0;
}
