#include "pipeline/plan/plan.h"
#include "pipeline/stages/tap/tap_source.h"

/* A switch forwards a group well within this time of a join. */
#define GROUP_SILENCE_NS (3 * SECOND_NS)

struct udp_in {
	struct tap_source source;
	uint64_t hint_ns; /* when a group counts as silent; 0 before the first poll */
	bool has_hinted;
};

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

static void
hint_at_interface(const struct stage *stage)
{
	const struct udp_in_options *options = stage->options;
	const struct udp_in *udp_in = stage->state;
	const struct plan_link *link = stage->plan->link;
	const char *interface = weft_tap_interface(udp_in->source.tap);

	if (!interface)
		interface = link->options.device ? link->options.device : link->name;
	stage_note(
		stage,
		"nothing has come to port %u of the group %s, which was joined on %s. If the feed "
		"is on another interface, give the link \"%s\" an address of that one, which in "
		"the recipes is feed_address",
		(unsigned)options->port, options->group, interface, link->name);
}

static bool
udp_in_poll(struct stage *stage)
{
	const struct udp_in_options *options = stage->options;
	struct udp_in *udp_in = stage->state;
	bool busy = tap_source_poll(stage);

	if (!options->group || udp_in->hint_ns == UINT64_MAX)
		return busy;
	if (!udp_in->hint_ns)
		udp_in->hint_ns = stage_now_ns(stage) + GROUP_SILENCE_NS;
	if (udp_in->source.has_received) {
		udp_in->hint_ns = UINT64_MAX;
		if (udp_in->has_hinted)
			stage_note(stage, "the group %s delivers now", options->group);
	} else if (!udp_in->has_hinted &&
		   (!udp_in->source.stream || stage_time_has_come(stage, udp_in->hint_ns))) {
		udp_in->has_hinted = true;
		hint_at_interface(stage);
	}
	return busy;
}

const struct stage_type udp_in_stage = {
	.name = "udp_in",
	.help = "a live source of plain UDP datagrams, one to a message",
	.roles = STAGE_SOURCE,
	.options = udp_in_options,
	.options_bytes = sizeof(struct udp_in_options),
	.state_bytes = sizeof(struct udp_in),
	.check = udp_in_check,
	.start = udp_in_start,
	.close = tap_source_close,
	.poll = udp_in_poll,
	.stop = tap_source_stop,
	.answered = tap_source_answered,
	.counters = tap_source_counters,
};
