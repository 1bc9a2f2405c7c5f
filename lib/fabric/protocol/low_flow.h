/*
 * A connection's low flow, which carries the bytes of announced messages and of long reads and
 * writes. Chunks have no header: they come in the order in which their receiver asked for them.
 * All under the domain's lock.
 */
#ifndef FABRIC_PROTOCOL_LOW_FLOW_H
#define FABRIC_PROTOCOL_LOW_FLOW_H

#include "fabric/protocol/connection.h"

/*
 * Sends the start of an operation's bytes, and takes over one reference to it. No bytes at all make
 * one empty chunk, which stands in for a read that is refused.
 */
void low_flow_send(struct peer_connection *connection, struct operation *operation, size_t bytes);

/* Gives Weft the chunks that it has room for. */
void low_flow_flush(struct peer_connection *connection);

/* Call this as the request for the bytes joins the high flow. */
void low_flow_expect(struct peer_connection *connection, struct operation *operation, size_t bytes);

void low_flow_on_chunk(struct peer_connection *connection, const struct weft_event *event);

/* Fails, with the peer's error, all that has yet to be sent or to come. */
void low_flow_fail(struct peer_connection *connection);

#endif
