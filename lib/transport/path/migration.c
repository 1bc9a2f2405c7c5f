#include "transport/path/migration.h"

#include "transport/tx/acknowledge.h"

static size_t
list_bytes(unsigned count)
{
	return sizeof(struct peer_list) + count * sizeof(struct link_address);
}

bool
migration_init(struct connection *connection, const struct link_address *peers, unsigned count)
{
	if (count < 2)
		return true;
	connection->peers = pool_allocate(&connection->transport->pool, list_bytes(count));
	if (!connection->peers)
		return false;
	connection->peers->count = count;
	memcpy(connection->peers->addresses, peers, count * sizeof(*peers));
	return true;
}

void
migration_destroy(struct connection *connection)
{
	if (connection->peers)
		pool_release(&connection->transport->pool, connection->peers,
			     list_bytes(connection->peers->count));
}

unsigned
migration_peer_count(const struct connection *connection)
{
	return connection->peers ? connection->peers->count : 1;
}

const struct link_address *
migration_peer_at(const struct connection *connection, unsigned place)
{
	return connection->peers ? &connection->peers->addresses[place]
				 : &connection->path.addresses.peer;
}

int
migration_find_peer(const struct connection *connection, const struct link_address *peer)
{
	for (unsigned place = 0; place < migration_peer_count(connection); place++)
		if (link_address_equal(migration_peer_at(connection, place), peer))
			return (int)place;
	return -1;
}

bool
migration_is_possible(const struct connection *connection)
{
	return connection_has_feature(connection, WIRE_FEATURE_MIGRATION) &&
	       connection->state >= CONNECTION_CONNECT_ACK &&
	       connection->state != CONNECTION_FAILED;
}

void
migration_redirect(struct connection *connection, const struct path_addresses *addresses)
{
	connection->path.addresses = *addresses;
}

/*
 * What is in flight went by a path that has failed. It is sent again at once, and the congestion
 * controller is not told of a loss.
 */
static void
resend_flight(struct connection *connection, struct send_flow *flow)
{
	struct flight *flight = &flow->flight;

	flight_list(flight);
	while (flight_has(flight, SEGMENT_IN_FLIGHT))
		flight_move(flight, flight_sequence(flight, flight->first[SEGMENT_IN_FLIGHT]),
			    SEGMENT_LOST);
	flow->loss.probes = 0;
	if (connection_recovery(connection, flow))
		connection_recovery(connection, flow)->probe_from_ns =
			connection->transport->now_ns;
}

static void
move(struct connection *connection, const struct path_addresses *addresses)
{
	struct transport *transport = connection->transport;
	struct path *path = &connection->path;
	/* A new port alone is a NAT's or ECMP's doing, and most likely has the same bottleneck. */
	bool same_hosts = link_address_same_host(&path->addresses.peer, &addresses->peer) &&
			  path->addresses.local_id == addresses->local_id;

	if (transport->deferred.connection == connection)
		acknowledge_deferred(transport);
	transport_count(transport, COUNT_PATH_CHANGES);
	path->changes++;
	path->addresses = *addresses;
	if (!same_hosts)
		path_restart(path, connection->next_number, transport->now_ns);
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		resend_flight(connection, &connection->send[priority]);
}

void
migration_on_validated(struct connection *connection, const struct path_addresses *addresses)
{
	if (!path_addresses_equal(&connection->path.addresses, addresses))
		move(connection, addresses);
	connection->timers.heard_ns = connection->transport->now_ns;
	/* The peer has missed acks, and follows only a packet that is no challenge or response. */
	control_start_asking(&connection->control);
	control_owe_acks(&connection->control);
}
