#include "pipeline/remote/connection.h"
#include "pipeline/plan/plan.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "pipeline/wait_queue.h"

/* The longest wait for a peer to finish what this side does not depend on. */
#define LINGER_MAX_NS SECOND_NS

#define REASON_CUT "the receiver was stopped before the sender had finished"
#define REASON_STOPPED "stopped by a signal"

static bool
has_failed(const struct remote_connection *connection)
{
	return connection->failure.text[0] != '\0';
}

static void
schedule(struct remote_connection *connection)
{
	if (connection->is_waiting)
		return;
	connection->is_waiting = true;
	LIST_INSERT_HEAD(&connection->set->waiting, connection, waiting_entry);
}

/* The streams hear of it after the endpoint's last event, when no buffer of theirs is in use. */
static void
reset(struct remote_connection *connection, const char *reason)
{
	if (has_failed(connection))
		return;
	error_text_set(&connection->failure, "%s", reason);
	weft_reset(connection->endpoint, reason);
	schedule(connection);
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
	if (!has_failed(connection))
		reset(connection, stage_error(connection->set->stage, "%s: %s",
					      name_of_peer(connection), cause));
}

static struct weft_endpoint_info
info_of(const struct remote_connection *connection)
{
	struct weft_endpoint_info info = { .size = sizeof(info) };

	weft_endpoint_info(connection->endpoint, &info);
	return info;
}

static void
on_failed(struct remote_connection *connection, const char *reason)
{
	/* A sender that has every reply, and its confirmation, needs nothing more of the peer. */
	bool inbound_harmed =
		connection->inbound.stream && (connection->accepted || !connection->peer_ended);
	bool outbound_harmed = connection->outbound.stream && !connection->peer_confirmed;

	connection->gone = true;
	if (outbound_harmed && connection->set->on_connected && !has_failed(connection)) {
		connection->outbound.stream->may_be_retried = true;
		reset(connection, reason);
	} else if (connection->is_dismissed) {
		reset(connection, REASON_CUT);
	} else if (inbound_harmed || outbound_harmed) {
		fail(connection, reason);
	}
}

static void
on_connected(struct remote_connection *connection)
{
	struct stream *stream = connection->outbound.stream;

	if (!stream || !stream->origin.stream_format.wants_receipts)
		return;
	if (!(info_of(connection).peer_tag & TAG_PIPELINE))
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
	schedule(connection);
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
		schedule(connection);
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
	schedule(connection);
	return 1;
}

void
connection_set_init(struct connection_set *set, struct stage *stage, uint64_t timeout_ns)
{
	set->stage = stage;
	set->timeout_ns = timeout_ns;
	TAILQ_INIT(&set->lingering);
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
	LIST_INSERT_HEAD(&set->all, connection, all_entry);
	stage_ref(stage);

	struct weft_endpoint_info info = info_of(connection);

	memcpy(connection->peer, info.peer, sizeof(connection->peer));
	return connection;
}

static void
open_inbound(struct remote_connection *connection, const struct stream_format *stream_format)
{
	struct origin origin = { .stream_format = *stream_format,
				 .connection = connection->accepted ? connection : NULL };

	memcpy(origin.sender, connection->peer, sizeof(origin.sender));
	connection->envelope_bytes = stream_format_envelope_bytes(stream_format);
	connection->inbound.stream = stream_open(connection->set->stage, &origin, connection);
	if (!connection->inbound.stream)
		reset(connection, "out of memory");
}

struct remote_connection *
connection_accept(struct connection_set *set, struct weft_endpoint *endpoint)
{
	struct remote_connection *connection = create(set, endpoint);
	struct stream_format stream_format;
	uint8_t data_flow;

	if (!connection)
		return NULL;
	connection->accepted = true;

	struct weft_endpoint_info info = info_of(connection);
	bool understood =
		stream_format_from_hello(info.peer_tag, info.channel, &stream_format, &data_flow);

	notices_init(&connection->notices, &stream_format, data_flow);
	open_inbound(connection, &stream_format);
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
						      .link_type = stream_format->link_type });
	return connection;
}

unsigned
connection_push(struct remote_connection *connection, const struct message *messages,
		unsigned count)
{
	struct error_text problem;

	if (has_failed(connection))
		return 0;

	int taken = outbound_send(&connection->outbound, connection->endpoint, connection, messages,
				  count, &problem);

	if (taken < 0)
		fail(connection, problem.text);
	else if (connection->outbound.full)
		stream_park(connection->outbound.stream);
	return taken < 0 ? 0 : (unsigned)taken;
}

