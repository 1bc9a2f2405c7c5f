#include "engine/admission.h"

#include <errno.h>

#include "engine/scheduler.h"
#include "support/error.h"
#include "transport/events.h"

#define COOKIE_LIFETIME_NS (16 * SECOND_NS)

/* How many endpoints a connect at the limit looks through for one that it may replace. */
#define EVICTION_REACH 64
#define EVICTION_AFTER 50 /* a handshake has stalled after this fraction of the timeout */

static int
read_allowed(struct weft_worker *worker, struct bound_port *port, const char *const *prefixes)
{
	unsigned count = 0;

	port_forget_allowed(worker, port);
	if (!prefixes)
		return 0;
	while (prefixes[count])
		if (++count > WEFT_ALLOW_MAX)
			return error_set(-EINVAL, "allow may have at most %d prefixes",
					 WEFT_ALLOW_MAX);
	port->allowed = pool_allocate(&worker->transport.pool, count * sizeof(*port->allowed));
	if (!port->allowed)
		return error_set(-ENOMEM, "out of memory");
	port->allowed_count = count;
	for (unsigned i = 0; i < count; i++)
		if (link_prefix_parse(prefixes[i], &port->allowed[i]))
			return -EINVAL;
	return 0;
}

int
admission_listen(struct weft_worker *worker, struct weft_link *link, uint16_t number,
		 const struct weft_endpoint_options *options)
{
	struct attachment *attachment;
	struct bound_port *port;
	int error = attachment_get(worker, link, &attachment);

	if (error || (error = port_get(worker, attachment, number, true, &port)))
		return error;
	error = port->listening ? error_set(-EADDRINUSE, "port %u already has a listener", number)
				: read_allowed(worker, port, options->allow);
	if (error) {
		port_put(worker, attachment, port);
		return error;
	}
	port_listen(attachment, port, true);
	port->options = *options;
	return port->number;
}

/* Whether a listener made the connection, and the application has not seen it yet. */
static bool
is_unannounced(const struct connection *connection)
{
	return connection->passive && (connection->state == CONNECTION_CONNECT_ACK ||
				       (connection->events_owed & OWED_OPENED));
}

int
admission_unlisten(struct weft_worker *worker, struct weft_link *link, uint16_t number)
{
	struct attachment *attachment = attachment_find(worker, link);
	struct bound_port *port = attachment ? port_find(attachment, number) : NULL;

	if (!port || !port->listening)
		return error_set(-ENOENT, "port %u has no listener", number);
	ENDPOINT_FOREACH(endpoint, worker) {
		struct connection *connection = &endpoint->connection;

		if (endpoint_attachment(endpoint) == attachment &&
		    connection->path.addresses.local_port == number && is_unannounced(connection)) {
			connection_reset(connection, WIRE_REASON_NO_LISTENER, NULL);
			endpoint_abandon(endpoint);
		}
	}
	port_listen(attachment, port, false);
	port_put(worker, attachment, port);
	return 0;
}

static int
open_on(struct weft_worker *worker, const struct path_addresses *addresses,
	const struct link_address *peers, unsigned peer_count,
	const struct weft_endpoint_options *options, struct weft_endpoint **endpoint)
{
	struct weft_endpoint *twin = NULL;

	while (options->channel &&
	       (twin = endpoint_find(worker, BY_CHANNEL, addresses, options->channel, twin))) {
		struct connection *connection = &twin->connection;

		if (connection_has_ended(connection))
			continue;
		if (!is_unannounced(connection))
			return error_set(-EEXIST, "channel %u to that peer is already open",
					 options->channel);

		/* The peer's connect came first, and was answered with the listener's options. */
		const char *conflict = connection_adopt(
			connection,
			&port_find(addresses->attachment, addresses->local_port)->options, options);

		if (conflict)
			return error_set(
				-EEXIST,
				"the listener has accepted channel %u from that peer, with "
				"another %s",
				options->channel, conflict);
		transport_count(&worker->transport, COUNT_CONNECTS_MERGED);
		*endpoint = twin;
		return 0;
	}

	int error = endpoint_create(worker, addresses, peers, peer_count, options, endpoint);

	if (error == -ENOSPC)
		return error_set(error, "the worker is at its limit of %u endpoints",
				 worker->table.limit);
	if (error)
		return error_set(error, "out of memory");
	/* In memory there is no other route that another port could find. */
	(*endpoint)->any_port = !options->local_port && !addresses->attachment->queue->is_lossless;
	if (options->connect_now)
		handshake_connect(&(*endpoint)->connection);
	return 0;
}

int
admission_open(struct weft_worker *worker, struct weft_link *link, const struct link_address *peers,
	       unsigned peer_count, const struct weft_endpoint_options *options,
	       struct weft_endpoint **endpoint)
{
	struct attachment *attachment;
	struct bound_port *port;
	int error = attachment_get(worker, link, &attachment);

