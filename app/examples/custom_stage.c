/*
 * The weft command with one more stage, which keeps the messages that contain a text:
 *
 *   { "type": "grep", "text": "error", "invert": false }
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <stdbool.h>
#include <string.h>

#include <weft_pipeline.h>

struct grep {
	const char *text;
	bool invert;
};

static const struct weft_stage_key grep_keys[] = {
	{ "text", WEFT_KEY_TEXT, offsetof(struct grep, text), .help = "what to look for" },
	{ "invert", WEFT_KEY_FLAG, offsetof(struct grep, invert), .fallback = "false",
	  .help = "keep the others instead" },
	{ 0 },
};

static int
grep_take(struct weft_stage *stage, void *state, const struct weft_stage_message *message)
{
	const struct grep *grep = state;
	bool found = memmem(message->data, message->length, grep->text, strlen(grep->text)) != NULL;

	return found != grep->invert ? weft_stage_emit(stage, message->data, message->length) : 0;
}

static const struct weft_stage_type grep_stage = {
	.size = sizeof(grep_stage),
	.name = "grep",
	.help = "a middle stage that keeps the messages that contain a text",
	.role = WEFT_MIDDLE,
	.state_bytes = sizeof(struct grep),
	.keys = grep_keys,
	.take = grep_take,
};

int
main(int argc, char **argv)
{
	const struct weft_stage_type *const stages[] = { &grep_stage, NULL };

	return weft_pipeline_main(argc, argv, stages);
}
