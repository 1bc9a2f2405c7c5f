#include "pipeline/plan/plan.h"
#include "pipeline/stages/shared/tap_source.h"

struct udp_in_options {
	struct tap_source_options live;
	uint64_t port;
	const char *group;
	const char *source;
};

static const struct option_spec udp_in_options[] = {
	{ "link", OPTION_LINK, offsetof(struct udp_in_options, live.link),
	  .help = "the link to receive on (required if there are several)" },
	{ "port", OPTION_COUNT, offsetof(struct udp_in_options, port), .required = true, .min = 1,
	  .max = UINT16_MAX, .help = "the UDP port that the datagrams are sent to" },
	{ "group", OPTION_TEXT, offsetof(struct udp_in_options, group),
	  .help = "the multicast group to join (default none: the link's own address)" },
	{ "source", OPTION_TEXT, offsetof(struct udp_in_options, source),
	  .help = "take the group from this host only (default any)" },
	TAP_SOURCE_OPTIONS,
	{ 0 },
};

static struct weft_tap_options
tap_of(const struct udp_in_options *options)
{
	return (struct weft_tap_options){ .size = sizeof(struct weft_tap_options),
					  .port = (uint16_t)options->port,
					  .group = options->group,
					  .source = options->source };
}

static int
udp_in_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	if (tap_source_check(stage, tap_of(stage->options), traffic, problem))
		return -1;
	return plan_refuse_blank(stage, json_path_key(stage->link->path, "address"), problem);
}

static int
udp_in_start(struct stage *stage, struct error_text *problem)
{
	return tap_source_start(stage, tap_of(stage->options), problem);
}

const struct stage_type udp_in_stage = {
	.name = "udp_in",
	.help = "a live source of plain UDP datagrams, one to a message",
	.roles = STAGE_SOURCE,
	.options = udp_in_options,
	.options_bytes = sizeof(struct udp_in_options),
	.state_bytes = sizeof(struct tap_source),
	.check = udp_in_check,
	.start = udp_in_start,
	.close = tap_source_close,
	.poll = tap_source_poll,
	.stop = tap_source_stop,
	.answered = tap_source_answered,
	.counters = tap_source_counters,
};