	if (!error && !options->local_port && !attachment->default_port)
		error = port_get(worker, attachment, 0, true, &attachment->default_port);
	if (error)
		return error;

	const struct path_addresses addresses = {
		.attachment = attachment,
		.peer = peers[0],
		.local_port = options->local_port ? options->local_port
						  : attachment->default_port->number,
	};

	error = port_get(worker, attachment, addresses.local_port, true, &port);
	if (error)
		return error;
	error = open_on(worker, &addresses, peers, peer_count, options, endpoint);
	port_put(worker, attachment, port);
	if (!error)
		endpoint_touch(*endpoint);
	return error;
}

/* `connect` is the CONNECT's body. The time is masked, so as not to tell the host's uptime. */
static void
make_cookie(struct weft_worker *worker, const struct path_addresses *addresses,
	    const uint8_t *connect, uint64_t masked_ns, uint8_t *cookie)
{
	uint8_t text[sizeof(addresses->peer) + sizeof(uint16_t) + sizeof(uint64_t) +
		     WIRE_SENDER_BYTES];
	uint8_t *at = mempcpy(text, &addresses->peer, sizeof(addresses->peer));

	at = mempcpy(at, &addresses->local_port, sizeof(addresses->local_port));
	at = mempcpy(at, &masked_ns, sizeof(masked_ns));
	memcpy(at, connect, WIRE_SENDER_BYTES);
	store64(cookie, masked_ns);
	store64(cookie + sizeof(masked_ns), keyed_hash(&worker->cookie_hash, text, sizeof(text)));
}

static void
answer(struct weft_worker *worker, const struct path_addresses *addresses, const uint8_t *connect,
       enum wire_type type, enum wire_reason reason, const uint8_t *cookie)
{
	const struct wire_header header = {
		.type = type,
		.detail = WIRE_VERSION,
		.index = load32(connect),
		.token = load32(connect + sizeof(uint32_t)),
		.sequence = reason,
	};

	scheduler_reply(worker, addresses, &header, cookie, cookie ? WIRE_COOKIE_BYTES : 0);
}

static void
refuse(struct weft_worker *worker, const struct path_addresses *addresses, const uint8_t *connect,
       enum wire_reason reason)
{
	transport_count(&worker->transport, COUNT_CONNECTS_REFUSED);
	answer(worker, addresses, connect, WIRE_REFUSE, reason, NULL);
}

/* Whether the sender has shown that it receives at its address. If not, it is sent a cookie. */
static bool
prove_address(struct weft_worker *worker, const struct path_addresses *addresses,
	      const uint8_t *connect)
{
	const uint8_t *theirs = connect + WIRE_HELLO_BYTES;
	uint64_t now_ns = worker->transport.now_ns + worker->cookie_time_mask;
	uint8_t cookie[WIRE_COOKIE_BYTES];

	if (now_ns - load64(theirs) < COOKIE_LIFETIME_NS) {
		make_cookie(worker, addresses, connect, load64(theirs), cookie);
		if (load64(cookie + sizeof(now_ns)) == load64(theirs + sizeof(now_ns)))
			return true;
	}
	make_cookie(worker, addresses, connect, now_ns, cookie);
	answer(worker, addresses, connect, WIRE_COOKIE, 0, cookie);
	return false;
}

static void
accept_peer(struct weft_endpoint *endpoint, struct connect_request *request, bool passive)
{
	handshake_accept(&endpoint->connection, request, passive);
	endpoint_note_peer(endpoint);
	endpoint_touch(endpoint);
}

/* Returns true if the connect is for a connection that already has an endpoint here. */
static bool
join_existing(struct weft_worker *worker, const struct path_addresses *addresses,
	      struct connect_request *request)
{
	const struct wire_hello *hello = &request->hello;
	enum peer_match match =
		hello->features_offered & WIRE_FEATURE_MIGRATION ? MATCH_HOST : MATCH_HOST_AND_PORT;
	struct weft_endpoint *endpoint =
		endpoint_find_by_peer(worker, addresses, match, hello->index, hello->token);

	if (endpoint) {
		/* The peer may be trying another of its ports, or of this host's addresses. */
		if (endpoint->connection.passive &&
		    endpoint->connection.state == CONNECTION_CONNECT_ACK)
			endpoint_move(endpoint, addresses, migration_redirect);
		/*
		 * The CONNECT is repeated because the peer has not had the ACCEPT, or the RESET
		 * after it.
		 */
		handshake_repeat(&endpoint->connection);
		transport_count(&worker->transport, DROP_DUPLICATE);
		endpoint_touch(endpoint);
		return true;
	}
	while (hello->channel && (endpoint = endpoint_find(worker, BY_CHANNEL, addresses,
							   hello->channel, endpoint))) {
		if (endpoint->connection.state > CONNECTION_CONNECTING)
			continue;
		if (handshake_yields(&endpoint->connection, hello)) {
			transport_count(&worker->transport, COUNT_CONNECTS_MERGED);
			accept_peer(endpoint, request, false);
		} else {
			/*
			 * The peer is there now, and may not wait as long as this side has backed
			 * off.
			 */
			transport_count(&worker->transport, DROP_UNEXPECTED);
			handshake_repeat(&endpoint->connection);
			endpoint_touch(endpoint);
		}
		return true;
	}
	return false;
}

