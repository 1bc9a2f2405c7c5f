/* A meter lets other threads read an lcore's figures, without making the lcore wait for them. */
#ifndef PERF_METER_H
#define PERF_METER_H

#include <pthread.h>

#include "app/perf/control/control.h"

/* A reading covers the headline slices only, and no comparison. */
struct reading {
	struct tally tally;
	uint64_t retransmissions;
	uint64_t running_ns;
	struct histogram round_trips_ns;
};

struct meter;
typedef void lcore_request(struct meter *meter, void *argument);

struct meter {
	pthread_mutex_t owner; /* the lcore's for as long as it calls meter_serve() */
	pthread_mutex_t requester;
	lcore_request *_Atomic request;
	void *argument;
	_Atomic uint64_t began_ns; /* when the current test's traffic began; 0 between tests */

	/* Only the lcore, and the requests that it runs, may use the rest. */
	struct reading finished; /* every slice so far */
	void (*add_current)(void *end, struct reading *reading); /* during a slice */
	void *end;
	struct carrier *weft; /* during a test */
};

void meter_init(struct meter *meter);

/* The lcore calls meter_serve() often between these. */
void meter_claim(struct meter *meter);
void meter_release(struct meter *meter);

static inline void
meter_serve(struct meter *meter)
{
	lcore_request *waiting = meter->request;

	if (waiting) {
		waiting(meter, meter->argument);
		meter->request = NULL;
	}
}

/* Has the lcore run the request between two polls, and waits for that. */
void meter_request(struct meter *meter, lcore_request *function, void *argument);

/* Adds up lcores that run side by side, so the time is the first one's. */
void meters_read(struct meter *meters, unsigned count, struct reading *sum);

void reading_add(struct reading *sum, const struct reading *part);
void reading_subtract(struct reading *sum, const struct reading *part);

#endif
