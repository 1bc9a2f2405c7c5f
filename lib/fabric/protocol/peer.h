/* Another endpoint, whether or not it is in the address vector. All under the domain's lock. */
#ifndef FABRIC_PROTOCOL_PEER_H
#define FABRIC_PROTOCOL_PEER_H

#include "fabric/objects/endpoint.h"

struct peer {
	struct address address;
	struct endpoint *endpoint;
	struct peer_connection *connection; /* the one that sends use, or NULL */
	struct message_list unexpected[2];
	unsigned open_connections; /* two, if connects crossed and one named only a port */
	uint64_t unexpected_bytes;
	bool is_self;
	/*
	 * Messages may have been lost, so no later one may follow them as if nothing had happened.
	 */
	int error;
	char *reason;
};

/*
 * Whether no more messages will come. A peer that has closed may still have some on another
 * connection.
 */
static inline bool
peer_is_gone(const struct peer *peer)
{
	return peer->error && (peer->error != FI_ESHUTDOWN || !peer->open_connections);
}

/* Each peer has this much beyond the limit, so that one's flood does not slow the others. */
#define PEER_SHARE_BYTES (256u << 10)

/* Whether the peer is to announce its messages, rather than send them eagerly. */
static inline bool
peer_is_full(const struct peer *peer)
{
	return peer->endpoint->is_full &&
	       peer->unexpected_bytes >=
		       MIN(PEER_SHARE_BYTES,
			   peer->endpoint->domain->settings.unexpected_limit_bytes);
}

/* Both calls make the peer if it is new. It then lasts as long as the endpoint. */
int peer_at_index(struct endpoint *endpoint, fi_addr_t index, struct peer **peer);
struct peer *peer_at_address(struct endpoint *endpoint, const struct address *address);

/* `error` is positive, or 0 to clear it. */
void peer_set_error(struct peer *peer, int error, const char *reason);

/* The index is being removed. A peer that has failed gets another chance if it is put back. */
void peers_forget_index(const struct address_vector *vector, fi_addr_t index);

void peers_free(struct endpoint *endpoint);

#endif