/*
 * Ends a handshake whose peer has let it wait, so that connects that never complete keep nobody
 * out.
 */
static void
evict_half_open(struct weft_worker *worker)
{
	const struct epstate *table = &worker->table;

	for (unsigned i = 0; i < EVICTION_REACH; i++) {
		struct weft_endpoint *endpoint =
			table->slots[worker->eviction_cursor++ % table->touched].entry;

		if (endpoint->connection.passive &&
		    endpoint->connection.state == CONNECTION_CONNECT_ACK && !endpoint->touched &&
		    !endpoint->unsettled &&
		    worker->transport.now_ns - endpoint->connection.timers.heard_ns >=
			    connection_timeout_ns(&endpoint->connection) / EVICTION_AFTER) {
			transport_count(&worker->transport, COUNT_CONNECTS_EVICTED);
			connection_abandon(&endpoint->connection);
			endpoint_destroy(endpoint);
			return;
		}
	}
}

static enum wire_reason
admit(struct weft_worker *worker, const struct path_addresses *addresses,
      struct connect_request *request)
{
	const struct bound_port *port = port_find(addresses->attachment, addresses->local_port);
	struct weft_endpoint *endpoint;

	if (!port || !port->listening)
		return WIRE_REASON_NO_LISTENER;
	if (!port_allows(port, &addresses->peer))
		return WIRE_REASON_NOT_ALLOWED;
	if (worker->table.count == worker->table.limit)
		evict_half_open(worker);

	struct weft_endpoint_options options = port->options;

	options.channel = request->hello.channel;
	if (!options.awaits_stopped_peer)
		options.connect_timeout_ns = 0;

	int error = endpoint_create(worker, addresses, NULL, 0, &options, &endpoint);

	if (error)
		return error == -ENOSPC ? WIRE_REASON_ENDPOINT_LIMIT : WIRE_REASON_MEMORY;
	accept_peer(endpoint, request, true);
	if (!connection_has_ended(&endpoint->connection))
		return 0;
	endpoint_abandon(endpoint);
	return WIRE_REASON_MEMORY;
}

/* Takes a CONNECT from a proven address. Returns why it is refused, or 0. */
static enum wire_reason
take_connect(struct weft_worker *worker, const struct path_addresses *addresses,
	     const struct wire_packet *packet, const struct wire_hello *hello)
{
	const struct keyring *keyring = addresses->attachment->link->keyring;
	const size_t message_offset = WIRE_HELLO_BYTES + WIRE_COOKIE_BYTES;
	struct connect_request request = { .hello = *hello, .local_id = addresses->local_id };
	enum wire_reason refusal = 0;

	if (keyring && (packet->body_bytes < message_offset + SESSION_CONNECT_BYTES ||
			!session_read_connect(keyring, packet->body, packet->body + message_offset,
					      &request.noise)))
		refusal = WIRE_REASON_KEY_WRONG;
	else if (!join_existing(worker, addresses, &request))
		refusal = admit(worker, addresses, &request);
	explicit_bzero(&request.noise, sizeof(request.noise));
	return refusal;
}

void
admission_on_connect(struct weft_worker *worker, const struct path_addresses *addresses,
		     const struct wire_packet *packet)
{
	bool our_version = packet->header.detail == WIRE_VERSION;

	if (packet->body_bytes <
	    (our_version ? WIRE_HELLO_BYTES + WIRE_COOKIE_BYTES : WIRE_SENDER_BYTES)) {
		transport_count(&worker->transport, DROP_TRUNCATED);
		return;
	}
	if (!our_version) {
		refuse(worker, addresses, packet->body, WIRE_REASON_VERSION);
		return;
	}

	struct wire_hello hello = wire_read_hello(packet->body);
	enum wire_reason refusal = handshake_check(packet->header.detail, &hello,
						   addresses->attachment->link->keyring);

	if (!refusal && prove_address(worker, addresses, packet->body))
		refusal = take_connect(worker, addresses, packet, &hello);
	if (refusal >= WIRE_REASON_KEY_WRONG && refusal <= WIRE_REASON_KEY_UNKNOWN)
		transport_count(&worker->transport, COUNT_CONNECTS_WRONG_KEY);
	if (refusal)
		refuse(worker, addresses, packet->body, refusal);
}
