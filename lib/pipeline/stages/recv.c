#include "pipeline/plan/plan.h"
#include "pipeline/remote/connection.h"

struct recv_options {
	const char *link;
	uint64_t port;
	uint64_t peers;
	uint64_t timeout_ns;
	uint64_t stop_timeout_ns;
	uint64_t closed_timeout_ns;
	json_t *allow;
	bool allow_drops;
	bool reconnect;
};

static const struct option_spec recv_options[] = {
	{ "link", OPTION_LINK, offsetof(struct recv_options, link),
	  .help = "the link to listen on (required if there are several)" },
	{ "port", OPTION_COUNT, offsetof(struct recv_options, port), .required = true, .min = 1,
	  .max = UINT16_MAX, .help = "the UDP port to listen on" },
	{ "peers", OPTION_COUNT, offsetof(struct recv_options, peers), .min = 1, .max = UINT32_MAX,
	  .help = "end once this many senders, over all copies, have closed (default run until "
		  "stopped)" },
	TIMEOUT_OPTION(struct recv_options),
	{ "stop_timeout", OPTION_DURATION, offsetof(struct recv_options, stop_timeout_ns),
	  .min = TIMEOUT_MIN_NS, .max = TIMEOUT_MAX_NS,
	  .help = "how long senders have to finish once it is stopped (default the timeout)" },
	{ "closed_timeout", OPTION_DURATION, offsetof(struct recv_options, closed_timeout_ns),
	  .min = TIMEOUT_MIN_NS, .max = TIMEOUT_MAX_NS,
	  .help = "how long a silent sender's host may report its port closed (default the "
		  "timeout)" },
	{ "reconnect", OPTION_FLAG, offsetof(struct recv_options, reconnect), .fallback = "false",
	  .help = "senders may come back, so run until stopped, whatever peers says" },
	{ "allow", OPTION_TEXTS, offsetof(struct recv_options, allow),
	  .help = "the addresses, or prefixes like 198.18.0.0/24, that may connect (default all)" },
	{ "allow_drops", OPTION_FLAG, offsetof(struct recv_options, allow_drops),
	  .fallback = "false", .help = "drops that a sender reports leave the exit status 0" },
	{ 0 },
};

/* What the copies of a recv share. */
struct quota {
	_Atomic uint64_t senders;
	atomic_bool given_up; /* one has failed, so none waits for more senders */
};

struct recv {
	struct event_handler listener;
	struct connection_set connections;
	struct quota *quota; /* the first copy's `own_quota` */
	struct quota own_quota;
	bool listening;
	bool signalled;
	uint64_t cut_ns; /* when senders that are still open are cut off, or 0 */
	uint64_t senders;
	uint64_t failed_senders;
};

static int
check_allowed(const struct plan_stage *stage, const json_t *allow, struct error_text *problem)
{
	struct json_path path = json_path_key(stage->path, "allow");

	if (option_text_count(allow) > WEFT_ALLOW_MAX)
		return problem_at(problem, path, "expected at most %d", WEFT_ALLOW_MAX);
	for (size_t i = 0; i < option_text_count(allow); i++)
		if (weft_prefix_check(option_text_at(allow, i)))
			return problem_at(problem, path, "%s", weft_last_error());
	return plan_refuse_blank(stage, path, problem);
}

static int
recv_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	struct recv_options *options = stage->options;

	if (!stage->link->options.address && plan_link_is_port(stage->link))
		return problem_at(problem, json_path_key(stage->link->path, "address"),
				  "missing; expected one, as %s listens there", stage->path.text);
	if (options->reconnect)
		options->peers = OPTION_UNSET;
	stage->listen_port = (uint16_t)options->port;
	stage->has_reply_path = true;
	traffic->senders_min = options->peers == OPTION_UNSET ? 1 : options->peers;
	if (stage->pipeline->copy > 0)
		traffic->senders_min = 0; /* the first stands for them all */
	traffic->has_open_listener = options->peers == OPTION_UNSET;
	traffic->may_be_longer = true;
	/* Only a socket listens in more places for having no address. */
	if (strcmp(stage->link->options.driver, "socket") == 0 &&
	    plan_refuse_blank(stage, json_path_key(stage->link->path, "address"), problem))
		return -1;
	return check_allowed(stage, options->allow, problem);
}

