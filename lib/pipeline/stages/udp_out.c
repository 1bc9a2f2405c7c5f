#include "pipeline/plan/plan.h"
#include "pipeline/stages/shared/tap_sink.h"
#include "pipeline/stages/shared/tap_source.h"

struct udp_out_options {
	const char *link;
	const char *to;
	uint64_t ttl;
};

static const struct option_spec udp_out_options[] = {
	{ "link", OPTION_LINK, offsetof(struct udp_out_options, link),
	  .help = "the link to send on (required if there are several)" },
	{ "to", OPTION_TEXT, offsetof(struct udp_out_options, to), .required = true,
	  .help = "a host, multicast group or broadcast address, and port, as in 239.1.2.3:5000" },
	{ "ttl", OPTION_COUNT, offsetof(struct udp_out_options, ttl), .min = 1, .max = UINT8_MAX,
	  .help = "the datagrams' time to live, in hops (default 1 to a group, otherwise 64)" },
	{ 0 },
};

static struct weft_tap_options
tap_of(const struct udp_out_options *options)
{
	return (struct weft_tap_options){
		.size = sizeof(struct weft_tap_options),
		.to = options->to,
		.ttl = options->ttl == OPTION_UNSET ? 0 : (uint8_t)options->ttl,
	};
}

static int
udp_out_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	const struct weft_tap_options tap = tap_of(stage->options);

	/* Of other contents the plan knows only how long they might be. */
	if (traffic->contents == CONTENT_BIT(CONTENT_MESSAGES) && !traffic->may_be_longer &&
	    traffic->message_bytes_max > WEFT_DATAGRAM_MAX)
		return problem_at(
			problem, stage->path,
			"expected messages of at most %u bytes, to fit a datagram, not %u",
			WEFT_DATAGRAM_MAX, traffic->message_bytes_max);
	return tap_source_check_tap(stage, &tap, problem);
}

static int
udp_out_start(struct stage *stage, struct error_text *problem)
{
	return tap_sink_start(stage, tap_of(stage->options), problem);
}

const struct stage_type udp_out_stage = {
	.name = "udp_out",
	.help = "a sink that sends each message as one plain UDP datagram",
	.roles = STAGE_SINK,
	.options = udp_out_options,
	.options_bytes = sizeof(struct udp_out_options),
	.state_bytes = sizeof(struct tap_sink),
	.stream_state_bytes = sizeof(struct tap_sink_stream),
	.check = udp_out_check,
	.start = udp_out_start,
	.close = tap_sink_close,
	.poll = tap_sink_poll,
	.open = tap_sink_open,
	.push = tap_sink_push,
	.end = tap_sink_end,
	.consumed = tap_sink_consumed,
	.wants_whole = stage_always,
};
