/* The state of Weft's carrier, which weft_carrier.c sets up and weft_turn.c works on. */
#ifndef PERF_WEFT_CARRIER_H
#define PERF_WEFT_CARRIER_H

#include <sys/queue.h>

#include "app/perf/carriers/carrier.h"
#include "app/perf/carriers/pace.h"

/* A poll has room for the completions of one turn's sends, and for as many messages again. */
#define SENDS_PER_TURN 512u
#define EVENTS_PER_POLL (2 * SENDS_PER_TURN)

enum sender_state {
	SENDER_IDLE,
	SENDER_READY, /* in the ready list */
	SENDER_BLOCKED, /* until WEFT_EVENT_WRITABLE */
};

struct test_connection {
	struct message_sequence sequence;
	struct weft_endpoint *endpoint;
	uint8_t *inbox;
	uint64_t next_number;
	STAILQ_ENTRY(test_connection) next_ready;
	enum sender_state state;
};

/* A connection's part in a fixed rate, whose messages go to the connections in turn. */
struct schedule {
	uint64_t backlog; /* fell due, and not yet sent */
	uint64_t next_answer; /* the number, in the pace, of the oldest unanswered request */
};

struct weft_carrier {
	struct carrier carrier;
	const struct test_context *test;
	struct traffic *traffic;
	struct weft_worker *worker;
	void *arena;
	struct test_connection *connections;
	uint32_t connection_count;
	uint32_t connected_count;
	uint32_t settled_count;
	uint32_t closed_count;
	STAILQ_HEAD(, test_connection) ready; /* those with messages due */
	uint64_t completions_awaited;
	uint64_t loss_seed;
	uint32_t burst_messages;
	bool completes; /* each send has a WEFT_EVENT_SENT */
	bool paced_by_completions; /* a stream with a window */
	struct schedule *schedules; /* by connection, if this end offers a fixed rate */
	struct pace pace;
	uint64_t offered;
	uint32_t next_offer; /* the connection that gets the next one */
	struct iovec parts[BURST_MAX];
	struct weft_message messages[BURST_MAX];
	struct weft_event events[EVENTS_PER_POLL];
};

static inline struct weft_carrier *
weft_of(struct carrier *carrier)
{
	return (struct weft_carrier *)carrier;
}

/* Fails the run with "the ROLE `what`: `why`". Returns false. */
bool weft_carrier_fail(struct weft_carrier *weft, const char *what, const char *why);

void weft_carrier_start(struct carrier *carrier, uint64_t now_ns);

/*
 * The full turn also handles a control channel, a mix of sizes and a fixed rate. The lean turn does
 * not pay for those.
 */
void weft_carrier_lean_turn(struct carrier *carrier);
void weft_carrier_full_turn(struct carrier *carrier);

#endif
