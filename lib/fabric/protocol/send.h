/* Sends and one-sided calls, from their posting to the peer's answer. Under the domain's lock. */
#ifndef FABRIC_PROTOCOL_SEND_H
#define FABRIC_PROTOCOL_SEND_H

#include "fabric/protocol/connection.h"

int send_post(struct endpoint *endpoint, const struct request *request);

/* Returns false if the header is not a READY or DONE that a send waits for. */
bool send_on_answer(struct peer_connection *connection, const struct header *answer,
		    const void *payload);

/* Before its header is written: turns an eager send into an announcement if the peer is full. */
void send_choose_type(struct operation *send);

/* The send, if it completes with WEFT_EVENT_SENT for its message of the high flow; or NULL. */
struct operation *send_to_notify(struct operation *send);

/* Weft has taken that message. The send may complete. */
void send_on_copied(struct operation *send);

void send_on_sent(const struct weft_event *event);

/* Drops a reference to a send, or to a read that is being served. The last completes it. */
void send_release(struct operation *send);

/* Starts the sends that a fence or unanswered reads have held back, as far as they may go now. */
void send_issue_held(struct peer_connection *connection);

/*
 * Fails the connection's sends with the peer's error. Those whose buffers Weft still reads complete
 * when it lets go.
 */
void send_fail_unanswered(struct peer_connection *connection);

/* Frees the sends of a connection that is gone. Only an endpoint that is closing leaves any. */
void send_discard_all(struct peer_connection *connection);

#endif
