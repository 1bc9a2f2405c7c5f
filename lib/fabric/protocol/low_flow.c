#include "fabric/protocol/low_flow.h"

#include "fabric/protocol/high_flow.h"
#include "fabric/protocol/send.h"
#include "fabric/protocol/target.h"

void
low_flow_send(struct peer_connection *connection, struct operation *operation, size_t bytes)
{
	operation->wanted_bytes = bytes;
	STAILQ_INSERT_TAIL(&connection->outgoing, operation, chunk_entry);
	low_flow_flush(connection);
}

void
low_flow_flush(struct peer_connection *connection)
{
	for (struct operation *send;
	     !connection->has_ended && (send = STAILQ_FIRST(&connection->outgoing));) {
		size_t length = MIN(send->wanted_bytes - send->moved_bytes, CHUNK_BYTES_MAX);
		struct iovec parts[PARTS_MAX];
		const struct weft_message chunk = {
			parts, operation_slice(send, send->moved_bytes, length, parts),
			WEFT_LOW | WEFT_DIRECT, send
		};
		int result = weft_send_burst(connection->handle, &chunk, 1);

		if (result < 0) {
			connection_on_refusal(connection, result);
			return;
		}
		connection->peer->endpoint->domain->has_output = true;
		send->moved_bytes += length;
		/* The reference for the send's place in the queue passes to its last chunk. */
		if (send->moved_bytes == send->wanted_bytes)
			STAILQ_REMOVE_HEAD(&connection->outgoing, chunk_entry);
		else
			send->refs++;
	}
}

void
low_flow_expect(struct peer_connection *connection, struct operation *operation, size_t bytes)
{
	operation->wanted_bytes = bytes;
	STAILQ_INSERT_TAIL(&connection->incoming, operation, chunk_entry);
}

static void
finish_first(struct peer_connection *connection)
{
	struct operation *operation = STAILQ_FIRST(&connection->incoming);

	STAILQ_REMOVE_HEAD(&connection->incoming, chunk_entry);
	if (operation->flags & FI_READ) {
		send_release(operation);
	} else if (operation->flags & FI_REMOTE_WRITE) {
		target_finish(operation);
	} else {
		if (operation->header.flags & (HEADER_DONE_ON_ARRIVAL | HEADER_DONE_ON_MATCH))
			high_flow_send_header(
				connection,
				(struct header){ HEADER_DONE, .id = operation->header.id });
		operation_complete(operation);
	}
}

void
low_flow_on_chunk(struct peer_connection *connection, const struct weft_event *event)
{
	struct operation *operation = STAILQ_FIRST(&connection->incoming);
	bool announces = event->type == WEFT_EVENT_INCOMING;
	struct iovec slice[PARTS_MAX];

	if (!operation || (announces ? event->total : event->length) >
				  operation->wanted_bytes - operation->moved_bytes) {
		connection_break(connection, "the peer sent data that was not asked for");
		return;
	}
	if (announces) {
		if (operation_slice(operation, operation->moved_bytes, event->total, slice) == 1)
			weft_receive_into(connection->handle, WEFT_LOW, slice[0].iov_base);
		else
			weft_receive_pieces(connection->handle, WEFT_LOW);
		return;
	}
	operation_write(operation, operation->moved_bytes, event->data, event->length);
	operation->moved_bytes += event->length;
	if (operation->moved_bytes == operation->wanted_bytes ||
	    (operation->flags & FI_READ && event->type == WEFT_EVENT_MESSAGE && !event->length))
		finish_first(connection);
}

void
low_flow_fail(struct peer_connection *connection)
{
	const struct peer *peer = connection->peer;

	for (struct operation *operation; (operation = STAILQ_FIRST(&connection->outgoing));) {
		STAILQ_REMOVE_HEAD(&connection->outgoing, chunk_entry);
		operation_fail(operation, peer->error, peer->reason);
		send_release(operation);
	}
	while (!STAILQ_EMPTY(&connection->incoming)) {
		operation_fail(STAILQ_FIRST(&connection->incoming), peer->error, peer->reason);
		finish_first(connection);
	}
}
