#include "transport/tx/flight.h"

#include <errno.h>

static void
release_ring(struct flight *flight, struct pool *pool)
{
	if (flight->ring)
		pool_release(pool, flight->ring, flight->capacity * sizeof(*flight->ring));
}

void
flight_init(struct flight *flight)
{
	*flight = (struct flight){
		.oldest = WIRE_ORIGIN,
		.unlisted = WIRE_ORIGIN,
		.end = WIRE_ORIGIN,
		.credit_acked = WIRE_CREDIT_ORIGIN,
		.echo = WIRE_ORIGIN - 1,
		.first = { FLIGHT_NONE, FLIGHT_NONE, FLIGHT_NONE },
	};
}

void
flight_release(struct flight *flight, struct pool *pool)
{
	release_ring(flight, pool);
	flight->ring = NULL;
	flight->capacity = flight->bytes = 0;
	flight->oldest = flight->unlisted = flight->end;
	for (unsigned state = 0; state < SEGMENT_ACKED; state++)
		flight->first[state] = FLIGHT_NONE;
}

__rte_noinline int
flight_grow(struct flight *flight, struct pool *pool)
{
	uint32_t capacity = MAX(2 * flight->capacity, 1);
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

void
flight_move(struct flight *flight, uint32_t sequence, enum segment_state state)
{
	struct segment *segment = flight_at(flight, sequence);
	uint32_t name = sequence & (WINDOW_SPAN - 1);

	if (segment->state != SEGMENT_ACKED) {
		uint32_t *first = &flight->first[segment->state];

		flight_at(flight, segment->next == FLIGHT_NONE ? *first : segment->next)->previous =
			segment->previous;
		if (name == *first)
			*first = segment->next;
		else
			flight_at(flight, segment->previous)->next = segment->next;
		if (segment->state == SEGMENT_IN_FLIGHT)
			flight->bytes -= segment_weight(segment);
	}
	segment->state = state;
	if (state == SEGMENT_ACKED)
		return;
	segment->next = FLIGHT_NONE;
	if (flight_has(flight, state)) {
		struct segment *first = flight_at(flight, flight->first[state]);

		segment->previous = first->previous;
		flight_at(flight, first->previous)->next = name;
		first->previous = name;
	} else {
		segment->previous = flight->first[state] = name;
	}
	if (state == SEGMENT_IN_FLIGHT)
		flight->bytes += segment_weight(segment);
}

void
flight_list(struct flight *flight)
{
	for (; flight->unlisted != flight->end; flight->unlisted++) {
		struct segment *segment = flight_at(flight, flight->unlisted);

		segment->state = SEGMENT_ACKED;
		segment->repeats = segment->next_part = 0;
		segment->first_sent_ns = segment->sent_ns;
		segment->first_number = segment->number;
		flight->bytes -= segment_weight(segment);
		flight_move(flight, flight->unlisted, SEGMENT_IN_FLIGHT);
	}
}
