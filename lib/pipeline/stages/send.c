/* Each sender upstream gets a connection of its own, so it stays apart and is confirmed alone. */
#include <errno.h>
#include <sys/param.h>
#include <weft_eal.h>

#include "pipeline/plan/plan.h"
#include "pipeline/remote/connection.h"
#include "pipeline/remote/reconnect.h"

#define ARENA_DEFAULT_BYTES (16 * MIB)
#define PEER_BYTES_MAX 4096
#define NO_ADDRESS "its name does not resolve"

struct send_options {
	const char *link;
	json_t *to;
	uint64_t mode;
	uint64_t priority;
	uint64_t timeout_ns;
	uint64_t connect_timeout_ns;
	uint64_t arena_bytes;
	bool reconnect;
	uint64_t reconnect_for_ns;
	char peer[PEER_BYTES_MAX]; /* `to` as one text, from the check */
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
	{ "to", OPTION_TEXTS, offsetof(struct send_options, to), .required = true,
	  .help = "the receiver's address or name, and port, as in 198.18.0.2:7400; or several "
		  "of one receiver, in a list or with commas" },
	{ "mode", OPTION_CHOICE, offsetof(struct send_options, mode), .choices = modes,
	  .help = "where data waits to be acknowledged (default the cheapest)" },
	{ "priority", OPTION_CHOICE, offsetof(struct send_options, priority), .choices = priorities,
	  .fallback = "low", .help = "the flow" },
	TIMEOUT_OPTION(struct send_options),
	{ "connect_timeout", OPTION_DURATION, offsetof(struct send_options, connect_timeout_ns),
	  .min = TIMEOUT_MIN_NS, .max = TIMEOUT_MAX_NS,
	  .help = "how long the receiver may take to answer a connect (default the timeout)" },
	{ "arena", OPTION_SIZE, offsetof(struct send_options, arena_bytes), .min = KIB,
	  .max = 64 * GIB,
	  .help = "the buffer of the buffered mode, or of each sender's unconsumed messages with "
		  "reconnect (default 16MiB, or the longest message)" },
	{ "reconnect", OPTION_FLAG, offsetof(struct send_options, reconnect), .fallback = "false",
	  .help = "outlive the receiver's restart, at the risk of repeats" },
	{ "reconnect_for", OPTION_DURATION, offsetof(struct send_options, reconnect_for_ns),
	  .fallback = "1h", .min = 1, .max = SECOND_NS * 3600 * 24 * 365,
	  .help = "how long the receiver may stay away" },
	{ 0 },
};

struct send {
	struct connection_set connections;
	struct reconnect_set reconnect_set;
	struct lookup lookup;
};

/*
 * A stream's state. With `reconnect`, a stream from upstream has a struct reconnect, and each
 * attempt of that has a connection.
 */
struct send_stream {
	struct remote_connection *connection;
	struct reconnect *reconnect;
};

static int
plan_arena(struct plan_stage *stage, const struct traffic *traffic, struct error_text *problem)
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
	*(options->reconnect ? &stage->buffer_bytes : &stage->arena_bytes) = options->arena_bytes;
	return 0;
}

static int
check_reconnect(const struct plan_stage *stage, struct error_text *problem)
{
	const struct send_options *options = stage->options;
	struct json_path path = json_path_key(stage->path, "reconnect");

	if (options->mode != SEND_BUFFERED)
		return problem_at(problem, path,
				  "keeps messages in the arena; expected the mode \"buffered\"");
	if (!plan_stage_is_last(stage))
		return problem_at(problem, path,
				  "replies could be lost; expected \"send\" to be the last stage");
	return 0;
}

/* Repeats would corrupt a file. */
static unsigned
send_contents(const void *options)
{
	return ((const struct send_options *)options)->reconnect
		       ? CONTENT_ANY & ~CONTENT_BIT(CONTENT_BYTES)
		       : CONTENT_ANY;
}

