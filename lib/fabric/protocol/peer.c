#include "fabric/protocol/peer.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "fabric/objects/address_vector.h"

struct peer *
peer_at_address(struct endpoint *endpoint, const struct address *address)
{
	struct peer **found = tfind(address, &endpoint->peers_by_address, address_compare);

	if (found)
		return *found;

	struct peer *peer = malloc(sizeof(*peer));

	if (!peer)
		return NULL;
	*peer = (struct peer){ *address, endpoint,
			       .is_self = address_compare(address, &endpoint->address) == 0 };
	for (unsigned tagged = 0; tagged < 2; tagged++)
		TAILQ_INIT(&peer->unexpected[tagged]);
	if (tsearch(peer, &endpoint->peers_by_address, address_compare))
		return peer;
	free(peer);
	return NULL;
}

static bool
grow_index(struct endpoint *endpoint, size_t count)
{
	struct peer **peers = reallocarray(endpoint->peers_by_index, count, sizeof(struct peer *));

	if (!peers)
		return false;
	while (endpoint->indexed_peers < count)
		peers[endpoint->indexed_peers++] = NULL;
	endpoint->peers_by_index = peers;
	return true;
}

int
peer_at_index(struct endpoint *endpoint, fi_addr_t index, struct peer **peer)
{
	if (index < endpoint->indexed_peers && (*peer = endpoint->peers_by_index[index]))
		return 0;

	const struct address *address = address_vector_address(endpoint->vector, index);

	if (!address)
		return -FI_EINVAL;
	if (index >= endpoint->indexed_peers && !grow_index(endpoint, endpoint->vector->capacity))
		return -FI_ENOMEM;
	*peer = endpoint->peers_by_index[index] = peer_at_address(endpoint, address);
	if (!*peer)
		return -FI_ENOMEM;
	/*
	 * The peer may have connected first, but from now on its address matches any process on the
	 * port.
	 */
	if (!address->incarnation_le)
		(*peer)->address.incarnation_le = 0;
	return 0;
}

void
peer_set_error(struct peer *peer, int error, const char *reason)
{
	free(peer->reason);
	peer->error = error;
	if (!error ||
	    asprintf(&peer->reason, "%s: %s", address_text(&peer->address).text, reason) < 0)
		peer->reason = NULL;
}

void
peers_forget_index(const struct address_vector *vector, fi_addr_t index)
{
	struct endpoint *endpoint;

	LIST_FOREACH(endpoint, &vector->domain->endpoints, entry) {
		if (endpoint->vector != vector)
			continue;

		struct peer **found = tfind(address_vector_address(vector, index),
					    &endpoint->peers_by_address, address_compare);

		if (found)
			peer_set_error(*found, 0, NULL);
		if (index < endpoint->indexed_peers)
			endpoint->peers_by_index[index] = NULL;
	}
}

static void
free_peer(void *peer)
{
	peer_set_error(peer, 0, NULL);
	free(peer);
}

void
peers_free(struct endpoint *endpoint)
{
	tdestroy(endpoint->peers_by_address, free_peer);
	free(endpoint->peers_by_index);
}
