#include "transport/connect/failure.h"

#include <errno.h>

#include "link/link.h"
#include "transport/events.h"
#include "transport/rx/long_message.h"
#include "transport/steady.h"
#include "transport/tx/acknowledge.h"

#define PEER_RESET_PREFIX "the peer reset the connection: "

/*
 * A silent connection sends several times a second, and a host that limits its ICMP still answers
 * once a second. So a refusal or a denial that lasts is always this recent.
 */
#define RECENT_S 2

/* `ours` is for a cause found on this side, and `theirs` for one that the peer reports. */
static const struct {
	int error;
	const char *ours;
	const char *theirs;
} reasons[] = {
	[0] = { 0, NULL, "the peer gave a reason that this release does not know" },
	[WIRE_REASON_APPLICATION] = { -ECONNABORTED, "reset by the application",
				      "the peer reset the connection" },
	[WIRE_REASON_ABANDONED] = { -ECONNABORTED, "the endpoint was freed",
				    "the peer freed its endpoint without closing it" },
	[WIRE_REASON_SILENCE] = { -ETIMEDOUT, "timed out: the peer has stopped answering",
				  "the peer timed out waiting to hear from this side" },
	[WIRE_REASON_PROTOCOL] = { -EPROTO, "the peer broke the protocol",
				   "the peer says that this side broke the protocol" },
	[WIRE_REASON_MEMORY] = { -ENOMEM, "out of memory", "the peer is out of memory" },
	[WIRE_REASON_MESSAGE_LIMIT] = { -EMSGSIZE,
					"a queued message is longer than the peer's message limit",
					"the peer had a message longer than this side's limit" },
	[WIRE_REASON_NO_LISTENER] = { -ECONNREFUSED, "the listener has stopped",
				      "refused: nothing listens on the peer's port" },
	[WIRE_REASON_ENDPOINT_LIMIT] = { 0, NULL, "refused: the peer is at its endpoint limit" },
	[WIRE_REASON_VERSION] = { -ECONNREFUSED, "the peer speaks another protocol version",
				  "refused: the peer speaks another protocol version" },
	[WIRE_REASON_FEATURES] = { -ECONNREFUSED,
				   "the peer requires a feature that this side lacks",
				   "refused: the peer lacks a required feature" },
	[WIRE_REASON_PARAMETERS] = { -ECONNREFUSED, "the peer's parameters are out of range",
				     "refused: the peer finds a parameter out of range" },
	[WIRE_REASON_STALLED] = { -ETIMEDOUT,
				  "timed out: the peer stopped within a message, whose room others "
				  "need",
				  "the peer timed out waiting for the rest of a message" },
	[WIRE_REASON_NOT_ALLOWED] = { -EACCES, NULL,
				      "refused: the peer does not allow this address" },
	[WIRE_REASON_KEY_WRONG] = { -EACCES, NULL,
				    "refused: the peer has another key; compare the two key "
				    "files" },
	[WIRE_REASON_KEY_NEEDED] = { -EACCES, NULL,
				     "refused: the peer requires a key, and this link has no "
				     "key_file" },
	[WIRE_REASON_KEY_UNKNOWN] = { -EACCES,
				      "the peer requires a key, and this link has no key_file",
				      "refused: this link has a key, and the peer's has no "
				      "key_file" },
};

