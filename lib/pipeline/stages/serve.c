#include "pipeline/plan/plan.h"

struct serve_options {
	const char *link;
};

static const struct option_spec serve_options[] = {
	{ "link", OPTION_LINK, offsetof(struct serve_options, link),
	  .help = "the link to serve (required if there are several)" },
	{ 0 },
};

static int
serve_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	(void)traffic;
	if (stage->pipeline->stage_count > 1)
		return problem_at(
			problem, stage->path,
			"\"serve\" passes no messages on; expected it alone in its pipeline");
	if (!stage->link->options.serve)
		return problem_at(problem, json_path_key(stage->link->path, "serve"),
				  "missing; expected the path of a socket, as %s serves there",
				  stage->path.text);
	stage->serves = true;
	return 0;
}

static int
serve_start(struct stage *stage, struct error_text *problem)
{
	const struct weft_link_options *link = &stage->plan->link->options;

	if (weft_serve(stage->worker, stage->link) < 0)
		return error_text_set(problem, "%s", weft_last_error());
	if (stage->plan->pipeline->copy == 0)
		stage_note(stage, "serving %s at %s", link->address, link->serve);
	return 0;
}

/* The worker goes on serving for as long as any other pipeline runs. */
static void
serve_stop(struct stage *stage, enum stop_cause cause)
{
	bool *has_stopped = stage->state;

	(void)cause;
	if (!*has_stopped)
		stage_unref(stage);
	*has_stopped = true;
}

const struct stage_type serve_stage = {
	.name = "serve",
	.help = "a pipeline by itself, which relays for the processes that share a link",
	.roles = STAGE_SOURCE | STAGE_SINK,
	.options = serve_options,
	.options_bytes = sizeof(struct serve_options),
	.state_bytes = sizeof(bool),
	.check = serve_check,
	.start = serve_start,
	.stop = serve_stop,
};
