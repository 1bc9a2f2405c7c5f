#include "fabric/protocol/receive.h"

#include <stdio.h>

#include "fabric/protocol/high_flow.h"
#include "fabric/protocol/message.h"

static struct matching *
matching_of(const struct operation *receive)
{
	return &receive->endpoint->matching[(receive->flags & FI_TAGGED) != 0];
}

/* Takes a posted receive off its list and completes it, with `error` unless that is 0. */
static void
withdraw(struct operation *receive, int error, const char *reason)
{
	matching_remove_receive(matching_of(receive), receive);
	if (error)
		operation_fail(receive, error, reason);
	if (receive->flags & FI_MULTI_RECV)
		operation_release_buffer(receive);
	else
		operation_complete(receive);
}

enum outcome {
	TAKEN = 1,
	WITHDRAWN = 2, /* the receive is no longer posted */
};

/* A buffer that has been begun is given back rather than cut a message short. */
static unsigned
carve(struct operation *buffer, const struct message *message)
{
	size_t left_bytes = buffer->length - buffer->moved_bytes;
	const struct iovec part = { (char *)buffer->parts[0].iov_base + buffer->moved_bytes,
				    MIN(left_bytes, message->header.length) };
	const struct request request = { &part, 1, .context = buffer->result.op_context,
					 .flags = buffer->flags & ~FI_MULTI_RECV };

	if (buffer->moved_bytes && message->header.length > left_bytes) {
		withdraw(buffer, 0, NULL);
		return WITHDRAWN;
	}

	struct operation *receive = operation_create(buffer->endpoint, &request);

	if (!receive) {
		withdraw(buffer, FI_ENOMEM, NULL);
		return WITHDRAWN;
	}
	receive->result.buf = part.iov_base;
	receive->buffer = buffer;
	buffer->refs++;
	buffer->moved_bytes += part.iov_len;

	bool is_spent =
		left_bytes - part.iov_len < MAX(buffer->endpoint->multi_receive_min_bytes, 1);

	if (is_spent)
		withdraw(buffer, 0, NULL);
	message_deliver(message, receive);
	return is_spent ? TAKEN | WITHDRAWN : TAKEN;
}

/* Gives a message to a posted receive that matches it. Returns the outcome flags. */
static unsigned
offer(struct operation *receive, const struct message *message)
{
	if (receive->flags & FI_MULTI_RECV)
		return carve(receive, message);
	matching_remove_receive(matching_of(receive), receive);
	message_deliver(message, receive);
	return TAKEN | WITHDRAWN;
}

static bool
find_receive(const struct message *message)
{
	for (struct operation *receive;
	     (receive = matching_find_receive(message_matching(message), message));)
		if (offer(receive, message) & TAKEN)
			return true;
	return false;
}

static struct message *
find_message(const struct operation *receive)
{
	return matching_find_message(matching_of(receive), receive);
}

void
receive_on_message(struct peer_connection *connection, const struct header *header,
		   const void *payload)
{
	const struct iovec part = { (void *)payload, header->length };
	struct message message = { *header, connection->peer, connection,
				   .parts = payload ? &part : NULL, .part_count = payload != NULL };

	if (!message_is_tagged(&message))
		message.header.tag = 0;
	if (!find_receive(&message) && message_keep(&message))
		connection_break(connection, "out of memory");
	else if (payload && header->flags & HEADER_DONE_ON_ARRIVAL)
		high_flow_send_header(connection, (struct header){ HEADER_DONE, .id = header->id });
}

int
receive_from_self(struct peer *self, const struct request *request, const struct header *header)
{
	struct operation *send = operation_create(self->endpoint, request);

	if (!send)
		return -FI_ENOMEM;

	struct message message = { *header, self, .own_send = send, .parts = send->parts,
				   .part_count = send->part_count };

	if (find_receive(&message))
		return 0;

	bool is_full = peer_is_full(self) && header->length > ALWAYS_EAGER_BYTES;

	if (is_full)
		message.header.type = HEADER_ANNOUNCE;
	/* An eager message is copied, as its sender may reuse the buffer before the match. */
	if (message.header.type == HEADER_EAGER && !(header->flags & HEADER_DONE_ON_MATCH))
		message.own_send = NULL;

	int error = is_full && request->flags & FI_INJECT ? -FI_EAGAIN : message_keep(&message);

	if (error)
		operation_free(send);
	else if (!message.own_send)
		operation_complete(send);
	return error;
}

/* A claimed message is found again through the caller's context. */
static void **
claim_in(const struct operation *receive)
{
	return &((struct fi_context *)receive->result.op_context)->internal[0];
}

static void
peek(struct operation *receive)
{
	struct message *message = find_message(receive);
	const struct peer *peer = receive->peer;

	if (receive->flags & FI_CLAIM)
		*claim_in(receive) = receive->flags & FI_DISCARD ? NULL : message;
	if (!message && peer && peer_is_gone(peer)) {
		operation_fail(receive, peer->error, peer->reason);
	} else if (!message) {
		operation_fail(receive, FI_ENOMSG, NULL);
	} else if (receive->flags & FI_DISCARD) {
		message_describe(message, receive);
		message_discard(message);
		message_forget(message);
	} else {
		message_describe(message, receive);
		message->claimed = receive->flags & FI_CLAIM;
	}
	/* The answer is all that a peek is for. */
	receive->flags |= FI_COMPLETION;
	operation_complete(receive);
}

