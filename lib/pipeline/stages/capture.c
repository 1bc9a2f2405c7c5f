#include "pipeline/plan/plan.h"
#include "pipeline/stages/shared/tap_source.h"

static const struct option_spec capture_options[] = {
	{ "link", OPTION_LINK, offsetof(struct live_options, link),
	  .help = "the ethdev or ring link to listen to (required if there are several)" },
	LIVE_OPTIONS,
	{ 0 },
};

static const struct weft_tap_options tap = { .size = sizeof(tap), .capture = true };

static int
capture_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	return live_check(stage, tap, traffic, problem);
}

static int
capture_start(struct stage *stage, struct error_text *problem)
{
	return live_start(stage, tap, problem);
}

const struct stage_type capture_stage = {
	.name = "capture",
	.help = "a live source of every frame that reaches a link, as packets",
	.roles = STAGE_SOURCE,
	.options = capture_options,
	.options_bytes = sizeof(struct live_options),
	.state_bytes = sizeof(struct live),
	.check = capture_check,
	.start = capture_start,
	.close = live_close,
	.poll = live_poll,
	.stop = live_stop,
	.answered = live_answered,
	.counters = live_counters,
};
