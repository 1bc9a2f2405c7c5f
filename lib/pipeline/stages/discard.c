#include "pipeline/stage.h"

static const struct option_spec discard_options[] = {
	{ 0 },
};

static unsigned
discard_push(struct stage *stage, struct stream *stream, const struct message *messages,
	     unsigned count)
{
	(void)stage;
	(void)stream;
	(void)messages;
	return count;
}

const struct stage_type discard_stage = {
	.name = "discard",
	.help = "a sink that only counts",
	.roles = STAGE_SINK,
	.options = discard_options,
	.push = discard_push,
};
