/* Opens a connection, and takes its endpoint's events. */
#include "pipeline/remote/connection.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/plan/plan.h"
#include "pipeline/wait_queue.h"

/* Each connection that stalls keeps its send queue full, so a queue is at most a share of this. */
#define QUEUES_BYTES (32 * MIB)
#define QUEUE_MIN_BYTES (4 * KIB)
#define QUEUE_MAX_BYTES (256 * KIB)

void
connection_note_change(struct remote_connection *connection)
{
	if (connection->is_waiting)
		return;
	connection->is_waiting = true;
	LIST_INSERT_HEAD(&connection->set->waiting, connection, waiting_entry);
}

/* The streams hear of it after the endpoint's last event, when no buffer of theirs is in use. */
void
connection_abort(struct remote_connection *connection, const char *reason)
{
	if (connection_has_failed(connection))
		return;
	error_text_set(&connection->failure, "%s", reason);
	weft_reset(connection->endpoint, reason);
	connection_note_change(connection);
}

/* A receiver with several addresses has failed at all of them. */
static const char *
name_of_peer(const struct remote_connection *connection)
{
	const struct plan_stage *plan = connection->set->stage->plan;

	return strchr(plan->resolved, ',') ? plan->destination : connection->peer;
}

static void
fail(struct remote_connection *connection, const char *cause)
{
	if (!connection_has_failed(connection))
		connection_abort(connection, stage_error(connection->set->stage, "%s: %s",
							 name_of_peer(connection), cause));
}

static void
fail_after_stop(struct remote_connection *connection, const char *cause)
{
	struct weft_endpoint_info info = connection_info(connection);
	unsigned flow = connection->outbound.priority;
	struct error_text text;

	error_text_set(&text, "stopped with %" PRIu64 " messages unconfirmed: %s",
		       info.accepted[flow] - info.consumed[flow], cause);
	fail(connection, text.text);
}

static void
on_failed(struct remote_connection *connection, const char *reason)
{
	/* A sender that has every reply, and its confirmation, needs nothing more of the peer. */
	bool inbound_harmed =
		connection->inbound.stream && (connection->accepted || !connection->peer_ended);
	bool outbound_harmed = connection->outbound.stream && !connection->peer_confirmed;

	connection->gone = true;
	if (outbound_harmed && connection->set->on_connected &&
	    !connection_has_failed(connection)) {
		connection->outbound.stream->may_be_retried = true;
		connection_abort(connection, reason);
	} else if (connection->is_dismissed) {
		connection_abort(connection, REASON_CUT);
	} else if (outbound_harmed && connection->set->is_hurried) {
		fail_after_stop(connection, reason);
	} else if (inbound_harmed || outbound_harmed) {
		fail(connection, reason);
	}
}

static void
on_connected(struct remote_connection *connection)
{
	struct stream *stream = connection->outbound.stream;

	connection->has_connected = true;
	memcpy(connection->peer, connection_info(connection).peer, sizeof(connection->peer));
	if (connection->set->is_hurried)
		weft_endpoint_limit_timeout(connection->endpoint, STOP_WAIT_NS);
	if (!stream)
		return;
	if (!stream->origin.stream_format.wants_receipts) {
		if (stream_format_is_feed(&stream->origin.stream_format) &&
		    !stream->origin.reply_path)
			stage_event(connection->set->stage, EVENT_ROUTINE, "%s: connected",
				    connection->peer);
		return;
	}
	if (!(connection_info(connection).peer_tag & TAG_PIPELINE))
		fail(connection,
		     "it is not a pipeline, and cannot give the receipts that reconnect needs");
	else if (connection->set->on_connected)
		connection->set->on_connected(stream);
}

static void
on_notice(struct remote_connection *connection, const struct weft_event *event)
{
	if (!notices_take(&connection->notices, event, connection->accepted))
		fail(connection, "it sent a malformed notice");
	else if (connection->accepted && connection->inbound.stream)
		stream_set_drops(connection->inbound.stream, connection->notices.drops);
	connection_note_change(connection);
}

