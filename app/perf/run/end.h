/* One end of a run: it connects, takes its part in every slice, and closes. */
#ifndef PERF_END_H
#define PERF_END_H

#include "app/perf/carriers/carrier.h"
#include "app/perf/report/results.h"

/* What an end hands in, whether or not the run failed. */
struct end_record {
	bool measured; /* the end had connected, and the rest is complete */
	struct tally tallies[SLICE_KINDS]; /* the warm-up included */
	/* Of the measured headline slices */
	uint64_t retransmissions;
	uint64_t unsent; /* fell due at a fixed rate, and were still waiting when the time was up */
	/* The client's only */
	struct figures figures[SLICE_KINDS];
	struct histogram round_trips_ns; /* behind the headline's figures */
};

/*
 * Runs one size of a test, and returns once the end no longer uses the link. Fills in this end's
 * record. A remote end also fills in the other's, from its control messages.
 */
void end_run(const struct test_context *test, struct end_record records[ROLES]);

#endif
