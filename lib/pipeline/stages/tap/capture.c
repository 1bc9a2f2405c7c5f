#include "pipeline/plan/plan.h"
#include "pipeline/stages/tap/tap_source.h"

static const struct option_spec capture_options[] = {
	{ "link", OPTION_LINK, offsetof(struct tap_source_options, link),
	  .help = "the ethdev or ring link to listen to (required if there are several)" },
	TAP_SOURCE_OPTIONS,
	{ 0 },
};

static const struct weft_tap_options tap = { .size = sizeof(tap), .capture = true };

static int
capture_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	return tap_source_check(stage, tap, traffic, problem);
}

static int
capture_start(struct stage *stage, struct error_text *problem)
{
	return tap_source_start(stage, tap, problem);
}

const struct stage_type capture_stage = {
	.name = "capture",
	.help = "a live source of every frame that reaches a link, as packets",
	.roles = STAGE_SOURCE,
	.options = capture_options,
	.options_bytes = sizeof(struct tap_source_options),
	.state_bytes = sizeof(struct tap_source),
	.check = capture_check,
	.start = capture_start,
	.close = tap_source_close,
	.poll = tap_source_poll,
	.stop = tap_source_stop,
	.answered = tap_source_answered,
	.counters = tap_source_counters,
};
