/*
 * The addresses that a peer is known by, and what a connection does when its path changes. The
 * engine finds and validates the new path (engine/path_probe.h).
 */
#ifndef TRANSPORT_PATH_MIGRATION_H
#define TRANSPORT_PATH_MIGRATION_H

#include "transport/path/path.h"

struct connection;

/* What the application named as the peer. Only a connection with several addresses has one. */
struct peer_list {
	unsigned count;
	struct link_address addresses[];
};

/* Keeps a copy of several addresses, and nothing of one. Returns false for lack of memory. */
bool migration_init(struct connection *connection, const struct link_address *peers,
		    unsigned count);
void migration_destroy(struct connection *connection);

/* The addresses at which the peer may be sought: those listed, or else the one in use. */
unsigned migration_peer_count(const struct connection *connection);
const struct link_address *migration_peer_at(const struct connection *connection, unsigned place);

/* The address's place among those, or -1. */
int migration_find_peer(const struct connection *connection, const struct link_address *peer);

/* Whether the connection is in a state to answer a challenge, and to change its path. */
bool migration_is_possible(const struct connection *connection);

/* Changes the addresses of a connect, which has learned nothing of its path yet. */
void migration_redirect(struct connection *connection, const struct path_addresses *addresses);

/* The peer has answered a challenge on this path, which may be the one in use. */
void migration_on_validated(struct connection *connection, const struct path_addresses *addresses);

#endif