static void
stop_listening(struct stage *stage)
{
	struct recv *recv = stage->state;

	if (!recv->listening)
		return;
	recv->listening = false;
	weft_unlisten(stage->worker, stage->link, stage->plan->listen_port);
	stage_unref(stage);
}

static bool
has_all_peers(const struct stage *stage)
{
	const struct recv_options *options = stage->options;
	const struct recv *recv = stage->state;

	return atomic_load(&recv->quota->senders) >= options->peers;
}

static void
name_sender(const struct stage *stage, const struct remote_connection *connection)
{
	const struct stream *stream = connection ? connection->inbound.stream : NULL;

	if (!stream || stream->answered)
		return;
	if (stage->plan->pipeline->is_tunnel)
		stage_event(stage, EVENT_ROUTINE, "connection from %s", connection->peer);
	else
		stage_event(stage, EVENT_ROUTINE, "receiving %s from %s",
			    content_name(stream->origin.stream_format.content), connection->peer);
}

/* Only WEFT_EVENT_ACCEPTED comes with the listener's context. */
static unsigned
handle_listener(struct event_handler *listener, struct weft_event *events, unsigned count)
{
	struct recv *recv = (struct recv *)listener;
	struct stage *stage = recv->connections.stage;
	const struct recv_options *options = stage->options;
	struct weft_endpoint *endpoint = events->endpoint;

	(void)count;
	if (!recv->listening || atomic_fetch_add(&recv->quota->senders, 1) >= options->peers) {
		weft_reset(endpoint, "the receiver takes no more senders");
		weft_endpoint_free(endpoint);
		return 1;
	}
	name_sender(stage, connection_accept(&recv->connections, endpoint));
	recv->senders++;
	if (has_all_peers(stage)) {
		stop_listening(stage);
		wakeup_all();
	}
	return 1;
}

static void
warn_if_open_to_all(const struct stage *stage)
{
	const struct recv_options *options = stage->options;
	const struct plan_link *link = stage->plan->link;

	if (!options->allow && !link->options.key_file && !plan_link_is_local(link) &&
	    stage->plan->pipeline->copy == 0)
		stage_note(stage,
			   "anyone who can reach port %u may connect; \"allow\" or a \"key_file\" "
			   "would keep strangers out",
			   stage->plan->listen_port);
}

static int
recv_start(struct stage *stage, struct error_text *problem)
{
	const struct recv_options *options = stage->options;
	struct recv *recv = stage->state;
	const char *allow[WEFT_ALLOW_MAX + 1] = { 0 };
	struct weft_endpoint_options endpoint_options = {
		.size = sizeof(endpoint_options),
		.context = &recv->listener,
		.timeout_ns = options->timeout_ns,
		.tag = TAG_PIPELINE,
		.allow = options->allow ? allow : NULL,
	};

	for (size_t i = 0; i < option_text_count(options->allow); i++)
		allow[i] = option_text_at(options->allow, i);
	if (options->closed_timeout_ns != OPTION_UNSET) {
		endpoint_options.connect_timeout_ns = options->closed_timeout_ns;
		endpoint_options.awaits_stopped_peer = true;
	}

	recv->quota = &((struct recv *)stage_first_copy_state(stage))->own_quota;
	recv->listener.handle = handle_listener;
	connection_set_init(&recv->connections, stage, options->timeout_ns);
	recv->connections.allows_drops = options->allow_drops;
	if (weft_listen(stage->worker, stage->link, stage->plan->listen_port, &endpoint_options) <
	    0)
		return error_text_set(problem, "%s", weft_last_error());
	recv->listening = true;
	warn_if_open_to_all(stage);
	return 0;
}

/* Senders that are under way, and cannot resume, get `stop_timeout` to finish. */
static void
wind_down(struct stage *stage)
{
	const struct recv_options *options = stage->options;
	struct recv *recv = stage->state;

	stop_listening(stage);
	if (recv->cut_ns)
		return;
	recv->cut_ns = stage_now_ns(stage) + (options->stop_timeout_ns == OPTION_UNSET
						      ? options->timeout_ns
						      : options->stop_timeout_ns);
	connection_set_dismiss(&recv->connections);
}

