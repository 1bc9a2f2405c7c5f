/*
 * The two ends' mailboxes for control messages, and the run's first failure. On one host both ends
 * share one struct control. A remote end has its own, which a control channel fills. All zeros is
 * the initial state.
 */
#ifndef PERF_CONTROL_H
#define PERF_CONTROL_H

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "app/perf/report/histogram.h"
#include "app/perf/report/tally.h"
#include "support/error_text.h"

enum role {
	ROLE_CLIENT, /* sends the requests or the stream, and leads */
	ROLE_SERVER,
	ROLES,
};

extern const char *const role_names[ROLES];

/* Each step of a run uses the members that it needs. */
struct control_message {
	uint64_t slice_kind;
	uint64_t warm_up;
	uint64_t port;
	uint64_t duration_ns;
	struct tally tally; /* of this slice */
	uint64_t retransmissions;
	uint64_t unsent;
	uint64_t has_round_trips; /* the server's, in `round_trips_ns` */
};

/* Neither end posts more than two messages between two that it takes, so this many suffice. */
#define CONTROL_MESSAGES_MAX 4

struct control {
	struct {
		alignas(128) atomic_uint posted;
		unsigned taken; /* of the other end's messages */
		struct control_message messages[CONTROL_MESSAGES_MAX];
		alignas(128) _Atomic uint64_t raw_read; /* datagrams that raw has read */
	} roles[ROLES];
	atomic_int status; /* the exit status of the first failure, or 0 */
	struct error_text reason; /* of that failure; read it once both ends have stopped */
	struct histogram round_trips_ns;
};

void control_post(struct control *control, enum role role, const struct control_message *message);

/* How many of the other end's control messages have not been taken. */
unsigned control_waiting(struct control *control, enum role role);

/* Takes the other end's next control message. Returns false if there is none. */
bool control_take(struct control *control, enum role role, struct control_message *message);

/* Ends the run at both ends. Only the first failure is kept. Returns false. */
bool control_fail(struct control *control, int status, const char *format, ...) PRINTF_LIKE(3);

bool control_failed(struct control *control);

#endif
