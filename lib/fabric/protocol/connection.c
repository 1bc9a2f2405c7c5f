#include "fabric/protocol/connection.h"

#include <stdio.h>
#include <stdlib.h>

#include "fabric/objects/address_vector.h"
#include "fabric/protocol/high_flow.h"
#include "fabric/protocol/low_flow.h"
#include "fabric/protocol/receive.h"
#include "fabric/protocol/send.h"
#include "fabric/protocol/target.h"

#define WARNING_SECONDS 10
#define PEER_CLOSED "the peer has closed its endpoint"

/*
 * A connection's channel is the same from both sides, so that connects which cross become one. It
 * also shows the listener which endpoint the caller meant. The version is in the top byte.
 */
static uint32_t
channel_between(const struct address *caller, const struct address *called)
{
	uint64_t mixed = called->incarnation_le
				 ? le64toh(caller->incarnation_le ^ called->incarnation_le)
				 : 0;

	return (uint32_t)WIRE_VERSION << 24 | (mixed & 0xffffff);
}

/* Takes the handle, which it frees if it fails. */
static struct peer_connection *
adopt(struct peer *peer, struct weft_endpoint *handle)
{
	struct peer_connection *connection = peer ? malloc(sizeof(*connection)) : NULL;

	if (!connection) {
		weft_endpoint_free(handle);
		return NULL;
	}
	*connection = (struct peer_connection){
		.handle = handle,
		.peer = peer,
		.sends = TAILQ_HEAD_INITIALIZER(connection->sends),
		.served_reads = TAILQ_HEAD_INITIALIZER(connection->served_reads),
		.outgoing = STAILQ_HEAD_INITIALIZER(connection->outgoing),
		.incoming = STAILQ_HEAD_INITIALIZER(connection->incoming),
		.waiting = STAILQ_HEAD_INITIALIZER(connection->waiting),
	};
	weft_endpoint_set_context(handle, connection);
	LIST_INSERT_HEAD(&peer->endpoint->connections, connection, entry);
	peer->open_connections++;
	if (!peer->connection)
		peer->connection = connection;
	return connection;
}

int
connection_ensure(struct peer *peer)
{
	if (peer->connection || peer->error)
		return -peer->error;

	struct endpoint *endpoint = peer->endpoint;
	enum domain_link link =
		address_is_local(&endpoint->address, &peer->address) ? LINK_SHM : LINK_NETWORK;
	struct weft_endpoint_options options = endpoint_connection_options(endpoint, link);
	struct address_text text = address_text(&peer->address);
	struct weft_endpoint *handle;

	options.channel = channel_between(&endpoint->address, &peer->address);
	options.local_port = ntohs(endpoint->address.port_be);
	options.connect_now = true;
	if (link == LINK_SHM)
		snprintf(text.text, sizeof(text.text), "127.0.0.1:%u",
			 ntohs(peer->address.port_be));

	int error = weft_endpoint_create(endpoint->domain->worker, endpoint->domain->links[link],
					 text.text, &options, &handle);

	/* The last connection to the peer is still ending. */
	if (error == -EEXIST)
		return -FI_EAGAIN;
	if (error) {
		warn("%s; %s\n", weft_last_error(),
		     link_choice_hint(&endpoint->domain->place).text);
		return error;
	}
	endpoint->domain->has_output = true;
	return adopt(peer, handle) ? 0 : -FI_ENOMEM;
}

/* Whether the connect or a message awaits the peer, which has taken nothing since the last look. */
static bool
is_kept_waiting(struct peer_connection *connection)
{
	struct weft_endpoint_info info = { sizeof(info) };

	weft_endpoint_info(connection->handle, &info);

	uint64_t received = info.received[WEFT_LOW] + info.received[WEFT_HIGH];
	bool has_advanced = received != connection->received_seen;

	connection->received_seen = received;
	return info.state == WEFT_STATE_CONNECTING ||
	       (!has_advanced && received < info.accepted[WEFT_LOW] + info.accepted[WEFT_HIGH]);
}

void
connections_warn_of_silence(struct endpoint *endpoint)
{
	struct peer_connection *connection;

	LIST_FOREACH(connection, &endpoint->connections, entry) {
		if (!is_kept_waiting(connection))
			connection->silent_seconds = 0;
		else if (connection->silent_seconds++ == WARNING_SECONDS)
			warn("%s does not answer: it is stopped, its host is down, or a firewall "
			     "drops UDP. It has until FI_WEFT_TIMEOUT; %s\n",
			     address_text(&connection->peer->address).text,
			     link_choice_hint(&endpoint->domain->place).text);
	}
}

