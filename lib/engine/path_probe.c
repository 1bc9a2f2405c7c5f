#include "engine/path_probe.h"

#include "engine/scheduler.h"
#include "transport/wire/compose.h"
#include "transport/wire/seal.h"

/*
 * A peer that is overloaded looks like a broken path to all its connections, and their challenges
 * would add to its load. So a worker's searches are few, unless they are seen to find new paths.
 */
#define SEARCH_EVERY_NS (4 * MS_NS)
#define SEARCH_BURST 64
#define SEARCHES_EARNED_BY_A_MOVE 4

/* Whether this side could have chosen the path by itself. */
static bool
is_own_choice(const struct weft_endpoint *endpoint, const struct path_addresses *addresses)
{
	const struct connection *connection = &endpoint->connection;

	return migration_find_peer(connection, &addresses->peer) >= 0 &&
	       !endpoint_is_on(endpoint, addresses->attachment, &addresses->peer,
			       addresses->local_port);
}

bool
path_probe_admits(const struct weft_endpoint *endpoint, const struct path_addresses *addresses,
		  uint8_t type)
{
	const struct connection *connection = &endpoint->connection;

	/* Only the link's own address differs, which the base protocol does not look at. */
	if (endpoint_is_on(endpoint, addresses->attachment, &addresses->peer,
			   addresses->local_port))
		return true;
	if (addresses->attachment != endpoint_attachment(endpoint))
		return false;
	/* A spare port may have been unbound since the packet was read. */
	if (addresses->local_port != connection->path.addresses.local_port &&
	    !(endpoint->any_port && port_find(addresses->attachment, addresses->local_port)))
		return false;
	if (connection->state == CONNECTION_CONNECTING)
		return type > WIRE_CONNECT && is_own_choice(endpoint, addresses);
	return connection_has_feature(connection, WIRE_FEATURE_MIGRATION);
}

/* A side that leaves its source address to the driver goes on doing so. */
static struct path_addresses
path_of(const struct weft_endpoint *endpoint, const struct path_addresses *arrival)
{
	struct path_addresses addresses = *arrival;
	uint8_t local_id = endpoint->connection.path.addresses.local_id;

	if (!local_id || !addresses.local_id)
		addresses.local_id = local_id;
	return addresses;
}

static bool
drop(struct weft_endpoint *endpoint, enum worker_counter reason)
{
	transport_count(endpoint->connection.transport, reason);
	return false;
}

static bool
screen_answer(struct weft_endpoint *endpoint, const struct path_addresses *addresses,
	      const struct wire_packet *packet)
{
	struct connection *connection = &endpoint->connection;

	if (!seal_verify(packet))
		return drop(endpoint, DROP_CORRUPT);
	if (!wire_is_well_formed(&packet->header))
		return drop(endpoint, DROP_MALFORMED);
	if (packet->header.type == WIRE_COOKIE && connection->handshake->attempts.has_cookie)
		return drop(endpoint, DROP_UNEXPECTED);
	endpoint_move(endpoint, addresses, attempts_begin);
	return true;
}

/*
 * An attempt that lost the race may have left a half-open connection, which knows this side's
 * token, and is reset when its listener stops.
 */
static bool
may_be_half_open_reset(const struct connection *connection, const struct wire_packet *packet)
{
	const struct wire_header *header = &packet->header;

	return header->type == WIRE_RESET && !connection->session && !header->detail &&
	       (header->sequence == WIRE_REASON_NO_LISTENER ||
		header->sequence == WIRE_REASON_ABANDONED);
}

bool
path_probe_screen(struct weft_endpoint *endpoint, const struct path_addresses *arrival,
		  const struct wire_packet *packet)
{
	const struct connection *connection = &endpoint->connection;
	const struct path_addresses addresses = path_of(endpoint, arrival);

	if (connection->state == CONNECTION_CONNECTING && is_own_choice(endpoint, &addresses))
		return screen_answer(endpoint, &addresses, packet);
	if (connection->passive &&
	    !port_allows(port_find(addresses.attachment, addresses.local_port), &addresses.peer))
		return drop(endpoint, DROP_NOT_ALLOWED);
	if (may_be_half_open_reset(connection, packet) && is_own_choice(endpoint, &addresses))
		return drop(endpoint, seal_verify(packet) ? DROP_UNEXPECTED : DROP_CORRUPT);
	return true;
}

/* Only one who receives at these addresses learns it, and it lasts until a path is validated. */
static uint64_t
nonce_for(const struct weft_endpoint *endpoint, const struct path_addresses *addresses)
{
	uint8_t text[sizeof(addresses->peer) + 12];
	uint8_t *at = mempcpy(text, &addresses->peer, sizeof(addresses->peer));

	store16(at, addresses->local_port);
	at[2] = addresses->local_id;
	at[3] = endpoint->validations;
	store32(at + 4, endpoint->connection.index);
	store32(at + 8, endpoint->connection.token);
	return keyed_hash(&endpoint_worker(endpoint)->cookie_hash, text, sizeof(text)) &
	       WIRE_NONCE_MASK;
}

static void
send_probe(struct weft_endpoint *endpoint, const struct path_addresses *addresses,
	   enum wire_type type, uint8_t flags, uint64_t nonce)
{
	struct weft_worker *worker = endpoint_worker(endpoint);
	struct link_datagram *slot = scheduler_take_slot(worker, addresses);

	if (!slot)
		return;
	slot->length = compose_path_probe(&endpoint->connection, type, flags, nonce, slot->data);
	transport_count(&worker->transport,
			type == WIRE_CHALLENGE ? COUNT_PATH_CHALLENGES : COUNT_PATH_RESPONSES);
}

