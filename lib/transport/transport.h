/* What the connections of one worker share. */
#ifndef TRANSPORT_TRANSPORT_H
#define TRANSPORT_TRANSPORT_H

#include <sys/queue.h>

#include "arena/arena.h"
#include "support/pool.h"
#include "transport/counters.h"
#include "transport/rx/budget.h"
#include "transport/wire/wire.h"

struct receive_extra;
struct receive_flow;

/* When a packet was read, and the longest that it may have waited in this host before. */
struct arrival {
	uint64_t at_ns;
	uint32_t wait_ns;
	bool is_alone; /* its burst has no other */
};

/* An acknowledgement that came with a message, put aside until the answer to that has left. */
struct deferred_ack {
	struct connection *connection; /* or NULL */
	struct arrival arrival;
	uint8_t bytes[WIRE_ACK_BYTES];
	uint8_t priority;
};

struct transport {
	uint64_t now_ns; /* read once a poll */
	uint32_t message_limit_bytes;
	const struct receive_flow *last_acknowledged; /* only compared */
	uint8_t beat;
	uint64_t repeats_until_ns[2]; /* the turns given out to fresh and to overdue repeats */
	struct budget budget;
	struct deferred_ack deferred;
	TAILQ_HEAD(, receive_extra)
	room_queue; /* long messages that wait for the budget, in turn */
	uint64_t counters[WORKER_COUNTER_COUNT];
	void (*fill_random)(struct transport *transport, void *bytes, size_t length);
	struct allocator window_allocator; /* the pool, charged to the budget */
	struct pool pool;
	struct arena arena;
};

void transport_init(struct transport *transport, struct allocator *allocator, uint64_t budget_bytes,
		    uint32_t message_limit_bytes);

static inline void
transport_count(struct transport *transport, enum worker_counter counter)
{
	transport->counters[counter]++;
}

/* Returns the beat for an ack. It follows the clock only while several flows arrive. */
static inline uint8_t
transport_beat(struct transport *transport, const struct receive_flow *flow)
{
	if (flow != transport->last_acknowledged) {
		transport->last_acknowledged = flow;
		transport->beat = transport->now_ns / WIRE_BEAT_NS;
	}
	return transport->beat;
}

#endif
