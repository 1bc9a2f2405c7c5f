#include "fabric/protocol/message.h"

#include "fabric/objects/address_vector.h"
#include "fabric/protocol/high_flow.h"
#include "fabric/protocol/low_flow.h"

/* An endpoint stays full until it has room to spare, so that its peers are told seldom. */
static void
account(struct peer *peer, struct peer_connection *connection, int64_t bytes)
{
	struct endpoint *endpoint = peer->endpoint;
	uint64_t limit_bytes = endpoint->domain->settings.unexpected_limit_bytes;

	endpoint->unexpected_bytes += bytes;
	peer->unexpected_bytes += bytes;
	if (endpoint->unexpected_bytes >= limit_bytes) {
		if (!endpoint->was_ever_full)
			warn("unmatched messages have reached FI_WEFT_UNEXPECTED_LIMIT, so sends "
			     "of over "
			     "%u bytes now wait for their receives; raise it if the program "
			     "hangs\n",
			     ALWAYS_EAGER_BYTES);
		endpoint->is_full = endpoint->was_ever_full = true;
	}
	if (endpoint->is_full && endpoint->unexpected_bytes <= limit_bytes - limit_bytes / 4 - 1) {
		endpoint->is_full = false;
		LIST_FOREACH(connection, &endpoint->connections, entry)
			connection_tell_fullness(connection);
	} else if (connection) {
		connection_tell_fullness(connection);
	}
}

int
message_keep(const struct message *message)
{
	bool is_eager = message->header.type == HEADER_EAGER;
	size_t length = is_eager ? message->header.length : 0;
	struct message *kept =
		pool_allocate(&message->peer->endpoint->domain->pool, sizeof(*kept) + length);

	if (!kept)
		return -FI_ENOMEM;
	*kept = *message;
	kept->copy = (struct iovec){ kept + 1, length };
	if (is_eager) {
		parts_gather(message->parts, message->part_count, kept->copy.iov_base);
		kept->parts = &kept->copy;
		kept->part_count = 1;
	}
	matching_add_message(message_matching(kept), kept);
	account(kept->peer, kept->connection, (int64_t)(sizeof(*kept) + length));
	return 0;
}

void
message_forget(struct message *kept)
{
	size_t bytes = sizeof(*kept) + kept->copy.iov_len;

	matching_remove_message(message_matching(kept), kept);
	account(kept->peer, kept->connection, -(int64_t)bytes);
	pool_release(&kept->peer->endpoint->domain->pool, kept, bytes);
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
		low_flow_expect(message->connection, receive, length);
		return;
	}
	if (!message->parts && length)
		operation_fail(receive, message->peer->error ? message->peer->error : FI_ECONNRESET,
			       message->peer->reason);
	operation_complete(receive);
}