static void
fail(struct connection *connection, int error, const char *reason)
{
	struct transport *transport = connection->transport;

	if (transport->deferred.connection == connection)
		acknowledge_deferred(transport);
	if (connection->passive && connection->state == CONNECTION_CONNECT_ACK) {
		connection->abandoned = true;
	} else {
		transport_count(transport, COUNT_ENDPOINTS_FAILED);
		connection->events_owed = (connection->events_owed & ~OWED_END) | OWED_LAST;
	}
	connection->state = CONNECTION_FAILED;
	steady_forget(connection);
	connection->failure.error = (int16_t)error;
	connection->failure.reason = reason;
	control_clear(&connection->control);
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		struct send_flow *send = &connection->send[priority];

		send_queue_free_bytes(&send->queue, transport,
				      connection_is_lossless(connection) ? send->queue.unsent
									 : send->queue.received,
				      send->queue.accepted);
		flight_release(&send->flight, &transport->pool);
		send->wants_writable = false;
		/* What has arrived is delivered, however much is retained. */
		connection->receive[priority].credit.most_bytes = UINT32_MAX;
		long_message_stop_waiting(connection, &connection->receive[priority]);
	}
}

/* Replaces the reason with `prefix` and `text`. Without the memory, the general words stay. */
static void
explain(struct connection *connection, const char *prefix, const char *text, size_t length)
{
	if (length > WEFT_REASON_MAX) {
		length = WEFT_REASON_MAX;
		/* Cut between UTF-8 characters. */
		while (length && (text[length] & 0xc0) == 0x80)
			length--;
	}
	if (!length)
		return;

	char *reason = pool_allocate(&connection->transport->pool, strlen(prefix) + length + 1);

	if (!reason)
		return;

	char *at = stpcpy(reason, prefix);

	/* The reason ends up in logs and on terminals, so it must stay one line of text. */
	for (size_t i = 0; i < length; i++)
		*at++ = (char)((uint8_t)text[i] < ' ' || text[i] == 0x7f ? ' ' : text[i]);
	*at = '\0';
	connection->failure.reason = reason;
	connection->failure.owns_reason = true;
}

static uint16_t
now_s(const struct connection *connection)
{
	return (uint16_t)(connection->transport->now_ns / SECOND_NS);
}

static bool
is_recent(const struct connection *connection, uint16_t then_s)
{
	return (uint16_t)(now_s(connection) - then_s) <= RECENT_S;
}

bool
failure_is_denied(const struct connection *connection)
{
	return connection->state == CONNECTION_CONNECTED &&
	       connection->failure.denied_since_ns > connection->timers.heard_ns;
}

void
failure_on_report(struct connection *connection, uint8_t report)
{
	struct failure *failure = &connection->failure;
	uint64_t now_ns = connection->transport->now_ns;

	failure->report = report;
	if (!(report & (LINK_MARK_PORT_CLOSED | REPORT_FORGOTTEN)) ||
	    connection->state != CONNECTION_CONNECTED || !failure->connect_timeout_ms)
		return;
	if (!failure_is_denied(connection) || !is_recent(connection, failure->denied_s)) {
		failure->denied_since_ns = now_ns;
		control_ask(&connection->control);
	}
	failure->denied_s = now_s(connection);
	if (now_ns - failure->denied_since_ns >= failure->connect_timeout_ms * MS_NS)
		connection_reset(connection, WIRE_REASON_SILENCE, NULL);
}

void
failure_on_send_error(struct connection *connection, uint8_t error)
{
	connection->failure.send_error = error;
	connection->failure.send_error_s = now_s(connection);
}

/* Returns false if this host has not refused a packet lately. */
static bool
explain_send_error(struct connection *connection)
{
	const struct failure *failure = &connection->failure;

	if (!failure->send_error || !is_recent(connection, failure->send_error_s))
		return false;

	const char *text = strerror(failure->send_error);

	explain(connection, "timed out: this host refuses to send to the peer: ", text,
		strlen(text));
	return true;
}

static uint32_t
known_reason(uint32_t reason)
{
	return reason < RTE_DIM(reasons) ? reason : 0;
}

static int
refusal_error(uint32_t reason)
{
	return reasons[reason].error == -EACCES ? -EACCES : -ECONNREFUSED;
}

