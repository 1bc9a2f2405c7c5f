/*
 * A message that has come or been announced, and its way into a receive. Under the domain's lock.
 */
#ifndef FABRIC_PROTOCOL_MESSAGE_H
#define FABRIC_PROTOCOL_MESSAGE_H

#include "fabric/protocol/connection.h"

struct message {
	struct header header;
	struct peer *peer;
	/* NULL for a message from the endpoint itself, or once the connection has ended. */
	struct peer_connection *connection;
	struct operation *own_send; /* from the endpoint itself: completes when this is taken */
	const struct iovec *parts; /* NULL if the bytes are still with the peer */
	size_t part_count;

	/* These are used only while the message is kept as unexpected. */
	TAILQ_ENTRY(message) entry;
	TAILQ_ENTRY(message) peer_entry;
	struct table_entry indexed;
	bool claimed;
	struct iovec copy;
};

static inline bool
message_is_tagged(const struct message *message)
{
	return message->header.flags & HEADER_TAGGED;
}

static inline struct matching *
message_matching(const struct message *message)
{
	return &message->peer->endpoint->matching[message_is_tagged(message)];
}

/* Keeps the message as unexpected, with a copy of its bytes if it is eager. -FI_ENOMEM. */
int message_keep(const struct message *message);
void message_forget(struct message *kept);

/* Fills a receive with what a peek shows of the message. */
void message_describe(const struct message *message, struct operation *receive);

/* The receive is on no list. It completes now, or when its chunks have come. */
void message_deliver(const struct message *message, struct operation *receive);

/* Tells the sender that the message was matched, and that none of it is wanted. */
void message_discard(const struct message *message);

#endif
