#include "transport/connect/attempts.h"

#include "transport/connection.h"

/* An address that has sent a cookie is more likely far away than gone, and gets longer. */
#define ANSWERED_WAIT_FACTOR 4

bool
attempts_want_next(const struct connection *connection)
{
	const struct attempts *attempts = &connection->handshake->attempts;
	uint64_t wait_ns =
		timers_doubt_ns(connection) * (attempts->has_cookie ? ANSWERED_WAIT_FACTOR : 1);

	return (attempts->rejected && connection->peers) ||
	       connection->transport->now_ns - attempts->begun_ns >= wait_ns;
}

bool
attempts_next(struct connection *connection, struct link_address *peer)
{
	struct attempts *attempts = &connection->handshake->attempts;
	unsigned count = migration_peer_count(connection);
	unsigned place = migration_find_peer(connection, &connection->path.addresses.peer);
	/* A closed port shows that the route works, and another source port would not help. */
	bool route_works = connection->peers ? attempts->rejected
					     : connection->failure.report & LINK_MARK_PORT_CLOSED;

	do
		place = (place + 1) % count;
	while (attempts->refused & 1u << place);
	*peer = *migration_peer_at(connection, place);
	attempts->begun_ns = connection->transport->now_ns;
	attempts->count += attempts->count < UINT8_MAX;
	attempts->rejected = false;
	return attempts->count >= count && !route_works;
}

void
attempts_begin(struct connection *connection, const struct path_addresses *addresses)
{
	struct attempts *attempts = &connection->handshake->attempts;

	migration_redirect(connection, addresses);
	handshake_on_delay(connection);
	attempts->begun_ns = connection->transport->now_ns;
	attempts->rejected = false;
	attempts->has_cookie = false;
}

bool
attempts_on_refusal(struct connection *connection, uint32_t reason)
{
	struct attempts *attempts = &connection->handshake->attempts;
	unsigned place = migration_find_peer(connection, &connection->path.addresses.peer);

	attempts->refused |= 1u << place;
	attempts->refusal = MIN(reason, UINT8_MAX);
	attempts->rejected = true;
	return attempts->refused == (1u << migration_peer_count(connection)) - 1;
}