static unsigned
count_enveloped(const struct remote_connection *connection, const struct weft_event *events,
		unsigned count)
{
	unsigned good = 0;

	while (good < count && events[good].total >= connection->envelope_bytes)
		good++;
	return good;
}

/* Returns how many events it has dealt with. */
static unsigned
on_data(struct remote_connection *connection, struct weft_event *events, unsigned count)
{
	bool lost = false;

	if (notices_own(&connection->notices, events)) {
		on_notice(connection, events);
		return 1;
	}
	/* Once a message has been lost or declined, no later one may be passed on. */
	if (connection->lost_data || connection->is_dismissed)
		return 1;
	if (connection->envelope_bytes && !(count = count_enveloped(connection, events, count))) {
		connection->lost_data = true;
		fail(connection, "it sent a packet without its envelope");
		return 1;
	}
	count = inbound_on_data(&connection->inbound, events, count, &lost);
	connection->lost_data = lost;
	if (lost)
		fail(connection, "out of memory");
	if (inbound_is_behind(&connection->inbound) || connection->notices.in_use)
		connection_note_change(connection);
	return count;
}

static unsigned
handle(struct event_handler *handler, struct weft_event *events, unsigned count)
{
	struct remote_connection *connection = (struct remote_connection *)handler;

	switch (events->type) {
	case WEFT_EVENT_MESSAGE:
	case WEFT_EVENT_PIECE:
		return on_data(connection, events, count);
	case WEFT_EVENT_INCOMING:
		if (notices_own(&connection->notices, events))
			on_notice(connection, events);
		else
			inbound_on_incoming(&connection->inbound, events);
		return 1;
	case WEFT_EVENT_SENT:
		return outbound_on_sent(&connection->outbound, events, count);
	case WEFT_EVENT_WRITABLE:
		connection->outbound.full = false;
		if (connection->outbound.stream)
			stream_wake(connection->outbound.stream);
		return 1;
	case WEFT_EVENT_CONNECTED:
		on_connected(connection);
		return 1;
	case WEFT_EVENT_END:
		connection->peer_ended = true;
		break;
	case WEFT_EVENT_CONFIRMED:
		connection->peer_confirmed = true;
		break;
	case WEFT_EVENT_CLOSED:
		connection->gone = true;
		break;
	case WEFT_EVENT_FAILED:
		on_failed(connection, events->data);
		break;
	default:
		return 1;
	}
	connection_note_change(connection);
	return 1;
}

static struct remote_connection *
create(struct connection_set *set, struct weft_endpoint *endpoint)
{
	struct remote_connection *connection = calloc(1, sizeof(*connection));
	struct stage *stage = set->stage;

	if (!connection) {
		weft_endpoint_free(endpoint);
		stage_break(stage, stage_error(stage, "out of memory"));
		return NULL;
	}
	connection->handler.handle = handle;
	connection->set = set;
	connection->endpoint = endpoint;
	connection->inbound.takes_pieces = !stage_next_wants_whole(stage);
	weft_endpoint_set_context(endpoint, connection);
	if (set->is_hurried)
		weft_endpoint_limit_timeout(endpoint, STOP_WAIT_NS);
	LIST_INSERT_HEAD(&set->all, connection, all_entry);
	set->count++;
	stage_ref(stage);

	struct weft_endpoint_info info = connection_info(connection);

	memcpy(connection->peer, info.peer, sizeof(connection->peer));
	return connection;
}

static struct remote_connection *
connection_of(struct reply_path *path)
{
	return (struct remote_connection *)((char *)path -
					    offsetof(struct remote_connection, reply_path));
}

static void
open_reply(struct reply_path *path, struct stream *stream)
{
	connection_of(path)->outbound.stream = stream;
}

