#include "fabric/connection.h"

#include <stdlib.h>

#include "fabric/message.h"
#include "fabric/receive.h"
#include "fabric/send.h"
#include "fabric/vector.h"

#define PEER_CLOSED "the peer has closed its endpoint"

struct waiting_header {
	STAILQ_ENTRY(waiting_header) entry;
	struct header header;
	struct operation *send; /* whose header it is, or NULL for one that stands alone */
};

/*
 * The same from both sides, so that connects which cross become one. It also shows the listener
 * whom the caller meant. The version is in the top byte.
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
static struct connection *
adopt(struct peer *peer, struct weft_endpoint *handle)
{
	struct connection *connection = peer ? malloc(sizeof(*connection)) : NULL;

	if (!connection) {
		weft_endpoint_free(handle);
		return NULL;
	}
	*connection = (struct connection){
		.handle = handle,
		.peer = peer,
		.sends = TAILQ_HEAD_INITIALIZER(connection->sends),
		.streams = STAILQ_HEAD_INITIALIZER(connection->streams),
		.pulls = TAILQ_HEAD_INITIALIZER(connection->pulls),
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
	struct weft_endpoint_options options = endpoint_connection_options(endpoint);
	struct weft_endpoint *handle;

	options.channel = channel_between(&endpoint->address, &peer->address);
	options.local_port = ntohs(endpoint->address.port_be);
	options.connect_now = true;

	int error = weft_endpoint_create(endpoint->domain->worker, endpoint->domain->link,
					 address_text(&peer->address).text, &options, &handle);

	/* The last connection to it is still ending. */
	if (error == -EEXIST)
		return -FI_EAGAIN;
	if (error) {
		warn("%s\n", weft_last_error());
		return error;
	}
	endpoint->has_output = true;
	return adopt(peer, handle) ? 0 : -FI_ENOMEM;
}

static void
on_accepted(struct endpoint *endpoint, struct weft_endpoint *handle)
{
	struct weft_endpoint_info info = { sizeof(info) };
	struct address caller;

	weft_endpoint_info(handle, &info);

	int error = address_parse(info.peer, &caller);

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

	const struct vector *vector = endpoint->vector;
	const struct address *listed =
		vector ? vector_address(vector, vector_index(vector, &caller)) : NULL;
	struct peer *peer = peer_at_address(endpoint, listed ? listed : &caller);

	/* One that is known only by its port may be a new program. */
	if (peer && !peer->address.incarnation_le)
		peer_set_error(peer, 0, NULL);
	if (peer && peer->error) {
		weft_reset(handle, "an earlier connection has failed");
		weft_endpoint_free(handle);
		return;
	}
	adopt(peer, handle);
}

/* Returns 0 or Weft's refusal. Only an EAGER header is followed by the parts. */
static int
write_message(struct connection *connection, const struct header *header,
	      const struct iovec *payload, size_t payload_count, struct operation *to_notify)
{
	struct header swapped = header_swapped(*header);
	struct iovec parts[1 + PARTS_MAX] = { { &swapped, header_bytes(header) } };
	struct weft_message message = { parts, 1, WEFT_HIGH | (to_notify ? WEFT_NOTIFY : WEFT_COPY),
					to_notify };

	for (size_t i = 0; header->type == HEADER_EAGER && i < payload_count; i++)
		parts[message.part_count++] = payload[i];

	int accepted = weft_send_burst(connection->handle, &message, 1);

	return MIN(accepted, 0);
}

int
connection_send(struct connection *connection, const struct header *header,
		const struct iovec *payload, size_t payload_count, struct operation *to_notify)
{
	int error = STAILQ_EMPTY(&connection->waiting)
			    ? write_message(connection, header, payload, payload_count, to_notify)
			    : -EAGAIN;

	connection->has_sent = connection->peer->endpoint->has_output = true;
	/* After a failure, its cause comes with the next poll. */
	return error == -ENOTCONN ? -FI_EAGAIN : error;
}

int
connection_defer(struct connection *connection, const struct header *header, struct operation *send)
{
	struct waiting_header *waiting = malloc(sizeof(*waiting));

	if (!waiting)
		return -FI_ENOMEM;
	*waiting = (struct waiting_header){ .header = *header, .send = send };
	STAILQ_INSERT_TAIL(&connection->waiting, waiting, entry);
	return 0;
}

void
connection_break(struct connection *connection, const char *reason)
{
	connection->deaf = true;
	weft_reset(connection->handle, reason);
}

void
connection_on_refusal(struct connection *connection, int refusal)
{
	/* After these three, an event follows by itself: WRITABLE, FAILED or CLOSED. */
	if (refusal != -EAGAIN && refusal != -ENOTCONN && refusal != -EPIPE)
		connection_break(connection,
				 refusal == -ENOMEM ? "out of memory" : fi_strerror(-refusal));
}

void
connection_tell(struct connection *connection, struct header header)
{
	if (connection->deaf)
		return;

	int error = connection_send(connection, &header, NULL, 0, NULL);

	if (error == -FI_EAGAIN)
		error = connection_defer(connection, &header, NULL);
	if (error)
		connection_on_refusal(connection, error);
}

static void
drop_waiting(struct connection *connection)
{
	struct waiting_header *first = STAILQ_FIRST(&connection->waiting);

	STAILQ_REMOVE_HEAD(&connection->waiting, entry);
	free(first);
}