static int
check_peer(const struct plan_stage *stage, struct error_text *problem)
{
	struct send_options *options = stage->options;
	struct json_path path = json_path_key(stage->path, "to");
	size_t used = 0;

	for (size_t i = 0; i < option_text_count(options->to); i++) {
		used += (size_t)snprintf(options->peer + used, sizeof(options->peer) - used, "%s%s",
					 i ? "," : "", option_text_at(options->to, i));
		if (used >= sizeof(options->peer))
			return problem_at(problem, path, "expected under %u bytes in all",
					  PEER_BYTES_MAX);
	}
	if (weft_peer_check(&stage->link->options, options->peer))
		return problem_at(problem, path, "%s", weft_last_error());
	return 0;
}

static int
send_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	struct send_options *options = stage->options;

	if (check_peer(stage, problem))
		return -1;
	if (stage->pipeline->stages->is_tcp && plan_stage_is_last(stage))
		return plan_refuse_lost_replies(stage, problem);
	if (options->connect_timeout_ns == OPTION_UNSET)
		options->connect_timeout_ns = options->timeout_ns;
	if (options->mode == OPTION_UNSET &&
	    (options->reconnect || options->arena_bytes != OPTION_UNSET))
		options->mode = SEND_BUFFERED;
	if ((options->reconnect && check_reconnect(stage, problem)) ||
	    plan_arena(stage, traffic, problem))
		return -1;
	stage->destination = options->peer;
	*traffic = (struct traffic){ .senders_min = traffic->senders_min,
				     .has_open_listener = traffic->has_open_listener,
				     .may_be_longer = true,
				     .contents = traffic->contents };
	return 0;
}

static void
abort_attempt(struct stream *attempt, const char *reason)
{
	if (!attempt->answered)
		connection_abort(((struct send_stream *)attempt->to_state)->connection, reason);
}

static int
send_start(struct stage *stage, struct error_text *problem)
{
	const struct send_options *options = stage->options;
	struct send *send = stage->state;

	connection_set_init(&send->connections, stage, options->timeout_ns);
	send->connections.on_connected = options->reconnect ? reconnect_note_connected : NULL;
	lookup_init(&send->lookup, stage);
	send->reconnect_set = (struct reconnect_set){ stage,
						      options->peer,
						      &send->lookup,
						      options->arena_bytes,
						      options->reconnect_for_ns,
						      abort_attempt };
	return options->reconnect ? reconnect_set_start(&send->reconnect_set, problem) : 0;
}

static enum send_mode
mode_of(const struct send_options *options)
{
	if (options->reconnect)
		return SEND_COPY;
	return options->mode == OPTION_UNSET ? SEND_CHEAPEST : (enum send_mode)options->mode;
}

static struct remote_connection *
open_connection(struct stage *stage, struct stream *stream)
{
	const struct send_options *options = stage->options;
	const struct outbound outbound = {
		.stream = stream,
		.mode = mode_of(options),
		.priority = (uint8_t)options->priority,
		.arena_bytes = stage->plan->arena_bytes,
	};
	/* Connecting now lets each side notice the other's death while the source is silent. */
	struct weft_endpoint_options endpoint_options = {
		.size = sizeof(endpoint_options),
		.timeout_ns = options->timeout_ns,
		.arena_share_bytes = stage->plan->arena_bytes,
		.tag = stream_format_to_tag(&stream->origin.stream_format, outbound.priority),
		.connect_now = true,
		.connect_timeout_ns = options->connect_timeout_ns,
	};
	struct send *send = stage->state;
	struct weft_endpoint *endpoint;
	int error;

	if (!send->lookup.addresses[0]) {
		stream->may_be_retried = options->reconnect;
		stream_answer(stream, options->reconnect ? NO_ADDRESS
							 : stage_error(stage, "%s: " NO_ADDRESS,
								       options->peer));
		return NULL;
	}
	do {
		endpoint_options.channel = stream_format_to_channel(&stream->origin.stream_format);
		error = weft_endpoint_create(stage->worker, stage->link, send->lookup.addresses,
					     &endpoint_options, &endpoint);
	} while (error == -EEXIST);
	if (error) {
		stream_answer(stream,
			      stage_error(stage, "%s: %s", options->peer, weft_last_error()));
		return NULL;
	}

	struct remote_connection *connection =
		connection_open(&send->connections, endpoint, &outbound);

	if (!connection)
		stream_answer(stream, "out of memory");
	return connection;
}

