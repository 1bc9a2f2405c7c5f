/* Received bytes in the worker's own memory, charged to its budget for as long as they exist. */
#ifndef TRANSPORT_RX_BUFFERED_SEGMENT_H
#define TRANSPORT_RX_BUFFERED_SEGMENT_H

#include "transport/transport.h"
#include "transport/wire/wire.h"

/* A segment, a retained message, or a long message. */
struct buffered_segment {
	TAILQ_ENTRY(buffered_segment) link;
	uint64_t number; /* a segment's sequence number; once retained, the message's number */
	uint32_t bytes;
	uint32_t charge;
	uint16_t messages; /* WHOLE: those not yet delivered */
	uint16_t cursor; /* WHOLE: where they start */
	uint16_t missing_parts; /* a bit for each, while it is being joined */
	uint8_t type;
	uint8_t priority; /* once retained */
	uint8_t account; /* enum budget_account */
	_Alignas(16) uint8_t data[];
};

_Static_assert(sizeof(struct buffered_segment) <= WIRE_CHARGE_BYTES,
	       "a message's charge covers its header");

TAILQ_HEAD(buffered_segment_list, buffered_segment);

static inline struct buffered_segment *
buffered_segment_of(const void *data)
{
	return (struct buffered_segment *)((const uint8_t *)data -
					   offsetof(struct buffered_segment, data));
}

/* Charges the budget, which the caller has checked. Returns NULL for lack of memory. */
static inline struct buffered_segment *
buffered_segment_create(struct transport *transport, uint32_t bytes, uint32_t charge,
			enum budget_account account)
{
	struct buffered_segment *buffered =
		pool_allocate(&transport->pool, sizeof(*buffered) + bytes);

	if (likely(buffered)) {
		*buffered = (struct buffered_segment){ .bytes = bytes,
						       .charge = charge,
						       .account = account };
		*budget_account_bytes(&transport->budget, buffered->account) += charge;
	}
	return buffered;
}

static inline void
buffered_segment_destroy(struct transport *transport, struct buffered_segment *buffered)
{
	*budget_account_bytes(&transport->budget, buffered->account) -= buffered->charge;
	pool_release(&transport->pool, buffered, sizeof(*buffered) + buffered->bytes);
}

#endif