static void
on_accepted(const struct listener *listener, struct weft_endpoint *handle)
{
	struct endpoint *endpoint = listener->endpoint;
	struct weft_endpoint_info info = { sizeof(info) };
	struct address caller;

	weft_endpoint_info(handle, &info);

	int error = address_parse(info.peer, &caller);

	if (listener == &endpoint->listeners[LINK_SHM]) {
		caller.host = endpoint->address.host;
		memcpy(caller.locality, endpoint->address.locality, sizeof(caller.locality));
	}
	caller.incarnation_le = htole64(info.peer_tag);
	if (error || !info.peer_tag ||
	    (info.channel != channel_between(&caller, &endpoint->address) &&
	     info.channel != channel_between(&caller, &(struct address){ 0 }))) {
		weft_reset(
			handle,
			"this is not the libfabric endpoint that was meant, or of another version");
		weft_endpoint_free(handle);
		return;
	}

	const struct address_vector *vector = endpoint->vector;
	const struct address *listed =
		vector ? address_vector_address(vector, address_vector_index(vector, &caller))
		       : NULL;
	struct peer *peer = peer_at_address(endpoint, listed ? listed : &caller);

	/* A peer that is known only by its port may be a new program. */
	if (peer && !peer->address.incarnation_le)
		peer_set_error(peer, 0, NULL);
	if (peer && peer->error) {
		weft_reset(handle, "an earlier connection has failed");
		weft_endpoint_free(handle);
		return;
	}
	adopt(peer, handle);
}

void
connection_break(struct peer_connection *connection, const char *reason)
{
	connection->has_ended = true;
	weft_reset(connection->handle, reason);
}

void
connection_on_refusal(struct peer_connection *connection, int refusal)
{
	/* After these three, an event follows by itself: WRITABLE, FAILED or CLOSED. */
	if (refusal != -EAGAIN && refusal != -ENOTCONN && refusal != -EPIPE)
		connection_break(connection,
				 refusal == -ENOMEM ? "out of memory" : fi_strerror(-refusal));
}

void
connection_tell_fullness(struct peer_connection *connection)
{
	bool is_full = peer_is_full(connection->peer);

	if (is_full == connection->told_full || !connection->is_extended ||
	    connection->peer->endpoint->closing)
		return;
	connection->told_full = is_full;
	high_flow_send_header(connection, (struct header){ HEADER_FULL, .data = is_full });
}

/* Handles the header that `bytes` starts with. Returns the bytes it took, or 0 if it is wrong. */
static size_t
on_header(struct peer_connection *connection, const char *bytes, size_t length)
{
	struct header header = { 0 };

	if (length)
		memcpy(&header, bytes, MIN(length, sizeof(header)));
	header = header_swapped(header);

	size_t payload_at = header_bytes(&header);

	if (length < payload_at)
		return 0;
	if (header.type == HEADER_EAGER)
		header.length = length - payload_at;

	const char *payload = bytes + payload_at;
	uint64_t payload_bytes = header_payload_bytes(&header);

	if (payload_bytes > length - payload_at)
		return 0;
	connection->is_extended = header.flags & HEADER_EXTENDED;
	switch (header.type) {
	case HEADER_EAGER:
	case HEADER_BATCHED:
		header.type = HEADER_EAGER;
		receive_on_message(connection, &header, payload);
		break;
	case HEADER_ANNOUNCE:
		receive_on_message(connection, &header, NULL);
		break;
	case HEADER_READY:
	case HEADER_DONE:
		if (!send_on_answer(connection, &header, payload))
			return 0;
		break;
	case HEADER_FULL:
		connection->peer_is_full = header.data;
		break;
	case HEADER_WRITE:
	case HEADER_READ:
	case HEADER_ATOMIC:
		target_on_request(connection, &header, payload);
		break;
	default:
		return 0;
	}
	return payload_at + payload_bytes;
}

static void
on_headers(struct peer_connection *connection, const char *bytes, size_t length)
{
	do {
		size_t taken = on_header(connection, bytes, length);

		if (!taken) {
			connection_break(connection, "the peer broke the provider's protocol");
			return;
		}
		bytes += taken;
		length -= taken;
	} while (length && !connection->has_ended);
}