static void
send_open(struct stage *stage, struct stream *stream)
{
	const struct send_options *options = stage->options;
	struct send_stream *send_stream = stream->to_state;
	struct send *send = stage->state;

	if (options->reconnect && stream->from != stage)
		send_stream->reconnect = reconnect_create(&send->reconnect_set, stream);
	else
		send_stream->connection = open_connection(stage, stream);
}

static unsigned
send_push(struct stage *stage, struct stream *stream, const struct message *messages,
	  unsigned count)
{
	const struct send_stream *send_stream = stream->to_state;

	(void)stage;
	return send_stream->reconnect ? reconnect_push(send_stream->reconnect, messages, count)
				      : connection_push(send_stream->connection, messages, count);
}

static void
send_note_change(struct stage *stage, struct stream *stream)
{
	const struct send_stream *send_stream = stream->to_state;

	(void)stage;
	if (send_stream->reconnect)
		reconnect_note_change(send_stream->reconnect);
	else
		connection_note_change(send_stream->connection);
}

static uint64_t
send_consumed(struct stage *stage, struct stream *stream)
{
	const struct send_stream *send_stream = stream->to_state;

	(void)stage;
	return send_stream->reconnect
		       ? reconnect_consumed(send_stream->reconnect)
		       : MIN(send_stream->connection->notices.receipt, stream->taken);
}

static void
send_answered(struct stage *stage, struct stream *stream)
{
	if (stream->to == stage)
		reconnect_answered(stream);
	else
		connection_answered(stage, stream);
}

/* A reconnect with messages to send looks at its attempt in every turn. */
static void
send_woken(struct stage *stage, struct stream *stream)
{
	if (stream->to != stage)
		connection_woken(stage, stream);
}

static bool
send_poll(struct stage *stage)
{
	struct send *send = stage->state;
	bool busy = reconnect_set_poll(&send->reconnect_set);

	if (!send->connections.is_hurried && stage_is_stopping(stage))
		connection_set_hurry(&send->connections);
	return connection_set_poll(&send->connections) || busy;
}

static unsigned
send_counters(const struct stage *stage, struct weft_counter *counters)
{
	const struct send *send = stage->state;

	counters[0] = (struct weft_counter){ "direct_messages", send->connections.direct_messages };
	counters[1] =
		(struct weft_counter){ "discarded_replies", send->connections.unread_messages };
	counters[2] = (struct weft_counter){ "reconnects", send->reconnect_set.reconnects };
	counters[3] =
		(struct weft_counter){ "possible_repeats", send->reconnect_set.possible_repeats };
	return 4;
}

static void
send_close(struct stage *stage)
{
	struct send *send = stage->state;

	connection_set_close(&send->connections);
	reconnect_set_close(&send->reconnect_set);
	lookup_close(&send->lookup);
}

const struct stage_type send_stage = {
	.name = "send",
	.help = "a sink that sends to a recv; stages after it get the replies",
	.roles = STAGE_MIDDLE | STAGE_SINK,
	.options = send_options,
	.options_bytes = sizeof(struct send_options),
	.state_bytes = sizeof(struct send),
	.stream_state_bytes = sizeof(struct send_stream),
	.check = send_check,
	.start = send_start,
	.close = send_close,
	.poll = send_poll,
	.open = send_open,
	.push = send_push,
	.end = send_note_change,
	.dropped = send_note_change,
	.consumed = send_consumed,
	.wants_whole = stage_always,
	.contents = send_contents,
	.answered = send_answered,
	.woken = send_woken,
	.counters = send_counters,
};
