/*
 * The segments of one flow that have been sent and are not yet acknowledged in order. Loss recovery
 * needs them on lists by state. Most are acknowledged in order without it, so they go on the lists
 * only when flight_list() is called.
 */
#ifndef TRANSPORT_TX_FLIGHT_H
#define TRANSPORT_TX_FLIGHT_H

#include "support/pool.h"
#include "support/util.h"
#include "transport/wire/wire.h"

/* Lists name a segment by its sequence number modulo the span, which survives a larger ring. */
#define FLIGHT_NONE UINT32_MAX

/* What a packet weighs in the congestion window beyond its body. */
#define FLIGHT_OVERHEAD_BYTES (WIRE_HEADER_BYTES + WIRE_TRAILER_BYTES)

enum segment_state {
	SEGMENT_IN_FLIGHT,
	SEGMENT_LOST,
	/* Overtaken, but outside the ranges that the acknowledgement had room for. */
	SEGMENT_BEYOND_SACK,
	SEGMENT_ACKED, /* on no list */
};

struct segment {
	uint64_t sent_ns;
	uint64_t message; /* the first one with bytes in it */
	uint32_t number; /* of its latest packet */
	uint32_t offset; /* MORE: of its bytes in the message */
	uint16_t body_bytes;
	uint16_t messages; /* WHOLE */
	uint8_t type;
	/* The rest is set when the segment is listed. */
	uint8_t state;
	uint8_t repeats; /* counted towards suspecting the path */
	uint8_t next_part; /* 0 unless it is going out in parts */
	uint64_t first_sent_ns;
	uint32_t first_number;
	uint32_t previous; /* the first of a list names the last here */
	uint32_t next;
};

struct flight {
	struct segment *ring;
	uint32_t capacity;
	uint32_t oldest; /* sequence numbers */
	uint32_t unlisted; /* from here on, segments have been sent once and are in flight */
	uint32_t end;
	uint32_t bytes; /* of the segments in flight */
	uint32_t credit_acked; /* the credit spent on all segments before the oldest */
	uint32_t echo; /* the packet number that the last ack echoed */
	/* A list for each state, in order of entry: so those in flight go by packet number. */
	uint32_t first[SEGMENT_ACKED];
};

void flight_init(struct flight *flight);

/* Forgets every segment and gives the ring back. */
void flight_release(struct flight *flight, struct pool *pool);

int flight_grow(struct flight *flight, struct pool *pool);

/* Puts all segments on the lists. */
void flight_list(struct flight *flight);

/* Takes a listed segment off its list, and puts it last on the new state's. */
void flight_move(struct flight *flight, uint32_t sequence, enum segment_state state);

static inline uint32_t
flight_span(const struct flight *flight)
{
	return flight->end - flight->oldest;
}

static inline bool
flight_has_listed(const struct flight *flight)
{
	return flight->unlisted != flight->oldest;
}

/* Takes a sequence number or a list's name. */
static inline struct segment *
flight_at(const struct flight *flight, uint32_t sequence)
{
	return &flight->ring[sequence & (flight->capacity - 1)];
}

static inline uint32_t
flight_sequence(const struct flight *flight, uint32_t name)
{
	return flight->oldest + ((name - flight->oldest) & (WINDOW_SPAN - 1));
}

static inline bool
flight_has(const struct flight *flight, enum segment_state state)
{
	return flight->first[state] != FLIGHT_NONE;
}

static inline uint32_t
segment_weight(const struct segment *segment)
{
	return segment->body_bytes + FLIGHT_OVERHEAD_BYTES;
}

static inline uint32_t
segment_charge(const struct segment *segment)
{
	return wire_charge(segment->type, segment->body_bytes, segment->messages);
}

#endif
