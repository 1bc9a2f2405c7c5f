/* The SACK ranges that follow an ack. */
#ifndef TRANSPORT_WIRE_SACK_H
#define TRANSPORT_WIRE_SACK_H

#include "transport/rx/receive_flow.h"

static inline uint32_t
sack_most_bytes(const struct window *window)
{
	return MIN(window->stored, WIRE_RANGES_MAX) * WIRE_RANGE_BYTES;
}

/* Appends ranges to the ack that ends at `at`, and returns their end. */
uint8_t *sack_write(struct receive_flow *flow, uint8_t *at);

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
