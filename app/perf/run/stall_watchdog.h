/* A bound on every wait: a run fails once an end has moved no message for too long. */
#ifndef PERF_STALL_WATCHDOG_H
#define PERF_STALL_WATCHDOG_H

#include "app/perf/carriers/carrier.h"

struct stall_watchdog {
	const struct tally *tally;
	uint64_t progress;
	uint64_t progress_ns;
};

struct stall_watchdog stall_watchdog_start(const struct tally *tally);

/* Fails the run if `what` is overdue. Returns false if the run has failed, for any reason. */
bool stall_watchdog_check(struct stall_watchdog *watchdog, const struct test_context *test,
			  const char *what);

#endif
