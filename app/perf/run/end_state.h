/* An end's state, and the ways in which it waits. Each returns false if the run has failed. */
#ifndef PERF_END_STATE_H
#define PERF_END_STATE_H

#include "app/perf/run/end.h"

struct end {
	const struct test_context *test;
	struct end_record *records;
	struct test_context plain_test;
	struct carrier *weft;
	struct carrier *plain;
	struct carrier *raw;
	struct carrier *carrier; /* the one that is turned while waiting, or NULL */
	struct control_message peer_message; /* the other end's last control message */

	/* The slice */
	struct tally before;
	uint64_t retransmissions_before;
	uint64_t start_ns;
	uint64_t deadline_ns;
	uint64_t awaited_messages;

	/* A remote end's */
	uint64_t expiry_ns; /* of the whole test */
	uint64_t next_poll_ns; /* of the control channel, while raw is turned */
	uint64_t seen_messages;
	uint64_t arrival_ns; /* when `seen_messages` last changed */

	struct traffic traffic;
};

typedef bool end_condition(struct end *end);

bool end_wait_until(struct end *end, end_condition *met, const char *what);

/* Serves the meter and the control channel, and checks a listener's limits. */
void end_housekeeping(struct end *end);

void end_set_carrier(struct end *end, struct carrier *carrier);

void end_send(struct end *end, struct control_message message);

/* Waits for the other end's next control message, and puts it in `peer_message`. */
bool end_receive(struct end *end);

/* end_send(), then end_receive(). A barrier is an exchange of empty messages. */
bool end_exchange(struct end *end, struct control_message message);
bool end_barrier(struct end *end);

/* Turns a carrier until a condition holds at both ends, since each may need the other's answers. */
bool end_finish_together(struct end *end, struct carrier *carrier, end_condition *met,
			 const char *what);

/* Takes this end's part in a slice. Only the client's `slice` is of use. */
bool end_run_slice(struct end *end, const struct control_message *plan, struct slice *slice);

#endif