static struct peer_connection *
open_connection_to(const struct peer *peer)
{
	struct peer_connection *connection = NULL;

	if (peer->open_connections)
		LIST_FOREACH(connection, &peer->endpoint->connections, entry)
			if (connection->peer == peer && !connection->has_ended)
				break;
	return connection;
}

/* Nothing more will come, and Weft holds no receive buffer. */
static void
fail_operations(struct peer_connection *connection, int error, const char *reason)
{
	struct peer *peer = connection->peer;

	connection->has_ended = true;
	high_flow_discard(connection);
	peer->open_connections--;
	if (!peer->error)
		peer_set_error(peer, error, reason);
	if (peer->connection == connection)
		peer->connection = open_connection_to(peer);
	low_flow_fail(connection);
	send_fail_unanswered(connection);
	receive_on_loss(connection);
	connection->has_failed = true;
}

static void
destroy(struct peer_connection *connection, int error, const char *reason)
{
	struct endpoint *endpoint = connection->peer->endpoint;

	weft_endpoint_free(connection->handle);
	if (!connection->has_failed)
		fail_operations(connection, error, reason);
	send_discard_all(connection);
	LIST_REMOVE(connection, entry);
	free(connection);
	wakeup_signal(&endpoint->connection_ended);
}

static void
on_data(struct peer_connection *connection, const struct weft_event *event)
{
	if (event->priority == WEFT_LOW)
		low_flow_on_chunk(connection, event);
	else if (event->type == WEFT_EVENT_MESSAGE && !connection->peer->endpoint->closing)
		on_headers(connection, event->data, event->length);
}

static void
on_failed(struct peer_connection *connection, int error, const char *cause)
{
	const struct endpoint *endpoint = connection->peer->endpoint;
	struct weft_endpoint_info info = { sizeof(info) };
	struct error_text reason;

	weft_endpoint_info(connection->handle, &info);
	error_text_set(&reason, "%s", cause);
	if (!info.peer_tag)
		error_text_append(&reason, "; %s", link_choice_hint(&endpoint->domain->place).text);
	if (!connection->has_failed && !endpoint->closing)
		warn("%s: %s\n", address_text(&connection->peer->address).text, reason.text);
	if (!connection->has_failed)
		receive_on_failure(connection->peer, error, reason.text);
	destroy(connection, error, reason.text);
}

void
connection_on_event(const struct weft_event *event)
{
	struct peer_connection *connection = event->context;

	switch (event->type) {
	case WEFT_EVENT_MESSAGE:
	case WEFT_EVENT_INCOMING:
	case WEFT_EVENT_PIECE:
		if (!connection->has_ended)
			on_data(connection, event);
		send_issue_held(connection);
		break;
	case WEFT_EVENT_SENT:
		connection = ((struct operation *)event->context)->connection;
		send_on_sent(event);
		send_issue_held(connection);
		break;
	case WEFT_EVENT_WRITABLE:
		high_flow_flush(connection);
		low_flow_flush(connection);
		break;
	case WEFT_EVENT_ACCEPTED:
		on_accepted(event->context, event->endpoint);
		break;
	case WEFT_EVENT_END:
		fail_operations(connection, FI_ESHUTDOWN, PEER_CLOSED);
		weft_confirm(connection->handle);
		weft_close(connection->handle);
		break;
	case WEFT_EVENT_CLOSED:
		destroy(connection, FI_ESHUTDOWN, PEER_CLOSED);
		break;
	case WEFT_EVENT_FAILED:
		on_failed(connection, -event->status, event->data);
		break;
	default:
		break;
	}
}

void
connections_close(struct endpoint *endpoint)
{
	for (struct peer_connection *connection = LIST_FIRST(&endpoint->connections), *next;
	     connection; connection = next) {
		struct weft_endpoint_info info = { sizeof(info) };

		next = LIST_NEXT(connection, entry);
		weft_endpoint_info(connection->handle, &info);
		/* A peer that was only to be received from is not worth waiting for. */
		if (connection->has_sent || info.state != WEFT_STATE_CONNECTING)
			high_flow_flush(connection);
		else
			destroy(connection, FI_ESHUTDOWN, PEER_CLOSED);
	}
}

void
connections_abandon(struct endpoint *endpoint)
{
	for (struct peer_connection *connection = LIST_FIRST(&endpoint->connections), *next;
	     connection; connection = next) {
		next = LIST_NEXT(connection, entry);
		warn("%s had not taken every message when the endpoint closed\n",
		     address_text(&connection->peer->address).text);
		destroy(connection, FI_ESHUTDOWN, PEER_CLOSED);
	}
}
