#include "pipeline/plan/plan.h"
#include "pipeline/remote/connection.h"

static const struct option_spec reply_options[] = {
	{ 0 },
};

static int
reply_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	const struct plan_stage *source = stage->pipeline->stages;

	(void)traffic;
	if (!source->listen_port)
		return problem_at(problem, stage->path,
				  "\"reply\" has nobody to answer; expected its pipeline to start "
				  "with \"recv\"");
	for (const struct plan_stage *middle = source + 1; middle < stage; middle++)
		if (middle->destination)
			return problem_at(
				problem, stage->path,
				"\"reply\" cannot follow \"%s\"; expected it to answer \"recv\"",
				middle->type->name);
	return 0;
}

static void
reply_open(struct stage *stage, struct stream *stream)
{
	(void)stage;
	stream->origin.connection->outbound =
		(struct outbound){ .stream = stream, .mode = SEND_COPY, .keeps_priority = true };
}

static unsigned
reply_push(struct stage *stage, struct stream *stream, const struct message *messages,
	   unsigned count)
{
	(void)stage;
	return connection_push(stream->origin.connection, messages, count);
}

static void
reply_end(struct stage *stage, struct stream *stream)
{
	(void)stage;
	connection_note_change(stream->origin.connection);
}

const struct stage_type reply_stage = {
	.name = "reply",
	.help = "a sink that sends each message from recv back to its sender",
	.roles = STAGE_SINK,
	.options = reply_options,
	.check = reply_check,
	.open = reply_open,
	.push = reply_push,
	.end = reply_end,
	.wants_whole = stage_always,
};
