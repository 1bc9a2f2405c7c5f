#include "pipeline/fifo/fanout.h"

static const struct option_spec tee_options[] = {
	FANOUT_TO_OPTION,
	FANOUT_ON_FULL_OPTION,
	{ 0 },
};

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
	const struct fanout_options *options = stage->options;
	struct fanout *fanout = stage->state;

	fanout->drops_when_full = options->on_full == ON_FULL_DROP;
	return fanout_start(stage, problem);
}

const struct stage_type tee_stage = {
	.name = "tee",
	.help = "a sink that passes every message to each of several FIFOs",
	.roles = STAGE_SINK,
	.options = tee_options,
	.options_bytes = sizeof(struct fanout_options),
	.state_bytes = sizeof(struct fanout),
	.stream_state_bytes = sizeof(struct fanout_stream),
	.start = tee_start,
	.contents = tee_contents,
	.counters = fanout_counters,
	FANOUT_FUNCTIONS,
};
