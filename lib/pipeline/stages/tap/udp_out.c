#include "pipeline/plan/plan.h"
#include "pipeline/stages/tap/feed_timing.h"
#include "pipeline/stages/tap/playout.h"
#include "pipeline/stages/tap/tap_sink.h"
#include "pipeline/stages/tap/tap_source.h"

struct udp_out_options {
	const char *link;
	const char *to;
	uint64_t ttl;
	uint64_t catch_up;
	uint64_t delay_ns;
	uint64_t buffer_bytes;
};

static const struct option_spec udp_out_options[] = {
	{ "link", OPTION_LINK, offsetof(struct udp_out_options, link),
	  .help = "the link to send on (required if there are several)" },
	{ "to", OPTION_TEXT, offsetof(struct udp_out_options, to), .required = true,
	  .help = "a host, multicast group or broadcast address, and port, as in 239.1.2.3:5000" },
	{ "ttl", OPTION_COUNT, offsetof(struct udp_out_options, ttl), .min = 1, .max = UINT8_MAX,
	  .help = "the datagrams' time to live, in hops (default 1 to a group, otherwise 64)" },
	{ "catch_up", OPTION_COUNT, offsetof(struct udp_out_options, catch_up), .fallback = "2",
	  .min = 2, .max = 1000000,
	  .help = "a feed's backlog leaves at no more than this many times its recorded pace" },
	{ "delay", OPTION_DURATION, offsetof(struct udp_out_options, delay_ns), .min = MS_NS,
	  .max = 10 * SECOND_NS,
	  .help = "the latency to add to a feed, as in 400ms, so that it leaves with its recorded "
		  "gaps (default none)" },
	{ "buffer", OPTION_SIZE, offsetof(struct udp_out_options, buffer_bytes),
	  .fallback = "64MiB", .min = 128 * KIB, .max = 64 * GIB,
	  .help = "holds each sender's datagrams during the delay" },
	{ 0 },
};

struct udp_out {
	struct tap_sink tap_sink;
	struct playout_set playouts;
};

/* With `delay`, a stream from upstream has only a playout, whose stream within has the rest. */
struct udp_out_stream {
	struct tap_sink_stream tap_sink;
	struct catch_up catch_up;
	struct playout *playout;
};

static bool
has_delay(const struct udp_out_options *options)
{
	return options->delay_ns != OPTION_UNSET;
}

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
	const struct udp_out_options *options = stage->options;
	const struct weft_tap_options tap = tap_of(options);

	if (has_delay(options)) {
		stage->buffer_bytes = options->buffer_bytes;
		stage->delay_ns = options->delay_ns;
	}
	/* Of other contents the plan knows only how long they might be. */
	if (traffic->contents == CONTENT_BIT(CONTENT_MESSAGES) && !traffic->may_be_longer &&
	    traffic->message_bytes_max > WEFT_DATAGRAM_MAX)
		return problem_at(
			problem, stage->path,
			"expected messages of at most %u bytes, to fit a datagram, not %u",
			WEFT_DATAGRAM_MAX, traffic->message_bytes_max);
	return tap_source_check_tap(stage, &tap, problem);
}

/* Only datagrams have a time of arrival. */
static unsigned
udp_out_contents(const void *options)
{
	return has_delay(options) ? CONTENT_BIT(CONTENT_DATAGRAMS) : CONTENT_ANY;
}

static int
udp_out_start(struct stage *stage, struct error_text *problem)
{
	const struct udp_out_options *options = stage->options;
	struct udp_out *udp_out = stage->state;

	udp_out->playouts = (struct playout_set){ stage, options->delay_ns, options->buffer_bytes };
	return tap_sink_start(stage, tap_of(options), problem);
}

static void
udp_out_open(struct stage *stage, struct stream *stream)
{
	struct udp_out_stream *sender = stream->to_state;
	struct udp_out *udp_out = stage->state;

	if (has_delay(stage->options) && stream->from != stage)
		sender->playout = playout_create(&udp_out->playouts, stream);
	else
		tap_sink_open(stage, stream);
}

static uint64_t
next_due_ns(const struct stage *stage, struct catch_up *catch_up, const struct message *datagram)
{
	const struct udp_out_options *options = stage->options;

	return catch_up_advance(catch_up, envelope_read(datagram->data).time_ns, options->catch_up,
				stage_now_ns(stage));
}

static unsigned
udp_out_push(struct stage *stage, struct stream *stream, const struct message *messages,
	     unsigned count)
{
	struct udp_out_stream *sender = stream->to_state;
	struct catch_up ahead = sender->catch_up;
	unsigned due = 0;

	if (sender->playout)
		return playout_push(sender->playout, messages, count);
	if (stream->origin.stream_format.content != CONTENT_DATAGRAMS)
		return tap_sink_push(stage, stream, messages, count);
	while (due < count &&
	       stage_time_has_come(stage, next_due_ns(stage, &ahead, &messages[due])))
		due++;

	unsigned sent = tap_sink_push(stage, stream, messages, due);

	for (unsigned i = 0; i < sent; i++)
		next_due_ns(stage, &sender->catch_up, &messages[i]);
	return sent;
}

static void
udp_out_end(struct stage *stage, struct stream *stream)
{
	if (!((struct udp_out_stream *)stream->to_state)->playout)
		tap_sink_end(stage, stream);
}

static uint64_t
udp_out_consumed(struct stage *stage, struct stream *stream)
{
	const struct udp_out_stream *sender = stream->to_state;

	return sender->playout ? playout_consumed(sender->playout)
			       : tap_sink_consumed(stage, stream);
}

static void
udp_out_answered(struct stage *stage, struct stream *within)
{
	(void)stage;
	playout_answered(within);
}

static bool
udp_out_poll(struct stage *stage)
{
	bool busy = playout_set_poll(&((struct udp_out *)stage->state)->playouts);

	return tap_sink_poll(stage) || busy;
}

static void
udp_out_finish(struct stage *stage)
{
	playout_set_finish(&((struct udp_out *)stage->state)->playouts);
}

static unsigned
udp_out_counters(const struct stage *stage, struct weft_counter *counters)
{
	const struct udp_out *udp_out = stage->state;

	counters[0] = (struct weft_counter){ "late_messages", udp_out->playouts.late_count };
	return 1;
}

static void
udp_out_close(struct stage *stage)
{
	playout_set_close(&((struct udp_out *)stage->state)->playouts);
	tap_sink_close(stage);
}

const struct stage_type udp_out_stage = {
	.name = "udp_out",
	.help = "a sink that sends each message as one plain UDP datagram",
	.roles = STAGE_SINK,
	.options = udp_out_options,
	.options_bytes = sizeof(struct udp_out_options),
	.state_bytes = sizeof(struct udp_out),
	.stream_state_bytes = sizeof(struct udp_out_stream),
	.check = udp_out_check,
	.start = udp_out_start,
	.close = udp_out_close,
	.poll = udp_out_poll,
	.finish = udp_out_finish,
	.open = udp_out_open,
	.push = udp_out_push,
	.end = udp_out_end,
	.consumed = udp_out_consumed,
	.wants_whole = stage_always,
	.contents = udp_out_contents,
	.answered = udp_out_answered,
	.counters = udp_out_counters,
};
