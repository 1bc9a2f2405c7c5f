/* The life of the tests that a prompt or a file of commands starts and stops. */
#ifndef PERF_SESSION_H
#define PERF_SESSION_H

#include <stdio.h>

#include "app/perf/run/controller.h"
#include "app/perf/run/counters.h"

/* Where `clear port` and `show port stats` last left a port's figures. */
struct port_marks {
	struct reading cleared;
	struct counters stats_cleared;
	struct counters xstats_cleared[1 + WORKERS_MAX]; /* the link's, then each worker's */
	uint64_t shown_ns;
	uint64_t shown_packets[2]; /* received and sent */
	struct tally shown_tally;
};

struct session {
	struct host *host;
	struct settings wanted; /* as it was set, and not completed */
	bool started; /* a client's test, which has not been finished */
	bool ever_started;
	FILE *results;
	bool quitting;
	int status;
	struct end_record records[ROLES];
	struct port_marks marks[ROLES];
};

/* Tells a person at the prompt. `test` may be NULL. */
void session_notice(const struct session *session, const char *what, const struct settings *test);

bool session_start(struct session *session, struct error_text *error);

/*
 * Restarts the test with the `wanted` settings. The test so far is printed only if it had errors.
 */
bool session_restart(struct session *session, struct error_text *error);

/* Prints the result or the failure of a test that was started. */
void session_stop(struct session *session);

/* Sleeps until the time is up, a signal comes or a test that was started ends. */
void session_sleep(struct session *session, uint64_t duration_ns);

#endif
