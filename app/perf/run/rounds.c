#include "app/perf/run/rounds.h"

#include <stdlib.h>
#include <sys/param.h>

#include <weft.h>

#define SLICE_NS (100 * MS_NS)

struct rounds {
	const struct settings *settings;
	slice_runner *run_slice;
	void *context;
	bool stopped;
};

/* A round with no `results` is the warm-up. */
static bool
run_round(struct rounds *rounds, uint64_t slice_ns, struct results *results)
{
	for (enum slice_kind kind = 0; kind < SLICE_KINDS; kind++) {
		struct control_message plan = { .slice_kind = kind,
						.warm_up = !results,
						.duration_ns = slice_ns };
		struct slice slice = { 0 };

		if (!slice_kind_wanted(rounds->settings, kind))
			continue;
		if (!rounds->run_slice(rounds->context, &plan, &slice))
			return false;
		if (results)
			results_add(results, kind, &slice);
		rounds->stopped |= slice.last;
	}
	return true;
}

bool
rounds_run(const struct settings *settings, struct control *control, slice_runner *run_slice,
	   void *context, struct figures figures[SLICE_KINDS])
{
	unsigned kinds =
		1 + settings->raw + settings->lossy + settings->encrypt + (settings->workers > 0);
	/* Draining would idle a long path, and forgive a backlog that a fixed rate has built up. */
	bool unbroken = kinds == 1 && (settings->remote || settings->rate > 0);
	unsigned count =
		unbroken ? 1 : MAX(1, (settings->time_ns / kinds + SLICE_NS / 2) / SLICE_NS);
	uint64_t slice_ns = settings->time_ns / count / kinds;
	struct rounds rounds = { settings, run_slice, context };
	struct results *results = results_create(settings, count);

	if (!results)
		return control_fail(control, STATUS_FAILED, "out of memory");

	bool ok = settings->prompted ||
		  run_round(&rounds, unbroken ? MIN(slice_ns, SLICE_NS) : slice_ns, NULL);
	uint64_t start_ns = weft_now_ns();

	/* Slices of very long messages overrun, and then there are fewer rounds. */
	for (unsigned i = 0; ok && i < count; i++)
		if (i == 0 || (!rounds.stopped && weft_now_ns() - start_ns < settings->time_ns))
			ok = run_round(&rounds, slice_ns, results);
	for (enum slice_kind kind = 0; kind < SLICE_KINDS; kind++)
		results_summarize(results, kind, &figures[kind]);
	free(results);
	return ok;
}
