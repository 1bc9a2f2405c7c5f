/*
 * The SACK ranges that follow an ack. Their bounds are offsets from the ack's `next`, of which the
 * wire has the low 16 bits.
 */
#ifndef TRANSPORT_WIRE_SACK_H
#define TRANSPORT_WIRE_SACK_H

#include "transport/rx/receive_flow.h"

/* The longest step from one offset to the next. A longer one is bridged by a pair of equal ones. */
#define SACK_STEP_MAX UINT16_MAX

struct sack {
	uint32_t start; /* the ack says nothing of offsets before this, or from `end` on */
	uint32_t end;
	unsigned count;
	struct window_range ranges[WIRE_RANGES_MAX];
};

static inline uint32_t
sack_most_bytes(const struct window *window)
{
	uint32_t bridges = window->stored ? (window->end - window->next) / SACK_STEP_MAX : 0;

	return MIN(window->stored + bridges, WIRE_RANGES_MAX) * WIRE_RANGE_BYTES;
}

/* Appends ranges to the ack that ends at `at`, and returns their end. */
uint8_t *sack_write(struct receive_flow *flow, uint8_t *at);

/* Returns false if the ranges break the format. */
bool sack_read(struct sack *sack, const struct wire_ack *ack);

/* Whether the segment at this offset has arrived. */
bool sack_covers(const struct sack *sack, uint32_t offset);

static inline bool
sack_speaks_of(const struct sack *sack, uint32_t offset)
{
	return offset >= sack->start && offset < sack->end;
}

static inline bool
sack_is_partial(const struct sack *sack)
{
	return sack->start || sack->end != WINDOW_SPAN;
}

/* These two take the offsets as the wire has them. */

static inline uint8_t *
wire_write_range(uint8_t *at, struct window_range range)
{
	store16(at, range.start);
	store16(at + 2, range.end);
	return at + WIRE_RANGE_BYTES;
}

static inline struct window_range
wire_read_range(const struct wire_ack *ack, unsigned i)
{
	const uint8_t *at = ack->ranges + (size_t)i * WIRE_RANGE_BYTES;

	return (struct window_range){ load16(at), load16(at + 2) };
}

#endif
