/* The state of a flow that this side receives. The files of rx/ work on it. */
#ifndef TRANSPORT_RX_RECEIVE_FLOW_H
#define TRANSPORT_RX_RECEIVE_FLOW_H

#include "transport/rx/buffered_segment.h"
#include "transport/rx/credit.h"

enum long_state {
	LONG_NONE,
	LONG_ANNOUNCED, /* the application may still say where it goes */
	LONG_WAITING, /* for room in the budget */
	LONG_PLACING, /* fragments go straight into the buffer, and the backlog is empty */
	LONG_PIECES,
	LONG_COMPLETE,
};

/* The long message at the head of a flow. */
struct long_message {
	uint8_t *buffer;
	uint32_t total_bytes;
	uint32_t passed_bytes; /* how far the message is complete */
	uint32_t first_sequence;
	uint32_t watched_bytes; /* `passed_bytes` when it was last looked at */
	uint64_t watched_ns; /* and when that was, or 0 */
	uint64_t stalled_ns; /* for how long it has been seen not to move */
	uint16_t stride;
	uint8_t state;
	bool in_pieces : 1;
	bool own_buffer : 1; /* the data of a struct buffered_segment */
};

/*
 * What a flow needs only for long messages, parts and retained messages. Until then it shares an
 * empty one, which is read-only: call receive_extra_claim() before filling it.
 */
struct receive_extra {
	struct long_message incoming;
	const uint8_t *long_delivered; /* by the last poll */
	bool long_delivered_is_own;
	struct buffered_segment_list retained; /* by message number */
	uint64_t retained_bytes; /* their charges */
	struct buffered_segment *parts; /* the segment that is being joined */
	struct receive_flow *flow;
	TAILQ_ENTRY(receive_extra) room_link;
};

/* One priority's incoming segments and messages. */
struct receive_flow {
	struct window window;
	struct credit credit;
	uint32_t settled; /* the low half of `delivered` when the last poll began */
	struct buffered_segment_list backlog; /* in order, and not yet delivered */
	/* The segments that the last poll delivered, chained through link.tqe_next. */
	struct buffered_segment *lent;
	struct receive_extra *extra;
	uint64_t delivered; /* messages */
	uint64_t echo_ns;
	uint32_t echo; /* this and what follows are for the next ack */
	uint32_t sack_from; /* where the next SACK ranges start, if they do not all fit */
	uint8_t congested;
	uint8_t duplicates;
	uint16_t echo_wait_us;
	bool sacks_highest; /* the highest have their turn first */
	uint8_t priority;
	bool paused;
};

void receive_flow_init(struct receive_flow *flow, struct transport *transport, unsigned priority,
		       uint32_t window_bytes);

/* Returns false for lack of memory. */
bool receive_extra_claim(struct transport *transport, struct receive_flow *flow);

/* Gives back the memory that the flow is not using. */
void receive_flow_trim(struct transport *transport, struct receive_flow *flow);

static inline bool
receive_flow_is_all_retained(const struct receive_flow *flow)
{
	return flow->extra->retained_bytes >= flow->credit.most_bytes;
}

/* Retained messages use up credit, but must not stop a long message that has its room halfway. */
static inline uint64_t
receive_flow_withheld_bytes(const struct receive_flow *flow)
{
	const struct receive_extra *extra = flow->extra;

	return likely(!extra->retained_bytes) || extra->incoming.state == LONG_PLACING
		       ? 0
		       : extra->retained_bytes;
}

#endif