static void
challenge(struct weft_endpoint *endpoint, const struct path_addresses *addresses, uint8_t flags)
{
	send_probe(endpoint, addresses, WIRE_CHALLENGE, flags, nonce_for(endpoint, addresses));
}

void
path_probe_follow(struct weft_endpoint *endpoint, const struct path_addresses *arrival)
{
	struct weft_worker *worker = endpoint_worker(endpoint);
	const struct connection *connection = &endpoint->connection;
	const struct path_addresses addresses = path_of(endpoint, arrival);
	struct probe_limits *limits = &worker->probe_limits;

	/* If both sides followed each other between two good paths, they could swap for ever. */
	if (!migration_is_possible(connection) || is_own_choice(endpoint, &addresses))
		return;

	/* A window of packets needs one challenge, and not one each. */
	uint64_t nonce = nonce_for(endpoint, &addresses);

	if (nonce == limits->followed_nonce && worker->transport.now_ns < limits->follow_again_ns)
		return;
	limits->followed_nonce = nonce;
	limits->follow_again_ns = worker->transport.now_ns + timers_answer_wait_ns(connection);
	send_probe(endpoint, &addresses, WIRE_CHALLENGE, 0, nonce);
}

static bool
may_search(struct weft_worker *worker)
{
	struct probe_limits *limits = &worker->probe_limits;
	uint64_t now_ns = worker->transport.now_ns;

	if (limits->searches_until_ns < now_ns + SEARCH_BURST * SEARCH_EVERY_NS) {
		/* A trouble that begins afresh does not profit from the last one. */
		if (limits->searches_until_ns < now_ns)
			limits->earned_searches = 0;
		limits->searches_until_ns =
			MAX(limits->searches_until_ns, now_ns) + SEARCH_EVERY_NS;
		return true;
	}
	if (!limits->earned_searches)
		return false;
	limits->earned_searches--;
	return true;
}

/* The path in use goes first, so that it wins if the peer was only slow. */
static void
challenge_all(struct weft_endpoint *endpoint, uint8_t flags)
{
	struct weft_worker *worker = endpoint_worker(endpoint);
	const struct connection *connection = &endpoint->connection;
	struct path_addresses addresses = connection->path.addresses;
	unsigned count = migration_peer_count(connection);

	if (!may_search(worker))
		return;
	challenge(endpoint, &addresses, flags);
	for (unsigned place = 0; place < count; place++) {
		addresses.peer = *migration_peer_at(connection, place);
		if (is_own_choice(endpoint, &addresses))
			challenge(endpoint, &addresses, 0);
	}
	if (!endpoint->any_port)
		return;
	if (count > 1)
		addresses.peer = *migration_peer_at(connection, worker_random(worker) % count);
	addresses.local_port = spare_ports_pick(worker, addresses.attachment);
	if (addresses.local_port)
		challenge(endpoint, &addresses, 0);
}

static void
on_challenge(struct weft_endpoint *endpoint, const struct path_addresses *addresses,
	     const struct wire_header *header)
{
	const struct connection *connection = &endpoint->connection;

	send_probe(endpoint, addresses, WIRE_RESPONSE, 0, wire_nonce(header));
	/* The peer hears nothing, though this side may: a route can fail in one direction. */
	if ((header->flags & WIRE_FLAG_ASK) && (endpoint->any_port || connection->peers) &&
	    path_addresses_equal(addresses, &connection->path.addresses))
		challenge_all(endpoint, 0);
}

static void
on_response(struct weft_endpoint *endpoint, const struct path_addresses *addresses,
	    const struct wire_header *header)
{
	if (wire_nonce(header) != nonce_for(endpoint, addresses)) {
		drop(endpoint, DROP_STALE_RESPONSE);
		return;
	}
	if (!path_addresses_equal(addresses, &endpoint->connection.path.addresses))
		endpoint_worker(endpoint)->probe_limits.earned_searches +=
			SEARCHES_EARNED_BY_A_MOVE;
	endpoint->validations++;
	endpoint_move(endpoint, addresses, migration_on_validated);
}

void
path_probe_input(struct weft_endpoint *endpoint, const struct path_addresses *arrival,
		 const struct wire_header *header)
{
	const struct path_addresses addresses = path_of(endpoint, arrival);

	if (header->type == WIRE_CHALLENGE)
		on_challenge(endpoint, &addresses, header);
	else
		on_response(endpoint, &addresses, header);
}

/* A connect has no keys or feature to challenge with, so its CONNECT itself goes elsewhere. */
static void
redirect_connect(struct weft_endpoint *endpoint)
{
	struct connection *connection = &endpoint->connection;
	struct path_addresses addresses = connection->path.addresses;
	bool wants_port = attempts_next(connection, &addresses.peer);
	uint16_t port = wants_port && endpoint->any_port
				? spare_ports_pick(endpoint_worker(endpoint), addresses.attachment)
				: 0;

	if (port)
		addresses.local_port = port;
	if (!path_addresses_equal(&addresses, &connection->path.addresses))
		endpoint_move(endpoint, &addresses, attempts_begin);
}

void
path_probe_search(struct weft_endpoint *endpoint)
{
	struct attachment *attachment = endpoint_attachment(endpoint);

	if (endpoint->connection.state == CONNECTION_CONNECTING) {
		redirect_connect(endpoint);
	} else if (migration_is_possible(&endpoint->connection)) {
		challenge_all(endpoint, WIRE_FLAG_ASK);
		if (attachment->filled_slots)
			attachment_flush(attachment, endpoint->connection.transport->now_ns);
	}
}
