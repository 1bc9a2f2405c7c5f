/*
 * Writing to a connection's high flow: in order, at once or from its list of waiting messages, and
 * in batches where several wait. All under the domain's lock.
 */
#ifndef FABRIC_PROTOCOL_HIGH_FLOW_H
#define FABRIC_PROTOCOL_HIGH_FLOW_H

#include "fabric/protocol/connection.h"

/* Copies a message into the flow. -FI_EAGAIN if that is full, or other messages wait for it. */
int high_flow_send(struct peer_connection *connection, const struct header *header,
		   const struct iovec *payload, size_t payload_count, struct operation *to_notify);

/* After -FI_EAGAIN: keeps the send's place until there is room. -FI_ENOMEM. */
int high_flow_defer(struct peer_connection *connection, struct operation *send);

/* Keeps a send until the next poll, so that those which follow can join it. -FI_ENOMEM. */
int high_flow_cork(struct peer_connection *connection, struct operation *send);

/* Sends a header and a copy of its payload, now or later. Without memory the connection fails. */
void high_flow_send_answer(struct peer_connection *connection, struct header header,
			   const struct iovec *payload, size_t payload_count);

static inline void
high_flow_send_header(struct peer_connection *connection, struct header header)
{
	high_flow_send_answer(connection, header, NULL, 0);
}

/* Gives Weft what it has room for. Once nothing waits, a closing endpoint's connection closes. */
void high_flow_flush(struct peer_connection *connection);

/* Flushes each connection that has a corked send. */
void high_flows_uncork(struct domain *domain);

/* Forgets what waits. The sends among it stay on the connection's list. */
void high_flow_discard(struct peer_connection *connection);

#endif