static void
close_ours(struct remote_connection *connection)
{
	if (!connection->closed_ours)
		weft_close(connection->endpoint);
	connection->closed_ours = true;
}

void
connection_abort(struct remote_connection *connection, const char *reason)
{
	reset(connection, reason);
}

void
connection_note_change(struct remote_connection *connection)
{
	schedule(connection);
}

void
connection_answered(struct stage *stage, struct stream *stream)
{
	struct remote_connection *connection = stream->from_state;

	(void)stage;
	connection->inbound.stream = NULL;
	if (stream->failed)
		reset(connection, stream->failure.text);
	schedule(connection);
}

void
connection_woken(struct stage *stage, struct stream *stream)
{
	(void)stage;
	schedule(stream->from_state);
}

/* Starts a short wait on its first call. Returns whether that wait is over. */
static bool
wait_for_peer_is_over(struct remote_connection *connection)
{
	uint64_t now_ns = stage_now_ns(connection->set->stage);

	if (!connection->deadline_ns)
		connection->deadline_ns =
			now_ns + MIN(connection->set->timeout_ns / 4, LINGER_MAX_NS);
	return stage_time_has_come(connection->set->stage, connection->deadline_ns);
}

static bool
peer_has_consumed_all(const struct remote_connection *connection)
{
	struct weft_endpoint_info info = info_of(connection);

	/* With nothing sent there is no proof yet that the peer's application knows of us. */
	return info.accepted[WEFT_LOW] + info.accepted[WEFT_HIGH] > 0 &&
	       memcmp(info.accepted, info.consumed, sizeof(info.accepted)) == 0;
}

static void
advance_inbound(struct remote_connection *connection)
{
	struct stream *stream = connection->inbound.stream;

	if (inbound_is_behind(&connection->inbound))
		return;
	if (has_failed(connection)) {
		if (stream && connection->gone)
			stream_end(stream, connection->failure.text);
	} else if (connection->is_dismissed) {
		return;
	} else if (connection->peer_ended && stream) {
		stream_end(stream, NULL);
	} else if (connection->peer_ended && !connection->confirmed) {
		connection->confirmed = true;
		weft_confirm(connection->endpoint);
		if (connection->accepted)
			close_ours(connection);
	}
}

/* Returns whether the connection must be polled again without an event. */
static bool
advance_outbound(struct remote_connection *connection)
{
	struct stream *stream = connection->outbound.stream;

	if (!stream)
		return false;
	/* A reply's drops are the sender's own. */
	if (!has_failed(connection) && !connection->accepted &&
	    !notices_send_drops(&connection->notices, connection->endpoint, stream))
		return true;
	if (stream->ended && !stream->failed)
		close_ours(connection);
	if (stream->failed && !has_failed(connection)) {
		/* What came before the failure is still wanted, as a partial file for one. */
		if (!peer_has_consumed_all(connection) && !wait_for_peer_is_over(connection))
			return true;
		reset(connection, stream->failure.text);
	}

	/* The replies to what this side sent are downstream of it too. */
	bool delivered =
		connection->peer_confirmed && (connection->accepted || !connection->inbound.stream);

	if (has_failed(connection) ? connection->gone : delivered) {
		if (stream->origin.stream_format.wants_receipts)
			stream_consumed(stream); /* the last receipt */
		stream_answer(stream, has_failed(connection) ? connection->failure.text : NULL);
		connection->outbound.stream = NULL;
	}
	return false;
}

static void
report_drops(struct remote_connection *connection,
	     void (*report)(struct drop_report *, struct stage *, struct drops, const char *))
{
	struct drops drops = connection->notices.drops;
	char where[sizeof("before the sender ") + WEFT_ADDRESS_TEXT_BYTES];

	if (!connection->accepted || drops.lost + drops.allowed == 0)
		return;
	if (connection->set->allows_drops)
		drops = (struct drops){ .allowed = drops.lost + drops.allowed };
	snprintf(where, sizeof(where), "before the sender %s", connection->peer);
	report(&connection->notices.report, connection->set->stage, drops, where);
}

