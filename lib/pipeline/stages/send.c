/* Each sender upstream gets a connection of its own, so it stays apart and is confirmed alone. */
#include <sys/param.h>
#include <weft_eal.h>

#include "pipeline/connection.h"
#include "pipeline/plan.h"

#define ARENA_DEFAULT_BYTES (16 * MIB)

struct send_options {
	const char *link;
	const char *to;
	uint64_t mode;
	uint64_t priority;
	uint64_t timeout_ns;
	uint64_t arena_bytes;
};

static const char *const modes[] = {
	[SEND_COPY] = "copy",
	[SEND_BUFFERED] = "buffered",
	[SEND_DIRECT] = "direct",
	NULL,
};
static const char *const priorities[] = { [WEFT_LOW] = "low", [WEFT_HIGH] = "high", NULL };

static const struct option_spec send_options[] = {
	{ "link", OPTION_LINK, offsetof(struct send_options, link),
	  .help = "the link to send on (required if there are several)" },
	{ "to", OPTION_TEXT, offsetof(struct send_options, to), .required = true,
	  .help = "the receiver's address or name, and port, as in 198.18.0.2:7400" },
	{ "mode", OPTION_CHOICE, offsetof(struct send_options, mode), .choices = modes,
	  .help = "where data waits to be acknowledged (default the cheapest)" },
	{ "priority", OPTION_CHOICE, offsetof(struct send_options, priority), .choices = priorities,
	  .fallback = "low", .help = "the flow" },
	TIMEOUT_OPTION(struct send_options),
	{ "arena", OPTION_SIZE, offsetof(struct send_options, arena_bytes), .min = KIB,
	  .max = 64 * GIB,
	  .help = "the buffer of the buffered mode (default 16MiB, or the longest message)" },
	{ 0 },
};

static int
plan_arena(struct plan_stage *stage, const struct traffic *traffic, struct problem *problem)
{
	struct send_options *options = stage->options;
	struct json_path path = json_path_key(stage->path, "arena");
	uint64_t needed_bytes = (uint64_t)traffic->message_bytes_max + WEFT_ARENA_OVERHEAD;

	if (options->mode != SEND_BUFFERED)
		return 0;
	if (options->arena_bytes == OPTION_UNSET)
		options->arena_bytes = traffic->may_be_longer
					       ? WEFT_MESSAGE_LIMIT_DEFAULT + WEFT_ARENA_OVERHEAD
					       : MAX(needed_bytes, ARENA_DEFAULT_BYTES);
	if (options->arena_bytes < needed_bytes)
		return problem_at(problem, path, "expected at least %s, to hold a message of %s",
				  quantity_format(QUANTITY_SIZE, needed_bytes).text,
				  quantity_format(QUANTITY_SIZE, traffic->message_bytes_max).text);
	stage->arena_bytes = options->arena_bytes;
	return 0;
}

static int
send_check(struct plan_stage *stage, struct traffic *traffic, struct problem *problem)
{
	struct send_options *options = stage->options;

	if (weft_peer_check(&stage->link->options, options->to))
		return problem_at(problem, json_path_key(stage->path, "to"), "%s",
				  weft_last_error());
	if (options->mode == OPTION_UNSET && options->arena_bytes != OPTION_UNSET)
		options->mode = SEND_BUFFERED;
	if (plan_arena(stage, traffic, problem))
		return -1;
	stage->destination = options->to;
	*traffic = (struct traffic){ .senders_min = traffic->senders_min, .may_be_longer = true };
	return 0;
}

static int
send_start(struct stage *stage, struct problem *problem)
{
	const struct send_options *options = stage->options;
	struct connection_set *connections = stage->state;

	(void)problem;
	connections->stage = stage;
	connections->timeout_ns = options->timeout_ns;
	return 0;
}

static void
send_open(struct stage *stage, struct stream *stream)
{
	const struct send_options *options = stage->options;
	/* Connecting now lets each side notice the other's death while the source is silent. */
	struct weft_endpoint_options endpoint_options = {
		.size = sizeof(endpoint_options),
		.timeout_ns = options->timeout_ns,
		.arena_share_bytes = stage->plan->arena_bytes,
		.connect_now = true,
	};
	struct weft_endpoint *endpoint;

	if (weft_endpoint_create(stage->worker, stage->link, stage->plan->resolved,
				 &endpoint_options, &endpoint)) {
		stream_answer(stream, stage_error(stage, "%s: %s", options->to, weft_last_error()));
		return;
	}

	struct connection *connection = connection_create(stage->state, endpoint, false);

	if (!connection) {
		stream_answer(stream, "out of memory");
		return;
	}
	connection->outbound = (struct outbound){
		.stream = stream,
		.mode = options->mode == OPTION_UNSET ? SEND_CHEAPEST
						      : (enum send_mode)options->mode,
		.priority = (uint8_t)options->priority,
		.arena_bytes = stage->plan->arena_bytes,
	};
	*(struct connection **)stream->to_state = connection;
}

static unsigned
send_push(struct stage *stage, struct stream *stream, const struct message *messages,
	  unsigned count)
{
	(void)stage;
	return connection_push(*(struct connection **)stream->to_state, messages, count);
}

static void
send_end(struct stage *stage, struct stream *stream)
{
	(void)stage;
	connection_end(*(struct connection **)stream->to_state);
}

static bool
send_poll(struct stage *stage)
{
	return connection_set_poll(stage->state);
}

static unsigned
send_counters(const struct stage *stage, struct weft_counter *counters)
{
	const struct connection_set *connections = stage->state;

	counters[0] = (struct weft_counter){ "direct_messages", connections->direct_messages };
	counters[1] = (struct weft_counter){ "discarded_replies", connections->unread_messages };
	return 2;
}

static void
send_close(struct stage *stage)
{
	connection_set_close(stage->state);
}

const struct stage_type send_stage = {
	.name = "send",
	.help = "a sink that sends to a recv; stages after it get the replies",
	.roles = STAGE_MIDDLE | STAGE_SINK,
	.options = send_options,
	.options_bytes = sizeof(struct send_options),
	.state_bytes = sizeof(struct connection_set),
	.stream_state_bytes = sizeof(struct connection *),
	.check = send_check,
	.start = send_start,
	.close = send_close,
	.poll = send_poll,
	.open = send_open,
	.push = send_push,
	.end = send_end,
	.wants_whole = connection_wants_whole,
	.answered = connection_answered,
	.counters = send_counters,
};
