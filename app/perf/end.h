/* One end of a run: it connects, takes its part in every slice, and closes. */
#ifndef PERF_END_H
#define PERF_END_H

#include "carrier.h"
#include "results.h"

/* What an end hands in, whether or not the run failed. */
struct end_record {
	bool measured; /* it had connected, and what follows is complete */
	struct tally tallies[SLICE_KINDS]; /* the warm-up included */
	uint64_t retransmissions; /* in the measured headline slices */
	struct figures figures[SLICE_KINDS]; /* the client's only */
};

/* Returns once it no longer uses the link. */
void end_run(const struct station *station, struct end_record *record);

#endif
