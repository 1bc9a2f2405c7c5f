#include "rounds.h"

#include <stdlib.h>
#include <sys/param.h>

#include <weft.h>

#define SLICE_NS (100 * MILLISECOND_NS)

struct rounds {
	const struct settings *settings;
	slice_runner *run_slice;
	void *context;
	uint64_t slice_ns;
};

/* With no `results` it is the warm-up. */
static bool
run_round(const struct rounds *rounds, struct results *results)
{
	for (enum slice_kind kind = 0; kind < SLICE_KINDS; kind++) {
		struct note plan = { .slice_kind = kind,
				     .warm_up = !results,
				     .duration_ns = rounds->slice_ns };
		struct slice slice = { 0 };

		if (!slice_kind_wanted(rounds->settings, kind))
			continue;
		if (!rounds->run_slice(rounds->context, &plan, &slice))
			return false;
		if (results)
			results_add(results, kind, &slice);
	}
	return true;
}

bool
rounds_run(const struct settings *settings, struct control *control, slice_runner *run_slice,
	   void *context, struct figures figures[SLICE_KINDS])
{
	unsigned kinds =
		1 + settings->raw + settings->lossy + settings->encrypt + (settings->workers > 0);
	unsigned count = MAX(1, (settings->time_ns / kinds + SLICE_NS / 2) / SLICE_NS);
	struct rounds rounds = { settings, run_slice, context, settings->time_ns / count / kinds };
	struct results *results = results_create(settings, count);

	if (!results)
		return control_fail(control, STATUS_FAILED, "out of memory");

	bool sound = run_round(&rounds, NULL);
	uint64_t start_ns = weft_now_ns();

	/* Slices of very long messages overrun, and then there are fewer rounds. */
	for (unsigned i = 0; sound && i < count; i++)
		if (i == 0 || weft_now_ns() - start_ns < settings->time_ns)
			sound = run_round(&rounds, results);
	for (enum slice_kind kind = 0; kind < SLICE_KINDS; kind++)
		results_summarize(results, kind, &figures[kind]);
	free(results);
	return sound;
}
