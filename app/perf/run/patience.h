/* A bound on every wait: a run fails once an end has moved no message for too long. */
#ifndef PERF_PATIENCE_H
#define PERF_PATIENCE_H

#include "app/perf/carriers/carrier.h"

struct patience {
	const struct tally *tally;
	uint64_t progress;
	uint64_t progress_ns;
};

struct patience patience_begin(const struct tally *tally);

/* False if the run has failed, which it makes it do if `what` is overdue. */
bool patience_lasts(struct patience *patience, const struct station *station, const char *what);

#endif
