#include "fabric/protocol/message.h"

#include <stdlib.h>

#include "fabric/objects/address_vector.h"
#include "fabric/protocol/high_flow.h"

int
message_keep(const struct message *message)
{
	struct endpoint *endpoint = message->peer->endpoint;
	bool is_eager = message->header.type == HEADER_EAGER;
	size_t length = is_eager ? message->header.length : 0;
	struct message *kept = malloc(sizeof(*kept) + length);

	if (!kept)
		return -FI_ENOMEM;
	*kept = *message;
	kept->copy = (struct iovec){ kept + 1, length };
	if (is_eager) {
		char *at = kept->copy.iov_base;

		for (size_t i = 0; i < message->part_count; i++)
			if (message->parts[i].iov_len)
				at = mempcpy(at, message->parts[i].iov_base,
					     message->parts[i].iov_len);
		kept->parts = &kept->copy;
		kept->part_count = 1;
	}
	TAILQ_INSERT_TAIL(&endpoint->unexpected[message_is_tagged(kept)], kept, entry);
	TAILQ_INSERT_TAIL(&kept->peer->unexpected[message_is_tagged(kept)], kept, peer_entry);
	endpoint->unexpected_bytes += sizeof(*kept) + length;
	kept->peer->unexpected_bytes += sizeof(*kept) + length;
	if (kept->connection && peer_must_wait(kept->peer))
		connection_pause(kept->connection);
	return 0;
}

void
message_forget(struct message *kept)
{
	struct peer *peer = kept->peer;
	struct endpoint *endpoint = peer->endpoint;
	bool was_full = endpoint_is_full(endpoint), had_to_wait = peer_must_wait(peer);

	TAILQ_REMOVE(&endpoint->unexpected[message_is_tagged(kept)], kept, entry);
	TAILQ_REMOVE(&peer->unexpected[message_is_tagged(kept)], kept, peer_entry);
	endpoint->unexpected_bytes -= sizeof(*kept) + kept->copy.iov_len;
	peer->unexpected_bytes -= sizeof(*kept) + kept->copy.iov_len;
	free(kept);
	if (was_full != endpoint_is_full(endpoint) || had_to_wait != peer_must_wait(peer))
		connections_resume(endpoint);
}

void
message_describe(const struct message *message, struct operation *receive)
{
	const struct endpoint *endpoint = receive->endpoint;

	receive->result.flags |= message->header.flags & HEADER_HAS_DATA ? FI_REMOTE_CQ_DATA : 0;
	receive->result.len = message->header.length;
	receive->result.data = message->header.data;
	receive->result.tag = message->header.tag;
	if (endpoint->caps & FI_SOURCE)
		receive->source = address_vector_index(endpoint->vector, &message->peer->address);
}

/* Answers the sender of a message that has been matched. */
static void
take(const struct message *message, size_t wanted_bytes)
{
	const struct header *header = &message->header;

	if (message->own_send)
		operation_complete(message->own_send);
	else if (message->connection && header->type == HEADER_ANNOUNCE)
		high_flow_send_header(
			message->connection,
			(struct header){ HEADER_READY, .id = header->id, .length = wanted_bytes });
	else if (message->connection && header->flags & HEADER_DONE_ON_MATCH)
		high_flow_send_header(message->connection,
				      (struct header){ HEADER_DONE, .id = header->id });
}

void
message_discard(const struct message *message)
{
	take(message, 0);
}

static void
finish(struct operation *receive)
{
	if (receive->excess_bytes)
		operation_fail(receive, FI_ETRUNC, NULL);
	operation_complete(receive);
}

void
message_deliver(const struct message *message, struct operation *receive)
{
	size_t length = MIN(message->header.length, receive->length);

	message_describe(message, receive);
	receive->result.len = length;
	receive->excess_bytes = message->header.length - length;
	for (size_t i = 0, offset = 0; i < message->part_count;
	     offset += message->parts[i++].iov_len)
		operation_write(receive, offset, message->parts[i].iov_base,
				message->parts[i].iov_len);
	take(message, length);
	if (!message->parts && length && message->connection) {
		receive->header = message->header;
		receive->wanted_bytes = length;
		TAILQ_INSERT_TAIL(&message->connection->filling_receives, receive, entry);
		return;
	}
	if (!message->parts && length)
		operation_fail(receive, message->peer->error ? message->peer->error : FI_ECONNRESET,
			       message->peer->reason);
	finish(receive);
}

void
message_on_chunk(struct peer_connection *connection, const struct weft_event *event)
{
	struct operation *receive = TAILQ_FIRST(&connection->filling_receives);
	bool announces = event->type == WEFT_EVENT_INCOMING;
	struct iovec slice[PARTS_MAX];

	if (!receive || (announces ? event->total : event->length) >
				receive->wanted_bytes - receive->moved_bytes) {
		connection_break(connection, "the peer sent data that was not asked for");
		return;
	}
	if (announces) {
		if (operation_slice(receive, receive->moved_bytes, event->total, slice) == 1)
			weft_receive_into(connection->handle, WEFT_LOW, slice[0].iov_base);
		else
			weft_receive_pieces(connection->handle, WEFT_LOW);
		return;
	}
	operation_write(receive, receive->moved_bytes, event->data, event->length);
	receive->moved_bytes += event->length;
	if (receive->moved_bytes < receive->wanted_bytes)
		return;
	if (receive->header.flags & (HEADER_DONE_ON_ARRIVAL | HEADER_DONE_ON_MATCH))
		high_flow_send_header(connection,
				      (struct header){ HEADER_DONE, .id = receive->header.id });
	TAILQ_REMOVE(&connection->filling_receives, receive, entry);
	finish(receive);
}
