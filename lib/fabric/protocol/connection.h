/* A Weft connection to a peer, and its events. All under the domain's lock. */
#ifndef FABRIC_PROTOCOL_CONNECTION_H
#define FABRIC_PROTOCOL_CONNECTION_H

#include "fabric/protocol/peer.h"

struct peer_connection {
	struct weft_endpoint *handle;
	struct peer *peer;
	struct operation_list sends; /* the sends that have not completed */
	STAILQ_HEAD(, operation) streams; /* sends whose chunks are wanted, in that order */
	struct operation_list
		filling_receives; /* receives that wait for chunks, in the same order */
	STAILQ_HEAD(, waiting_message) waiting; /* for room in the high flow, or for a poll */
	uint32_t next_id;
	bool has_sent;
	bool takes_batches; /* the peer has said that it understands them */
	bool corked; /* it is on the domain's list, to be flushed by the next poll */
	bool paused;
	bool has_ended; /* it has ended or broken, and only its last event matters */
	bool has_failed; /* its operations have been failed */
	LIST_ENTRY(peer_connection) entry;
	LIST_ENTRY(peer_connection) cork_entry;
};

/* Gives the peer a connection if it has none. A peer's lasting error comes back negated. */
int connection_ensure(struct peer *peer);

void connection_break(struct peer_connection *connection, const char *reason);

/*
 * For what Weft has refused and the application cannot be asked to repeat. Breaks the connection
 * unless an event will follow, so that nothing waits for ever.
 */
void connection_on_refusal(struct peer_connection *connection, int refusal);

/* A connection is paused while its peer must wait. */
void connection_pause(struct peer_connection *connection);
void connections_resume(struct endpoint *endpoint);

void connection_on_event(const struct weft_event *event);

/*
 * A closing endpoint calls the first to close its connections in good order, and then the second to
 * drop whatever is left.
 */
void connections_close(struct endpoint *endpoint);
void connections_abandon(struct endpoint *endpoint);

#endif