static unsigned
push_reply(struct reply_path *path, const struct message *messages, unsigned count)
{
	return connection_push(connection_of(path), messages, count);
}

static void
end_reply(struct reply_path *path)
{
	connection_note_change(connection_of(path));
}

static void
open_inbound(struct remote_connection *connection, const struct stream_format *stream_format,
	     struct reply_path *reply_path)
{
	struct origin origin = { .stream_format = *stream_format, .reply_path = reply_path };

	memcpy(origin.sender, connection->peer, sizeof(origin.sender));
	connection->envelope_bytes = stream_format_envelope_bytes(stream_format);
	connection->inbound.stream = stream_open(connection->set->stage, &origin, connection);
	if (!connection->inbound.stream)
		connection_abort(connection, "out of memory");
}

struct remote_connection *
connection_accept(struct connection_set *set, struct weft_endpoint *endpoint)
{
	static const struct reply_ops reply_ops = { open_reply, push_reply, end_reply };
	struct remote_connection *connection = create(set, endpoint);
	struct stream_format stream_format;
	uint8_t data_flow;

	if (!connection)
		return NULL;
	connection->accepted = connection->has_connected = true;
	connection->reply_path.ops = &reply_ops;

	struct weft_endpoint_info info = connection_info(connection);
	bool understood =
		stream_format_from_hello(info.peer_tag, info.channel, &stream_format, &data_flow);

	notices_init(&connection->notices, &stream_format, data_flow);
	/* A pipeline has one flow for its messages, and any other program may use both. */
	connection->outbound = (struct outbound){ .mode = SEND_COPY,
						  .keeps_priority = !(info.peer_tag & TAG_PIPELINE),
						  .priority = data_flow };
	open_inbound(connection, &stream_format, &connection->reply_path);
	connection->lost_data = !understood;
	if (!understood)
		fail(connection,
		     "this release of Weft does not know the sender's kind of messages");
	return connection;
}

struct remote_connection *
connection_open(struct connection_set *set, struct weft_endpoint *endpoint,
		const struct outbound *outbound)
{
	struct remote_connection *connection = create(set, endpoint);
	const struct stream_format *stream_format = &outbound->stream->origin.stream_format;

	if (!connection)
		return NULL;
	connection->outbound = *outbound;
	notices_init(&connection->notices, stream_format, outbound->priority);
	/* Replies are of the kind that was sent. */
	if (set->stage->next)
		open_inbound(connection,
			     &(struct stream_format){ .content = stream_format->content,
						      .unvouched = stream_format->unvouched,
						      .has_mode = stream_format->has_mode,
						      .mode = stream_format->mode,
						      .link_type = stream_format->link_type },
			     outbound->stream->origin.reply_path);
	return connection;
}

unsigned
connection_push(struct remote_connection *connection, const struct message *messages,
		unsigned count)
{
	struct error_text problem;
	int taken = 0;

	if (connection_has_failed(connection))
		return 0;
	if (!connection->outbound.full) {
		weft_endpoint_set_queue(
			connection->endpoint,
			MIN(MAX(QUEUES_BYTES / connection->set->count, QUEUE_MIN_BYTES),
			    QUEUE_MAX_BYTES));
		taken = outbound_send(&connection->outbound, connection->endpoint, connection,
				      messages, count, &problem);
	}
	if (taken < 0)
		fail(connection, problem.text);
	else if (connection->outbound.full)
		stream_park(connection->outbound.stream);
	return taken < 0 ? 0 : (unsigned)taken;
}

void
connection_answered(struct stage *stage, struct stream *stream)
{
	struct remote_connection *connection = stream->from_state;

	(void)stage;
	connection->inbound.stream = NULL;
	if (stream->failed)
		connection_abort(connection, stream->failure.text);
	connection_note_change(connection);
}

void
connection_woken(struct stage *stage, struct stream *stream)
{
	(void)stage;
	connection_note_change(stream->from_state);
}
