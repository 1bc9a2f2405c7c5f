/* Received bytes in the worker's own memory, charged to its budget for as long as they exist. */
#ifndef TRANSPORT_RX_BUFFERED_SEGMENT_H
#define TRANSPORT_RX_BUFFERED_SEGMENT_H

#include "transport/transport.h"
#include "transport/wire/wire.h"

/* A segment, a retained message, or a long message. */
struct held {
	TAILQ_ENTRY(held) link;
	uint64_t number; /* a segment's sequence number; once retained, the message's number */
	uint32_t bytes;
	uint32_t charge;
	uint16_t messages; /* WHOLE: those not yet delivered */
	uint16_t cursor; /* WHOLE: where they start */
	uint16_t missing_parts; /* a bit for each, while it is being joined */
	uint8_t type;
	uint8_t priority; /* once retained */
	bool is_long;
	_Alignas(16) uint8_t data[];
};

_Static_assert(sizeof(struct held) <= WIRE_CHARGE_BYTES, "a message's charge covers its header");

TAILQ_HEAD(held_list, held);

static inline struct held *
held_of(const void *data)
{
	return (struct held *)((const uint8_t *)data - offsetof(struct held, data));
}

static inline uint64_t *
held_account(struct transport *transport, const struct held *held)
{
	return held->is_long ? &transport->budget.long_bytes : &transport->budget.short_bytes;
}

/* The caller has asked the budget. */
static inline struct held *
held_create(struct transport *transport, uint32_t bytes, uint32_t charge, bool is_long)
{
	struct held *held = pool_allocate(&transport->pool, sizeof(*held) + bytes);

	if (likely(held)) {
		*held = (struct held){ .bytes = bytes, .charge = charge, .is_long = is_long };
		*held_account(transport, held) += charge;
	}
	return held;
}

static inline void
held_destroy(struct transport *transport, struct held *held)
{
	*held_account(transport, held) -= held->charge;
	pool_release(&transport->pool, held, sizeof(*held) + held->bytes);
}

#endif
