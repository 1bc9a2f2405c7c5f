/* All that a connection does because time has passed. */
#ifndef TRANSPORT_TIMERS_H
#define TRANSPORT_TIMERS_H

#include <stdbool.h>
#include <stdint.h>

struct connection;
struct weft_endpoint_info;

/* The times that the deadlines count from. Input and output stamp them. */
struct timers {
	uint64_t heard_ns; /* when the peer was last heard, or connecting or lingering began */
	uint64_t asked_ns; /* when the peer was last asked for an answer */
	uint64_t active_ns; /* when a segment last came or went */
	/*
	 * When timers_run() must next look at the whole connection. Traffic does not put this off,
	 * so it also serves for trimming and the watch on long messages.
	 */
	uint64_t check_ns;
};

/* The silence after traffic at which a keepalive is sent, unless the timeout calls for less. */
#define KEEPALIVE_FIRST_NS SECOND_NS

/* When timers_run() next has work, or NEVER. Call it after the connection's output. */
uint64_t timers_review(struct connection *connection);

/* When a flow with segments in flight sends its first tail probe. */
uint64_t timers_first_probe_ns(const struct connection *connection, unsigned priority);

/* A timer that is later than this fraction of the timeout shows that the worker did not run. */
#define ABSENT_AFTER 4

/*
 * A peer that has not been asked is not silent. If a question is long overdue, because the worker
 * did not run, this takes that time out of the silence. Call it before `asked_ns` moves.
 */
void timers_excuse_absence(struct connection *connection);

/* Fills in `silent_ns` and `unanswered_ns`. */
void timers_describe(const struct connection *connection, struct weft_endpoint_info *info);

/* Does the work of weft_endpoint_limit_timeout(). */
void timers_limit_silence(struct connection *connection, uint32_t limit_ms);

/* How long an answer may take before the question is repeated. */
uint64_t timers_answer_wait_ns(const struct connection *connection);

/* How long questions may go unanswered before the path is doubted. */
uint64_t timers_doubt_ns(const struct connection *connection);

/*
 * Does what is due. Early calls do no harm. Returns true if it has repeated a question that has
 * been unanswered for so long that other paths should be tried.
 */
bool timers_run(struct connection *connection);

#endif
