#include "fabric/protocol/send.h"

#include <limits.h>

#include "fabric/objects/counter.h"
#include "fabric/protocol/high_flow.h"
#include "fabric/protocol/receive.h"

static struct header
header_of(const struct request *request)
{
	size_t length = parts_length(request->parts, request->part_count);
	uint64_t flags = request->flags;

	return (struct header){
		.type = length <= EAGER_BYTES_MAX ? HEADER_EAGER : HEADER_ANNOUNCE,
		.flags = (flags & FI_TAGGED ? HEADER_TAGGED : 0) |
			 (flags & FI_REMOTE_CQ_DATA ? HEADER_HAS_DATA : 0) |
			 (flags & FI_MATCH_COMPLETE	 ? HEADER_DONE_ON_MATCH
			  : flags & FI_DELIVERY_COMPLETE ? HEADER_DONE_ON_ARRIVAL
							 : 0),
		.tag = request->tag,
		.data = flags & FI_REMOTE_CQ_DATA ? request->data : 0,
		.length = length,
	};
}

static bool
wants_done(const struct header *header)
{
	return header->flags & (HEADER_DONE_ON_ARRIVAL | HEADER_DONE_ON_MATCH);
}

/*
 * Sends a message that has no completion. Open MPI's MTL cannot bear -FI_EAGAIN for an empty one.
 */
static int
send_untracked(struct peer_connection *connection, const struct request *request,
	       struct header header)
{
	int error = high_flow_send(connection, &header, request->parts, request->part_count, NULL);

	if (error == -FI_EAGAIN && !header.length && !(request->flags & FI_INJECT)) {
		high_flow_send_header(connection, header);
		return 0;
	}
	if (!error)
		counter_add(connection->peer->endpoint->directions[DIRECTION_SEND].counter, false,
			    1);
	return error;
}

static void
release(struct operation *send)
{
	if (--send->refs)
		return;
	TAILQ_REMOVE(&send->connection->sends, send, entry);
	operation_complete(send);
}

static bool
ends_with_copy(const struct operation *send)
{
	return !send->awaited && (send->flags & COMPLETION_LEVELS) == FI_INJECT_COMPLETE;
}

struct operation *
send_to_notify(struct operation *send)
{
	return send->awaited || ends_with_copy(send) ? NULL : send;
}

void
send_on_copied(struct operation *send)
{
	send->is_copied = true;
	if (ends_with_copy(send))
		release(send);
}

/*
 * A send may wait in its caller's buffer if the caller will hear when that is free. A full flow
 * then refuses no call: Open MPI's BTL leaks memory with each refusal, and retries them all at each
 * poll.
 */
static int
copy_or_keep(struct peer_connection *connection, struct operation *send)
{
	uint64_t batch_bytes = connection->peer->endpoint->domain->settings.batch_bytes;
	bool may_wait = (send->flags & (FI_COMPLETION | FI_INJECT)) == FI_COMPLETION;

	if (may_wait && batch_bytes && send->length >= batch_bytes && ends_with_copy(send))
		return high_flow_cork(connection, send);

	int error = high_flow_send(connection, &send->header, send->parts, send->part_count,
				   send_to_notify(send));

	send->is_copied = !error;
	return error == -FI_EAGAIN && may_wait ? high_flow_defer(connection, &send->header, send)
					       : error;
}

static int
send_tracked(struct peer_connection *connection, const struct request *request,
	     struct header header)
{
	struct operation *send = operation_create(connection->peer->endpoint, request);

	if (!send)
		return -FI_ENOMEM;
	header.id = connection->next_id++;
	send->header = header;
	send->connection = connection;
	send->awaited = header.type == HEADER_ANNOUNCE ? HEADER_READY
			: wants_done(&header)	       ? HEADER_DONE
						       : 0;
	send->refs = 1;

	int error = copy_or_keep(connection, send);

	if (error) {
		operation_free(send);
		return error;
	}
	TAILQ_INSERT_TAIL(&connection->sends, send, entry);
	if (send->is_copied)
		send_on_copied(send);
	return 0;
}

int
send_post(struct endpoint *endpoint, const struct request *request)
{
	const struct header header = header_of(request);
	struct peer *peer;
	int error = peer_at_index(endpoint, request->address, &peer);

	if (error)
		return error;
	if (header.length > (request->flags & FI_INJECT ? EAGER_BYTES_MAX : SSIZE_MAX))
		return -FI_EMSGSIZE;
	if (peer->is_self)
		return receive_from_self(peer, request, &header);
	error = connection_ensure(peer);

	bool is_unheeded = !(request->flags & FI_COMPLETION) && !request->context;

	/* Programs look for a dead peer among their completions. */
	if (error && peer->error && !is_unheeded)
		return operation_refuse(endpoint, request, peer->error, peer->reason);
	if (error)
		return error;
	if (request->flags & FLAG_UNREPORTED ||
	    (is_unheeded && header.type == HEADER_EAGER && !wants_done(&header) &&
	     !endpoint->directions[DIRECTION_SEND].counter))
		return send_untracked(peer->connection, request, header);
	return send_tracked(peer->connection, request, header);
}

void
send_stream(struct peer_connection *connection)
{
	for (struct operation *send;
	     !connection->has_ended && (send = STAILQ_FIRST(&connection->streams));) {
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
		send->moved_bytes += length;
		/* The reference for the send's place in the list passes to its last chunk. */
		if (send->moved_bytes == send->wanted_bytes)
			STAILQ_REMOVE_HEAD(&connection->streams, stream_entry);
		else
			send->refs++;
	}
}

bool
send_on_answer(struct peer_connection *connection, const struct header *answer)
{
	struct operation *send;

	TAILQ_FOREACH(send, &connection->sends, entry)
		if (send->header.id == answer->id)
			break;
	if (!send || !send->is_copied || !send->awaited || send->awaited != answer->type ||
	    answer->length > send->length)
		return false;
	send->awaited = 0;
	if (answer->type == HEADER_DONE || !answer->length) {
		release(send);
		return true;
	}
	if (wants_done(&send->header)) {
		send->awaited = HEADER_DONE;
		send->refs++;
	}
	send->wanted_bytes = answer->length;
	STAILQ_INSERT_TAIL(&connection->streams, send, stream_entry);
	send_stream(connection);
	return true;
}

void
send_on_sent(const struct weft_event *event)
{
	struct operation *send = event->context;

	if (event->status) {
		struct weft_endpoint_info info = { sizeof(info) };

		weft_endpoint_info(event->endpoint, &info);
		operation_fail(send, -event->status, info.reason);
	}
	release(send);
}

void
send_fail_unanswered(struct peer_connection *connection)
{
	const struct peer *peer = connection->peer;

	STAILQ_INIT(&connection->streams);
	for (struct operation *send = TAILQ_FIRST(&connection->sends), *next; send; send = next) {
		unsigned lost_refs = (send->awaited || !send->is_copied) +
				     (send->moved_bytes < send->wanted_bytes);

		next = TAILQ_NEXT(send, entry);
		if (!lost_refs)
			continue;
		operation_fail(send, peer->error, peer->reason);
		send->awaited = 0;
		send->refs -= lost_refs - 1;
		release(send);
	}
}