/* Returns whether the connection must be polled again without an event. */
static bool
advance_notices(struct remote_connection *connection)
{
	struct stream *stream = connection->inbound.stream;

	if (!connection->accepted || !stream || has_failed(connection))
		return false;
	report_drops(connection, drop_report_update);
	return !connection->closed_ours &&
	       !notices_send_receipt(&connection->notices, connection->endpoint, stream);
}

/*
 * Resets once the sender has its last receipt, or has waited a moment for it. Returns whether it
 * must be looked at again.
 */
static bool
advance_dismissal(struct remote_connection *connection)
{
	const struct stream *stream = connection->inbound.stream;

	if (!connection->is_dismissed || !stream || has_failed(connection))
		return false;
	if ((connection->notices.receipt == stream->taken &&
	     (stream->taken == 0 || peer_has_consumed_all(connection))) ||
	    wait_for_peer_is_over(connection))
		reset(connection, REASON_CUT);
	return true;
}

static void
destroy(struct remote_connection *connection)
{
	struct connection_set *set = connection->set;

	set->unread_messages += connection->inbound.unread_messages;
	set->direct_messages += connection->outbound.direct_messages;
	set->upstream_drops += connection->notices.drops.lost + connection->notices.drops.allowed;
	report_drops(connection, drop_report_end);
	LIST_REMOVE(connection, all_entry);
	if (connection->is_waiting)
		LIST_REMOVE(connection, waiting_entry);
	if (connection->is_lingering)
		TAILQ_REMOVE(&set->lingering, connection, lingering_entry);
	weft_endpoint_free(connection->endpoint);
	inbound_free(&connection->inbound);
	stage_unref(set->stage);
	free(connection);
}

/* The work is done, but the peer is given a moment to close in good order. */
static void
linger(struct remote_connection *connection)
{
	if (connection->is_lingering)
		return;
	connection->is_lingering = true;
	connection->deadline_ns = 0;
	wait_for_peer_is_over(connection);
	TAILQ_INSERT_TAIL(&connection->set->lingering, connection, lingering_entry);
}

static bool
advance(struct remote_connection *connection)
{
	struct inbound *inbound = &connection->inbound;
	bool busy = inbound_drain(inbound, connection->endpoint);

	advance_inbound(connection);

	bool again = advance_outbound(connection) ||
		     (inbound_is_behind(inbound) && !(inbound->stream && inbound->stream->parked));

	if (connection->notices.in_use)
		again |= advance_notices(connection);
	again |= advance_dismissal(connection);
	if (!inbound->stream && !connection->outbound.stream) {
		if (connection->gone) {
			destroy(connection);
			return true;
		}
		linger(connection);
	}
	if (!again) {
		connection->is_waiting = false;
		LIST_REMOVE(connection, waiting_entry);
	}
	return busy;
}

bool
connection_set_poll(struct connection_set *set)
{
	bool busy = false;

	for (struct remote_connection *connection = LIST_FIRST(&set->waiting), *next; connection;
	     connection = next) {
		next = LIST_NEXT(connection, waiting_entry);
		busy |= advance(connection);
	}
	for (struct remote_connection *connection = TAILQ_FIRST(&set->lingering), *next;
	     connection && wait_for_peer_is_over(connection); connection = next) {
		next = TAILQ_NEXT(connection, lingering_entry);
		destroy(connection);
		busy = true;
	}
	return busy;
}

void
connection_set_dismiss(struct connection_set *set)
{
	struct remote_connection *connection;

	LIST_FOREACH(connection, &set->all, all_entry) {
		const struct stream *stream = connection->inbound.stream;

		if (stream && stream->origin.stream_format.wants_receipts &&
		    !connection->peer_ended) {
			connection->is_dismissed = true;
			schedule(connection);
		}
	}
}

void
connection_set_cut(struct connection_set *set)
{
	struct remote_connection *connection;

	LIST_FOREACH(connection, &set->all, all_entry)
		if (connection->is_dismissed) {
			reset(connection, REASON_CUT);
		} else if (!connection->peer_ended && !has_failed(connection)) {
			stage_error(set->stage, "%s: %s", connection->peer, REASON_CUT);
			reset(connection, REASON_CUT);
		}
}

void
connection_set_close(struct connection_set *set)
{
	for (struct remote_connection *connection = LIST_FIRST(&set->all), *next; connection;
	     connection = next) {
		next = LIST_NEXT(connection, all_entry);
		weft_reset(connection->endpoint, REASON_STOPPED);
		destroy(connection);
	}
}
