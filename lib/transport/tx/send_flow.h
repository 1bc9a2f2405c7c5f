/* The state of a flow that this side sends. The files of tx/ work on it. */
#ifndef TRANSPORT_TX_SEND_FLOW_H
#define TRANSPORT_TX_SEND_FLOW_H

#include "transport/tx/flight.h"
#include "transport/tx/loss.h"
#include "transport/tx/send_queue.h"

/* The endpoint's options that bound what both of its flows keep. */
struct send_options {
	uint64_t arena_share_bytes;
	uint32_t window_bytes;
	uint32_t queue_bytes;
};

/* One priority's outgoing messages and segments. Its RTT and congestion control are the path's. */
struct send_flow {
	struct send_queue queue;
	struct flight flight;
	struct loss loss;
	uint64_t ack_number; /* of the packet whose ack was last used */
	uint32_t credit_limit;
	uint32_t credit_spent;
	uint32_t consumed; /* the low half of send_flow_consumed() */
	uint16_t stride; /* of the first unsent message */
	uint8_t marks; /* the receiver's count of ECN marks, as last seen */
	bool probe_due : 1;
	bool wants_writable : 1;
};

static inline void
send_flow_init(struct send_flow *flow)
{
	*flow = (struct send_flow){
		.credit_limit = WIRE_CREDIT_ORIGIN,
		.credit_spent = WIRE_CREDIT_ORIGIN,
	};
	flight_init(&flow->flight);
}

/* How many messages the peer's application is done with. */
static inline uint64_t
send_flow_consumed(const struct send_flow *flow)
{
	return flow->queue.received - (uint32_t)(flow->queue.received - flow->consumed);
}

#endif