static void
take_claimed(struct operation *receive)
{
	struct message *message = *claim_in(receive);

	*claim_in(receive) = NULL;
	if (receive->flags & FI_DISCARD) {
		message_describe(message, receive);
		message_discard(message);
		operation_complete(receive);
	} else {
		message_deliver(message, receive);
	}
	message_forget(message);
}

/* Fails a posted receive that no message matches, if none can come any more. */
static void
withdraw_if_hopeless(struct operation *receive)
{
	const struct endpoint *endpoint = receive->endpoint;
	const struct peer *peer = receive->peer;

	if (peer && peer_is_gone(peer))
		withdraw(receive, peer->error, peer->reason);
	else if (!peer && endpoint->any_source_error)
		withdraw(receive, endpoint->any_source_error, endpoint->any_source_reason);
}

static void
match_or_wait(struct operation *receive)
{
	receive->refs = 1;
	matching_add_receive(matching_of(receive), receive);
	for (struct message *message; (message = find_message(receive));) {
		unsigned outcome = offer(receive, message);

		if (outcome & TAKEN)
			message_forget(message);
		if (outcome & WITHDRAWN)
			return;
	}
	withdraw_if_hopeless(receive);
}

static bool
is_sound(const struct request *request)
{
	uint64_t flags = request->flags;

	if (flags & FI_MULTI_RECV)
		return request->part_count == 1;
	if (flags & FI_CLAIM)
		return request->context &&
		       (flags & FI_PEEK || ((struct fi_context *)request->context)->internal[0]);
	return !(flags & FI_DISCARD) || flags & FI_PEEK;
}

int
receive_post(struct endpoint *endpoint, const struct request *request)
{
	bool takes_claim = (request->flags & (FI_PEEK | FI_CLAIM)) == FI_CLAIM;
	struct peer *peer = NULL;

	if (!is_sound(request))
		return -FI_EINVAL;
	if (endpoint->caps & FI_DIRECTED_RECV && request->address != FI_ADDR_UNSPEC &&
	    !takes_claim) {
		int error = peer_at_index(endpoint, request->address, &peer);

		/* Without a connection, the peer's death would go unnoticed. */
		if (error || (!peer->is_self && !peer->error && (error = connection_ensure(peer))))
			return error;
	}

	struct operation *receive = operation_create(endpoint, request);

	if (!receive)
		return -FI_ENOMEM;
	receive->peer = peer;
	if (request->flags & FI_PEEK)
		peek(receive);
	else if (takes_claim)
		take_claimed(receive);
	else
		match_or_wait(receive);
	return 0;
}

void
receive_cancel(struct endpoint *endpoint, const void *context)
{
	struct operation *receive;

	for (unsigned tagged = 0; tagged < 2; tagged++)
		TAILQ_FOREACH(receive, &endpoint->matching[tagged].posted, entry)
			if (context && receive->result.op_context == context) {
				withdraw(receive, FI_ECANCELED, NULL);
				return;
			}
}

void
receive_on_failure(const struct peer *peer, int error, const char *reason)
{
	struct endpoint *endpoint = peer->endpoint;

	if (!endpoint->domain->settings.fail_any_source || endpoint->any_source_error)
		return;
	endpoint->any_source_error = error;
	snprintf(endpoint->any_source_reason, sizeof(endpoint->any_source_reason), "%s: %s",
		 address_text(&peer->address).text, reason);
}

void
receive_on_loss(struct peer_connection *connection)
{
	const struct peer *peer = connection->peer;
	struct operation *receive, *next;
	struct message *message;

	for (unsigned tagged = 0; tagged < 2; tagged++) {
		TAILQ_FOREACH(message, &peer->unexpected[tagged], peer_entry)
			if (message->connection == connection)
				message->connection = NULL;
		for (receive = TAILQ_FIRST(&peer->endpoint->matching[tagged].posted); receive;
		     receive = next) {
			next = TAILQ_NEXT(receive, entry);
			withdraw_if_hopeless(receive);
		}
	}
}

void
receive_discard_all(struct endpoint *endpoint)
{
	for (unsigned tagged = 0; tagged < 2; tagged++) {
		for (struct operation *receive = TAILQ_FIRST(&endpoint->matching[tagged].posted),
				      *next;
		     receive; receive = next) {
			next = TAILQ_NEXT(receive, entry);
			withdraw(receive, 0, NULL);
		}
		for (struct message *message = TAILQ_FIRST(&endpoint->matching[tagged].unexpected),
				    *next;
		     message; message = next) {
			next = TAILQ_NEXT(message, entry);
			if (message->own_send)
				operation_free(message->own_send);
			message_forget(message);
		}
	}
}
