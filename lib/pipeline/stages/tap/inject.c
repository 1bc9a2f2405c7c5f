#include "pipeline/plan/plan.h"
#include "pipeline/stages/tap/tap_sink.h"
#include "pipeline/stages/tap/tap_source.h"

struct inject_options {
	const char *link;
};

static const struct option_spec inject_options[] = {
	{ "link", OPTION_LINK, offsetof(struct inject_options, link),
	  .help = "the ethdev or ring link to send on (required if there are several)" },
	{ 0 },
};

static const struct weft_tap_options tap = { .size = sizeof(tap), .inject = true };

static int
inject_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	(void)traffic;
	return tap_source_check_tap(stage, &tap, problem);
}

static int
inject_start(struct stage *stage, struct error_text *problem)
{
	return tap_sink_start(stage, tap, problem);
}

static void
inject_open(struct stage *stage, struct stream *stream)
{
	uint32_t link_type = stream->origin.stream_format.link_type;

	tap_sink_open(stage, stream);
	if (stream->origin.stream_format.content == CONTENT_PACKETS &&
	    link_type != LINK_TYPE_ETHERNET)
		tap_sink_refuse(stage, stream,
				"expected Ethernet frames, not packets of link type %u", link_type);
}

static uint32_t
original_bytes(const struct message *packet)
{
	return packet->length < ENVELOPE_BYTES ? 0 : envelope_read(packet->data).original_bytes;
}

static unsigned
inject_push(struct stage *stage, struct stream *stream, const struct message *messages,
	    unsigned count)
{
	unsigned whole = stream->origin.stream_format.content == CONTENT_PACKETS ? 0 : count;

	while (whole < count &&
	       original_bytes(&messages[whole]) <= stream_payload(stream, &messages[whole]).length)
		whole++;
	if (whole > 0)
		return tap_sink_push(stage, stream, messages, whole);
	tap_sink_refuse(stage, stream, "message %ju: only %u of the frame's %u bytes were captured",
			(uintmax_t)stream->taken + 1, stream_payload(stream, messages).length,
			original_bytes(messages));
	return 0;
}

static unsigned
inject_contents(const void *options)
{
	(void)options;
	return CONTENT_BIT(CONTENT_PACKETS) | CONTENT_BIT(CONTENT_MESSAGES);
}

const struct stage_type inject_stage = {
	.name = "inject",
	.help = "a sink that sends each message as an Ethernet frame, unchanged",
	.roles = STAGE_SINK,
	.options = inject_options,
	.options_bytes = sizeof(struct inject_options),
	.state_bytes = sizeof(struct tap_sink),
	.stream_state_bytes = sizeof(struct tap_sink_stream),
	.check = inject_check,
	.start = inject_start,
	.close = tap_sink_close,
	.poll = tap_sink_poll,
	.open = inject_open,
	.push = inject_push,
	.end = tap_sink_end,
	.consumed = tap_sink_consumed,
	.wants_whole = stage_always,
	.contents = inject_contents,
};
