#include "pipeline/plan/plan.h"

static const struct option_spec reply_options[] = {
	{ 0 },
};

static int
reply_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	struct plan_pipeline *pipeline = stage->pipeline;

	if (!pipeline->stages->has_reply_path)
		return problem_at(problem, stage->path,
				  "\"reply\" has nobody to answer; expected its pipeline to start "
				  "with \"recv\" or \"tcp_in\"");
	for (const struct plan_stage *other = pipeline->stages; other < stage; other++)
		pipeline->is_tunnel |= other->is_tcp && traffic->has_open_listener;
	return 0;
}

static void
reply_open(struct stage *stage, struct stream *stream)
{
	struct reply_path *path = stream->origin.reply_path;

	(void)stage;
	path->ops->open(path, stream);
}

static unsigned
reply_push(struct stage *stage, struct stream *stream, const struct message *messages,
	   unsigned count)
{
	struct reply_path *path = stream->origin.reply_path;

	(void)stage;
	return path->ops->push(path, messages, count);
}

static void
reply_end(struct stage *stage, struct stream *stream)
{
	struct reply_path *path = stream->origin.reply_path;

	(void)stage;
	path->ops->end(path);
}

/* Only a Weft connection keeps messages apart. */
static bool
reply_wants_whole(const struct stage *stage)
{
	return stage->plan->pipeline->stages->link != NULL;
}

const struct stage_type reply_stage = {
	.name = "reply",
	.help = "a sink that sends each message back on the connection of recv or tcp_in",
	.roles = STAGE_SINK,
	.options = reply_options,
	.check = reply_check,
	.open = reply_open,
	.push = reply_push,
	.end = reply_end,
	.wants_whole = reply_wants_whole,
};