/* Returns whether this copy is the first to. */
static bool
give_up(struct stage *stage)
{
	struct recv *recv = stage->state;
	bool first = !atomic_exchange(&recv->quota->given_up, true);

	wind_down(stage);
	if (first)
		wakeup_all();
	return first;
}

static void
follow_copies(struct stage *stage)
{
	const struct recv *recv = stage->state;

	if (atomic_load(&recv->quota->given_up))
		wind_down(stage);
	else if (recv->listening && has_all_peers(stage))
		stop_listening(stage);
}

/* While this process may still send to the stage, it neither ends on a signal nor gives up. */
static void
follow_local_senders(struct stage *stage)
{
	const struct recv_options *options = stage->options;
	struct recv *recv = stage->state;
	bool awaits_peers = recv->listening && options->peers != OPTION_UNSET;

	if (recv->cut_ns || !(recv->signalled || awaits_peers))
		return;

	struct local_senders senders = stage_local_senders(stage);

	if (senders.are_running)
		return;
	if (senders.failed && awaits_peers && !has_all_peers(stage) && give_up(stage))
		stage_error(stage, "gave up waiting for senders, as \"%s\" has failed",
			    senders.failed);
	if (recv->signalled)
		wind_down(stage);
}

static bool
recv_poll(struct stage *stage)
{
	struct recv *recv = stage->state;

	follow_copies(stage);
	follow_local_senders(stage);
	if (recv->cut_ns && stage_time_has_come(stage, recv->cut_ns)) {
		recv->cut_ns = UINT64_MAX;
		connection_set_cut(&recv->connections);
	}
	return connection_set_poll(&recv->connections);
}

static void
recv_stop(struct stage *stage, enum stop_cause cause)
{
	struct recv *recv = stage->state;

	if (cause == STOP_SIGNAL)
		recv->signalled = true;
	else
		give_up(stage);
}

static void
recv_answered(struct stage *stage, struct stream *stream)
{
	const struct recv_options *options = stage->options;
	struct recv *recv = stage->state;
	const struct remote_connection *connection = stream->from_state;

	connection_answered(stage, stream);
	if (!stream->failed && options->peers != 1 && !stage->plan->pipeline->is_tunnel)
		stage_event(stage, EVENT_ROUTINE, "%s has finished", connection->peer);
	if (!stream->failed)
		return;
	/* A stop is the normal end of a feed, but not of a stream that `peers` was to wait for. */
	if (connection->is_dismissed && (stream_format_is_feed(&stream->origin.stream_format) ||
					 options->peers == OPTION_UNSET))
		return;
	if (connection->is_dismissed)
		stage_error(stage, "%s: %s", connection->peer, stream->failure.text);
	recv->failed_senders++;
	if (options->peers != OPTION_UNSET)
		give_up(stage);
}

static unsigned
recv_counters(const struct stage *stage, struct weft_counter *counters)
{
	const struct recv *recv = stage->state;

	counters[0] = (struct weft_counter){ "senders", recv->senders };
	counters[1] = (struct weft_counter){ "failed_senders", recv->failed_senders };
	counters[2] = (struct weft_counter){ "upstream_drops", recv->connections.upstream_drops };
	return 3;
}

static void
recv_close(struct stage *stage)
{
	struct recv *recv = stage->state;

	stop_listening(stage);
	connection_set_close(&recv->connections);
}

const struct stage_type recv_stage = {
	.name = "recv",
	.help = "a source of what peers send to a port",
	.roles = STAGE_SOURCE,
	.options = recv_options,
	.options_bytes = sizeof(struct recv_options),
	.state_bytes = sizeof(struct recv),
	.check = recv_check,
	.start = recv_start,
	.close = recv_close,
	.poll = recv_poll,
	.stop = recv_stop,
	.answered = recv_answered,
	.woken = connection_woken,
	.counters = recv_counters,
};
