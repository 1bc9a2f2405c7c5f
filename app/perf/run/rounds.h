/* The order of a run: a warm-up, then rounds with one slice of each kind that is wanted. */
#ifndef PERF_ROUNDS_H
#define PERF_ROUNDS_H

#include "app/perf/control/control.h"
#include "app/perf/report/results.h"

/* The clock and the other end are checked once in this many turns of a carrier. */
#define TURNS_PER_CHECK 128

/* The `slice_kind` of the plan that ends a run. */
#define NO_MORE_SLICES SLICE_KINDS

/* Runs the slice that is planned and fills in `slice`. False if the run has failed. */
typedef bool slice_runner(void *context, const struct control_message *plan, struct slice *slice);

/*
 * Runs all the rounds. False if the run has failed; the figures then cover the slices before that.
 */
bool rounds_run(const struct settings *settings, struct control *control, slice_runner *run_slice,
		void *context, struct figures figures[SLICE_KINDS]);

#endif
