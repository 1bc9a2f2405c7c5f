/* Takes a stage's connections to their end: closing, confirming, resetting and lingering. */
#include "pipeline/remote/connection.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "pipeline/plan/plan.h"
#include "pipeline/remote/health.h"

/* The longest wait for a peer to finish what this side does not depend on. */
#define LINGER_MAX_NS SECOND_NS

#define REASON_STOPPED "stopped by a signal"

void
connection_set_init(struct connection_set *set, struct stage *stage, uint64_t timeout_ns)
{
	set->stage = stage;
	set->timeout_ns = timeout_ns;
	TAILQ_INIT(&set->lingering);
}

static void
close_ours(struct remote_connection *connection)
{
	if (!connection->closed_ours)
		weft_close(connection->endpoint);
	connection->closed_ours = true;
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
	struct weft_endpoint_info info = connection_info(connection);

	/* With nothing sent there is no proof yet that the peer's application knows of us. */
	return (connection->accepted || info.accepted[WEFT_LOW] + info.accepted[WEFT_HIGH] > 0) &&
	       memcmp(info.accepted, info.consumed, sizeof(info.accepted)) == 0;
}

static void
advance_inbound(struct remote_connection *connection)
{
	struct stream *stream = connection->inbound.stream;

	if (inbound_is_behind(&connection->inbound))
		return;
	if (connection_has_failed(connection)) {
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
	if (!connection_has_failed(connection) && !connection->accepted &&
	    !notices_send_drops(&connection->notices, connection->endpoint, stream))
		return true;
	if (stream->ended && !stream->failed)
		close_ours(connection);
	if (stream->failed && !connection_has_failed(connection)) {
		/* What came before the failure is still wanted, as a partial file for one. */
		if (!peer_has_consumed_all(connection) && !wait_for_peer_is_over(connection))
			return true;
		connection_abort(connection, stream->failure.text);
	}

	/* The replies to what this side sent are downstream of it too. */
	bool delivered =
		connection->peer_confirmed && (connection->accepted || !connection->inbound.stream);

	if (connection_has_failed(connection) ? connection->gone : delivered) {
		if (stream->origin.stream_format.wants_receipts)
			stream_consumed(stream); /* the last receipt */
		stream_answer(stream,
			      connection_has_failed(connection) ? connection->failure.text : NULL);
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

	if (!connection->accepted || !stream || connection_has_failed(connection))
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

	if (!connection->is_dismissed || !stream || connection_has_failed(connection))
		return false;
	if ((connection->notices.receipt == stream->taken && peer_has_consumed_all(connection)) ||
	    (stage_time_has_come(connection->set->stage, connection->set->played_ns) &&
	     wait_for_peer_is_over(connection)))
		connection_abort(connection, REASON_CUT);
	return true;
}

static void
destroy(struct remote_connection *connection)
{
	struct connection_set *set = connection->set;

	set->count--;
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

	health_review(set);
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
connection_set_hurry(struct connection_set *set)
{
	struct remote_connection *connection;

	set->is_hurried = true;
	LIST_FOREACH(connection, &set->all, all_entry)
		weft_endpoint_limit_timeout(connection->endpoint, STOP_WAIT_NS);
}

void
connection_set_dismiss(struct connection_set *set)
{
	struct remote_connection *connection;

	set->played_ns =
		stage_now_ns(set->stage) + plan_longest_delay_ns(set->stage->plan->pipeline->plan);
	LIST_FOREACH(connection, &set->all, all_entry) {
		const struct stream *stream = connection->inbound.stream;

		if (stream && stream->origin.stream_format.wants_receipts &&
		    !connection->peer_ended) {
			connection->is_dismissed = true;
			connection_note_change(connection);
		}
	}
}

void
connection_set_cut(struct connection_set *set)
{
	struct remote_connection *connection;

	LIST_FOREACH(connection, &set->all, all_entry)
		if (connection->is_dismissed) {
			connection_abort(connection, REASON_CUT);
		} else if (!connection->peer_ended && !connection_has_failed(connection)) {
			stage_error(set->stage, "%s: %s", connection->peer, REASON_CUT);
			connection_abort(connection, REASON_CUT);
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