static void
explain_silence(struct connection *connection, bool was_connected)
{
	bool closed = connection->failure.report & LINK_MARK_PORT_CLOSED;

	if (!was_connected && connection->handshake->attempts.refused) {
		/* Some of the peer's addresses refused, and the others never answered. */
		uint32_t reason = known_reason(connection->handshake->attempts.refusal);

		connection->failure.error = (int16_t)refusal_error(reason);
		connection->failure.reason = reasons[reason].theirs;
	} else if (!closed && explain_send_error(connection)) {
		if (!was_connected)
			connection->failure.error = -EHOSTUNREACH;
	} else if (was_connected) {
		if (connection->failure.report == REPORT_FORGOTTEN)
			connection->failure.reason =
				"timed out: the peer has stopped answering, and seems "
				"to have restarted";
		else if (connection->failure.report)
			connection->failure.reason =
				closed ? "timed out: the peer has stopped answering, "
					 "and its port is closed"
				       : "timed out: the peer has stopped answering, "
					 "and is unreachable";
	} else if (connection->failure.report) {
		connection->failure.error = closed ? -ECONNREFUSED : -EHOSTUNREACH;
		connection->failure.reason = closed ? "refused: the peer's port is closed"
						    : "timed out: the peer is unreachable";
	} else {
		connection->failure.reason = "timed out: the peer did not answer the connect";
	}
}

__rte_noinline void
connection_reset(struct connection *connection, enum wire_reason reason, const char *text)
{
	enum connection_state state = connection->state;

	if (connection_has_ended(connection))
		return;
	fail(connection, reasons[reason].error, reasons[reason].ours);
	connection->failure.wire_reason = reason;
	if (text)
		explain(connection, "", text, strnlen(text, WEFT_REASON_MAX + 1));

	if (reason != WIRE_REASON_SILENCE) {
		if (state >= CONNECTION_CONNECT_ACK)
			closing_start_lingering(connection);
	} else {
		explain_silence(connection, state == CONNECTION_CONNECTED);
		if (state == CONNECTION_CONNECTED)
			control_owe_packet(&connection->control);
	}
}

void
connection_fail_by_peer(struct connection *connection, const struct wire_packet *packet)
{
	uint32_t reason = known_reason(packet->header.sequence);

	closing_stop_lingering(connection);
	if (connection_has_ended(connection))
		return;
	if (packet->header.type == WIRE_REFUSE || reason == WIRE_REASON_NO_LISTENER) {
		fail(connection, refusal_error(reason), reasons[reason].theirs);
		return;
	}
	fail(connection, -ECONNRESET, reasons[reason].theirs);
	connection->failure.wire_reason = reason;
	if (reason != WIRE_REASON_SILENCE || !explain_send_error(connection))
		explain(connection, PEER_RESET_PREFIX, (const char *)packet->body,
			packet->body_bytes);
}

const char *
connection_peer_reason(const struct connection *connection)
{
	if (connection->failure.error != -ECONNRESET ||
	    connection->failure.wire_reason != WIRE_REASON_APPLICATION)
		return NULL;
	return connection->failure.owns_reason
		       ? connection->failure.reason + strlen(PEER_RESET_PREFIX)
		       : "";
}

void
connection_fail_by_hangup(struct connection *connection)
{
	closing_stop_lingering(connection);
	if (!connection_has_ended(connection))
		fail(connection, -ECONNRESET,
		     "the peer has gone: its process ended or closed the link");
}

void
connection_forgotten(struct connection *connection)
{
	if (connection->session && !connection_has_ended(connection)) {
		failure_on_report(connection, REPORT_FORGOTTEN);
		return;
	}
	closing_stop_lingering(connection);
	if (!connection_has_ended(connection))
		fail(connection, -ECONNRESET,
		     "the peer no longer knows this connection: it has restarted or given up");
}

void
failure_destroy(struct connection *connection)
{
	if (connection->failure.owns_reason)
		pool_release(&connection->transport->pool, (void *)connection->failure.reason,
			     strlen(connection->failure.reason) + 1);
}
