/* A Weft connection to a peer, and its events. All under the domain's lock. */
#ifndef FABRIC_PROTOCOL_CONNECTION_H
#define FABRIC_PROTOCOL_CONNECTION_H

#include "fabric/protocol/peer.h"

struct peer_connection {
	struct weft_endpoint *handle;
	struct peer *peer;
	struct operation_list sends; /* that have not completed, in the order of their posting */
	struct operation *first_held; /* it and the sends after it have not been issued; or NULL */
	struct operation_list served_reads; /* the peer's long ones */
	struct operation_queue outgoing; /* what has chunks to send, in their order */
	struct operation_queue incoming; /* what waits for chunks, in their order */
	STAILQ_HEAD(, waiting_message) waiting; /* for room in the high flow, or for a poll */
	size_t waiting_reply_bytes; /* in that list */
	size_t awaited_reply_bytes; /* from the peer */
	uint64_t received_seen; /* of the messages to the peer, at the last upkeep */
	unsigned silent_seconds;
	uint32_t next_id;
	bool has_sent;
	bool is_extended; /* the peer has sent HEADER_EXTENDED */
	bool corked; /* it is on the domain's list, to be flushed by the next poll */
	bool peer_is_full, told_full; /* the last FULL from the peer, and to it */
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

/* Sends FULL if the peer is to start announcing its messages, or to stop. */
void connection_tell_fullness(struct peer_connection *connection);

/* Once a second. A peer may be stopped, so it is given long, and the user should know why. */
void connections_warn_of_silence(struct endpoint *endpoint);

void connection_on_event(const struct weft_event *event);

/*
 * A closing endpoint calls the first to close its connections in good order, and then the second to
 * drop whatever is left.
 */
void connections_close(struct endpoint *endpoint);
void connections_abandon(struct endpoint *endpoint);

#endif
