#include "fabric/protocol/send.h"

#include <limits.h>

#include "fabric/objects/counter.h"
#include "fabric/protocol/high_flow.h"
#include "fabric/protocol/low_flow.h"
#include "fabric/protocol/receive.h"
#include "fabric/protocol/target.h"

static struct header
header_of(const struct request *request)
{
	uint64_t flags = request->flags;
	struct header header = {
		.flags = flags & FI_REMOTE_CQ_DATA ? HEADER_HAS_DATA : 0,
		.datatype = request->datatype,
		.op = request->op,
		.tag = request->tag,
		.data = flags & FI_REMOTE_CQ_DATA ? request->data : 0,
		.length = request->target_bytes,
		.offset = request->offset,
	};

	if (flags & FI_ATOMIC) {
		header.type = HEADER_ATOMIC;
		header.flags |= flags & FI_READ ? HEADER_FETCHES : 0;
	} else if (flags & FI_RMA) {
		header.type = flags & FI_READ ? HEADER_READ : HEADER_WRITE;
	} else {
		header.length = parts_length(request->parts, request->part_count);
		header.type = header.length <= EAGER_BYTES_MAX ? HEADER_EAGER : HEADER_ANNOUNCE;
		header.flags |= (flags & FI_TAGGED ? HEADER_TAGGED : 0) |
				(flags & FI_MATCH_COMPLETE	? HEADER_DONE_ON_MATCH
				 : flags & FI_DELIVERY_COMPLETE ? HEADER_DONE_ON_ARRIVAL
								: 0);
	}
	return header;
}

/* Every one-sided call is answered, as it may be refused. */
static bool
wants_done(const struct header *header)
{
	return header_is_one_sided(header) ||
	       header->flags & (HEADER_DONE_ON_ARRIVAL | HEADER_DONE_ON_MATCH);
}

static bool
is_long(const struct header *header, enum header_type type)
{
	return header->type == type && header->length > EAGER_BYTES_MAX;
}

static bool
must_announce(const struct peer_connection *connection, const struct header *header)
{
	return connection->peer_is_full && header->type == HEADER_EAGER &&
	       header->length > ALWAYS_EAGER_BYTES;
}

void
send_choose_type(struct operation *send)
{
	if (!must_announce(send->connection, &send->header))
		return;
	send->header.type = HEADER_ANNOUNCE;
	send->awaited = HEADER_READY;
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
		counter_add(connection->peer->endpoint->counters[role_index(FI_SEND)], false, 1);
	return error;
}

static struct table *
table_of(const struct peer_connection *connection)
{
	return &connection->peer->endpoint->sends_by_id;
}

static uint64_t
hash_of(const struct peer_connection *connection, uint32_t id)
{
	return table_hash(id, (uintptr_t)connection);
}

static void
untrack(struct operation *send)
{
	TAILQ_REMOVE(&send->connection->sends, send, entry);
	table_remove(table_of(send->connection), &send->indexed);
}

void
send_release(struct operation *send)
{
	if (--send->refs)
		return;
	if (send->flags & FI_REMOTE_READ) {
		TAILQ_REMOVE(&send->connection->served_reads, send, entry);
		target_finish(send);
		return;
	}
	if (send->moved_bytes < send->wanted_bytes)
		operation_fail(send, FI_EIO, "the peer sent less than was asked for");
	untrack(send);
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
		send_release(send);
}

/*
 * Unless it is injected, a send can wait in its caller's buffer. A full flow then refuses no call:
 * Open MPI's BTL leaks memory with each refusal, and retries them all at each poll.
 */
static int
copy_or_keep(struct peer_connection *connection, struct operation *send)
{
	uint64_t batch_bytes = connection->peer->endpoint->domain->settings.batch_bytes;
	bool may_wait = !(send->flags & FI_INJECT);

	if (may_wait && batch_bytes && send->length >= batch_bytes && ends_with_copy(send))
		return high_flow_cork(connection, send);
	send_choose_type(send);

	int error = high_flow_send(connection, &send->header, send->parts, send->part_count,
				   send_to_notify(send));

	send->is_copied = !error;
	return error == -FI_EAGAIN && may_wait ? high_flow_defer(connection, send) : error;
}

/* The send may have completed on return, unless that is an error. */
static int
issue(struct peer_connection *connection, struct operation *send)
{
	int error = copy_or_keep(connection, send);

	if (error)
		return error;
	connection->awaited_reply_bytes += header_reply_bytes(&send->header);
	if (is_long(&send->header, HEADER_READ)) {
		send->refs++;
		low_flow_expect(connection, send, send->length);
	}
	if (send->is_copied)
		send_on_copied(send);
	return 0;
}

/* A fence waits for all before it. The target may have to keep a copy of each reply. */
static bool
must_wait(const struct peer_connection *connection, const struct operation *send)
{
	return (send->flags & FI_FENCE && send != TAILQ_FIRST(&connection->sends)) ||
	       connection->awaited_reply_bytes + header_reply_bytes(&send->header) >
		       REPLY_BYTES_MAX;
}

