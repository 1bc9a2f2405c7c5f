/* Sends: at once, or announced and then streamed. All under the domain's lock. */
#ifndef FABRIC_PROTOCOL_SEND_H
#define FABRIC_PROTOCOL_SEND_H

#include "fabric/protocol/connection.h"

int send_post(struct endpoint *endpoint, const struct request *request);

/* Returns false if the header is not a READY or DONE that a send waits for. */
bool send_on_answer(struct peer_connection *connection, const struct header *answer);

/* The send, if it completes with WEFT_EVENT_SENT for its message of the high flow; or NULL. */
struct operation *send_to_notify(struct operation *send);

/* Weft has taken that message. The send may complete. */
void send_on_copied(struct operation *send);

void send_on_sent(const struct weft_event *event);

/* Gives Weft the chunks that it has room for. */
void send_stream(struct peer_connection *connection);

/*
 * Fails the connection's sends with the peer's error. Those whose buffers Weft still reads complete
 * when it lets go.
 */
void send_fail_unanswered(struct peer_connection *connection);

#endif