static void
send_waiting(struct connection *connection)
{
	for (const struct waiting_header *first; (first = STAILQ_FIRST(&connection->waiting));
	     drop_waiting(connection)) {
		struct operation *send = first->send;
		int error = send ? write_message(connection, &first->header, send->parts,
						 send->part_count, send_to_notify(send))
				 : write_message(connection, &first->header, NULL, 0, NULL);

		if (error) {
			connection_on_refusal(connection, error);
			return;
		}
		if (send)
			send_on_copied(send);
	}
	if (connection->peer->endpoint->closing)
		weft_close(connection->handle);
}

void
connection_pause(struct connection *connection)
{
	struct endpoint *endpoint = connection->peer->endpoint;

	if (!endpoint->has_paused)
		warn("unmatched messages have reached FI_WEFT_UNEXPECTED_LIMIT, so their senders "
		     "wait; raise it if the program hangs\n");
	endpoint->has_paused = connection->paused = true;
	weft_pause(connection->handle, WEFT_HIGH);
}

void
connections_resume(struct endpoint *endpoint)
{
	struct connection *connection;

	LIST_FOREACH(connection, &endpoint->connections, entry)
		if (connection->paused &&
		    (endpoint->closing || !peer_must_wait(connection->peer))) {
			connection->paused = false;
			weft_resume(connection->handle, WEFT_HIGH);
		}
}

static void
on_header(struct connection *connection, const char *bytes, size_t length)
{
	struct header header = { 0 };

	if (length)
		memcpy(&header, bytes, MIN(length, sizeof(header)));
	header = header_swapped(header);

	bool well_formed = length >= header_bytes(&header);

	if (well_formed && header.type == HEADER_EAGER) {
		header.length = length - HEADER_EAGER_BYTES;
		receive_on_message(connection, &header, bytes + HEADER_EAGER_BYTES);
	} else if (well_formed && header.type == HEADER_ANNOUNCE) {
		receive_on_message(connection, &header, NULL);
	} else if (!well_formed || !send_on_answer(connection, &header)) {
		connection_break(connection, "the peer broke the provider's protocol");
	}
}

static struct connection *
open_connection_to(const struct peer *peer)
{
	struct connection *connection = NULL;

	if (peer->open_connections)
		LIST_FOREACH(connection, &peer->endpoint->connections, entry)
			if (connection->peer == peer && !connection->deaf)
				break;
	return connection;
}

/* Nothing more will come, and Weft holds no receive buffer. */
static void
fail_operations(struct connection *connection, int error, const char *reason)
{
	struct peer *peer = connection->peer;

	connection->deaf = true;
	while (!STAILQ_EMPTY(&connection->waiting))
		drop_waiting(connection);
	peer->open_connections--;
	if (!peer->error)
		peer_set_error(peer, error, reason);
	if (peer->connection == connection)
		peer->connection = open_connection_to(peer);
	send_fail_unanswered(connection);
	receive_on_loss(connection);
	connection->has_failed = true;
}

static void
destroy(struct connection *connection, int error, const char *reason)
{
	struct endpoint *endpoint = connection->peer->endpoint;

	weft_endpoint_free(connection->handle);
	if (!connection->has_failed)
		fail_operations(connection, error, reason);
	/* Only an endpoint that is closing leaves any. */
	operations_free(&connection->sends);
	LIST_REMOVE(connection, entry);
	free(connection);
	bell_ring(&endpoint->connection_ended);
}

static void
on_data(struct connection *connection, const struct weft_event *event)
{
	if (event->priority == WEFT_LOW)
		message_on_chunk(connection, event);
	else if (event->type == WEFT_EVENT_MESSAGE && !connection->peer->endpoint->closing)
		on_header(connection, event->data, event->length);
}

void
connection_on_event(const struct weft_event *event)
{
	struct connection *connection = event->context;

	switch (event->type) {
	case WEFT_EVENT_MESSAGE:
	case WEFT_EVENT_INCOMING:
	case WEFT_EVENT_PIECE:
		if (!connection->deaf)
			on_data(connection, event);
		break;
	case WEFT_EVENT_SENT:
		send_on_sent(event);
		break;
	case WEFT_EVENT_WRITABLE:
		send_waiting(connection);
		send_stream(connection);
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
		if (!connection->has_failed && !connection->peer->endpoint->closing)
			warn("%s: %s\n", address_text(&connection->peer->address).text,
			     (const char *)event->data);
		if (!connection->has_failed)
			receive_on_failure(connection->peer, -event->status, event->data);
		destroy(connection, -event->status, event->data);
		break;
	default:
		break;
	}
}

void
connections_close(struct endpoint *endpoint)
{
	connections_resume(endpoint);
	for (struct connection *connection = LIST_FIRST(&endpoint->connections), *next; connection;
	     connection = next) {
		struct weft_endpoint_info info = { sizeof(info) };

		next = LIST_NEXT(connection, entry);
		weft_endpoint_info(connection->handle, &info);
		/* A peer that was only to be received from is not worth waiting for. */
		if (connection->has_sent || info.state != WEFT_STATE_CONNECTING)
			send_waiting(connection);
		else
			destroy(connection, FI_ESHUTDOWN, PEER_CLOSED);
	}
}

void
connections_abandon(struct endpoint *endpoint)
{
	for (struct connection *connection = LIST_FIRST(&endpoint->connections), *next; connection;
	     connection = next) {
		next = LIST_NEXT(connection, entry);
		warn("%s had not taken every message when the endpoint closed\n",
		     address_text(&connection->peer->address).text);
		destroy(connection, FI_ESHUTDOWN, PEER_CLOSED);
	}
}