void
send_issue_held(struct peer_connection *connection)
{
	for (struct operation *send; (send = connection->first_held) && !connection->has_ended &&
				     !must_wait(connection, send);) {
		connection->first_held = TAILQ_NEXT(send, entry);

		int error = issue(connection, send);

		if (error)
			connection_on_refusal(connection, error);
	}
}

static int
send_tracked(struct peer_connection *connection, const struct request *request,
	     struct header header)
{
	struct operation *send = operation_create(connection->peer->endpoint, request);
	int error = 0;

	if (!send)
		return -FI_ENOMEM;
	header.id = connection->next_id++;
	send->header = header;
	send->connection = connection;
	send->awaited = header.type == HEADER_ANNOUNCE || is_long(&header, HEADER_WRITE)
				? HEADER_READY
			: wants_done(&header) ? HEADER_DONE
					      : 0;
	send->refs = 1;
	TAILQ_INSERT_TAIL(&connection->sends, send, entry);
	table_insert(table_of(connection), &send->indexed, hash_of(connection, header.id));
	if (!connection->first_held && !must_wait(connection, send))
		error = issue(connection, send);
	else if (send->flags & FI_INJECT)
		error = -FI_EAGAIN;
	else if (!connection->first_held)
		connection->first_held = send;
	if (error) {
		untrack(send);
		operation_free(send);
	}
	return error;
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
	if (peer->is_self) {
		/* A caller spinning on its memory never finds its queue empty, and must poll. */
		endpoint->domain->has_output = true;
		return header_is_one_sided(&header) ? target_serve_self(peer, request, &header)
						    : receive_from_self(peer, request, &header);
	}
	error = connection_ensure(peer);

	bool is_unheeded = !(request->flags & FI_COMPLETION) && !request->context;

	/* Programs look for a dead peer among their completions. */
	if (error && peer->error && !is_unheeded)
		return operation_refuse(endpoint, request, peer->error, peer->reason);
	if (error)
		return error;

	struct peer_connection *connection = peer->connection;
	bool announces = header.type == HEADER_ANNOUNCE || must_announce(connection, &header);

	if (announces && request->flags & FI_INJECT)
		return -FI_EAGAIN;
	if (is_unheeded && !announces && !wants_done(&header) && !connection->first_held &&
	    !(request->flags & FI_FENCE) &&
	    (request->flags & FLAG_UNREPORTED || !endpoint->counters[role_index(FI_SEND)]))
		return send_untracked(connection, request, header);
	return send_tracked(connection, request, header);
}

static struct operation *
find_send(const struct peer_connection *connection, uint32_t id)
{
	TABLE_FOREACH(entry, table_of(connection), hash_of(connection, id)) {
		struct operation *send = TABLE_OWNER(struct operation, entry);

		if (send->connection == connection && send->header.id == id)
			return send;
	}
	return NULL;
}

static bool
on_ready(struct operation *send, uint64_t wanted_bytes)
{
	if (send->awaited != HEADER_READY || wanted_bytes > send->length)
		return false;
	send->awaited = wanted_bytes && wants_done(&send->header) ? HEADER_DONE : 0;
	send->refs += send->awaited != 0;
	if (wanted_bytes)
		low_flow_send(send->connection, send, wanted_bytes);
	else
		send_release(send);
	return true;
}

static bool
on_done(struct operation *send, const struct header *done, const void *reply)
{
	size_t reply_bytes = header_reply_bytes(&send->header);
	int error = (int)MIN(done->data, INT16_MAX);

	if (error ? !send->awaited : send->awaited != HEADER_DONE || done->length != reply_bytes)
		return false;
	if (error)
		operation_fail(send, error, target_explain(error));
	else
		operation_write(send, header_payload_bytes(&send->header), reply, reply_bytes);
	send->connection->awaited_reply_bytes -= reply_bytes;
	send->awaited = 0;
	send_release(send);
	return true;
}

bool
send_on_answer(struct peer_connection *connection, const struct header *answer, const void *payload)
{
	struct operation *send = find_send(connection, answer->id);

	if (!send || !send->is_copied)
		return false;
	return answer->type == HEADER_READY ? on_ready(send, answer->length)
					    : on_done(send, answer, payload);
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
	send_release(send);
}

void
send_fail_unanswered(struct peer_connection *connection)
{
	const struct peer *peer = connection->peer;

	connection->first_held = NULL;
	for (struct operation *send = TAILQ_FIRST(&connection->sends), *next; send; send = next) {
		next = TAILQ_NEXT(send, entry);
		if (!send->awaited && send->is_copied)
			continue;
		operation_fail(send, peer->error, peer->reason);
		send->awaited = 0;
		send_release(send);
	}
}

void
send_discard_all(struct peer_connection *connection)
{
	struct operation *send;

	TAILQ_FOREACH(send, &connection->sends, entry)
		table_remove(table_of(connection), &send->indexed);
	operations_free(&connection->sends);
	operations_free(&connection->served_reads);
}
