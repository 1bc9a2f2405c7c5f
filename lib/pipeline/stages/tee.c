#include "pipeline/fifo/fanout.h"

enum on_failure {
	ON_FAILURE_STOP,
	ON_FAILURE_CONTINUE,
};

struct tee_options {
	struct fanout_options fanout;
	bool allow_drops;
	uint64_t on_failure;
};

static const char *const on_failure_choices[] = {
	[ON_FAILURE_STOP] = "stop", [ON_FAILURE_CONTINUE] = "continue", NULL
};

static const struct option_spec tee_options[] = {
	FANOUT_TO_OPTION,
	FANOUT_ON_FULL_OPTION,
	{ "allow_drops", OPTION_FLAG, offsetof(struct tee_options, allow_drops), .fallback = "true",
	  .help = "what a full branch drops leaves the exit status 0" },
	{ "on_failure", OPTION_CHOICE, offsetof(struct tee_options, on_failure),
	  .choices = on_failure_choices, .fallback = "stop",
	  .help = "what the other branches do when one fails" },
	{ 0 },
};

static int
tee_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	const struct tee_options *options = stage->options;

	(void)traffic;
	(void)problem;
	for (unsigned i = 0; i < stage->output_count; i++)
		stage->output_fifos[i]->is_expendable |= options->on_failure == ON_FAILURE_CONTINUE;
	return 0;
}

/* A file with holes in it would look complete. */
static unsigned
tee_contents(const void *options)
{
	return ((const struct fanout_options *)options)->on_full == ON_FULL_DROP
		       ? CONTENT_ANY & ~CONTENT_BIT(CONTENT_BYTES)
		       : CONTENT_ANY;
}

static int
tee_start(struct stage *stage, struct error_text *problem)
{
	const struct tee_options *options = stage->options;
	struct fanout *fanout = stage->state;

	fanout->drops_when_full = options->fanout.on_full == ON_FULL_DROP;
	fanout->drops_are_losses = !options->allow_drops;
	fanout->outlives_branches = options->on_failure == ON_FAILURE_CONTINUE;
	return fanout_start(stage, problem);
}

const struct stage_type tee_stage = {
	.name = "tee",
	.help = "a sink that passes every message to each of several FIFOs",
	.roles = STAGE_SINK,
	.options = tee_options,
	.options_bytes = sizeof(struct tee_options),
	.state_bytes = sizeof(struct fanout),
	.stream_state_bytes = sizeof(struct fanout_stream),
	.check = tee_check,
	.start = tee_start,
	.contents = tee_contents,
	.counters = fanout_counters,
	FANOUT_FUNCTIONS,
};
