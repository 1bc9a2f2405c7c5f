#include "engine/endpoint.h"

#include <errno.h>

#include <rte_jhash.h>

#include "engine/steering.h"

/* A token is hashed without the peer's port, so that a connect is recognised when it comes from
 * another. */
static uint32_t
hash_of(const struct weft_worker *worker, enum lookup lookup, const struct link_address *peer,
	uint32_t key)
{
	uint32_t words[6] = { key, lookup == BY_CHANNEL ? peer->port : 0 };

	memcpy(&words[2], peer->ip, sizeof(peer->ip));
	return rte_jhash_32b(words, RTE_DIM(words), worker->directory_seed);
}

static uint32_t
key_of(const struct connection *connection, enum lookup lookup)
{
	return lookup == BY_CHANNEL ? connection->terms.channel : connection->peer_token;
}

static void
list(struct weft_endpoint *endpoint, enum lookup lookup)
{
	struct weft_worker *worker = endpoint_worker(endpoint);
	const struct connection *connection = &endpoint->connection;

	directory_remove(&worker->directories[lookup], &endpoint->entries[lookup]);
	directory_add(&worker->directories[lookup], &endpoint->entries[lookup],
		      hash_of(worker, lookup, &connection->path.addresses.peer,
			      key_of(connection, lookup)));
}

int
endpoint_create(struct weft_worker *worker, const struct path_addresses *addresses,
		const struct link_address *peers, unsigned peer_count,
		const struct weft_endpoint_options *options, struct weft_endpoint **endpoint)
{
	/* Not from the pool, whose rounding would add a tenth to every idle endpoint. */
	struct allocator *allocator = worker->environment->allocator;
	struct weft_endpoint *fresh = allocator->allocate(allocator, sizeof(*fresh));
	uint32_t index;

	if (!fresh)
		return -ENOMEM;

	int error = epstate_add(&worker->table, fresh, &index);

	if (error) {
		allocator->release(allocator, fresh, sizeof(*fresh));
		return error;
	}

	const struct attachment *attachment = addresses->attachment;
	const struct connection_setup setup = {
		.addresses = *addresses,
		.peers = peers,
		.peer_count = peer_count,
		.keyring = attachment->link->keyring,
		.index = steering_wire_index(index, attachment->queue),
		.token = worker_random(worker),
		.packet_bytes = attachment->queue->datagram_bytes,
		.is_lossless = attachment->queue->is_lossless,
	};

	*fresh = (struct weft_endpoint){ 0 };
	error = deadlines_reserve(&worker->deadlines, TIMER_ENDPOINTS + worker->table.capacity,
				  allocator);
	if (!error)
		error = connection_init(&fresh->connection, &worker->transport, &setup, options);
	if (error) {
		epstate_remove(&worker->table, index);
		allocator->release(allocator, fresh, sizeof(*fresh));
		return error;
	}
	port_find(attachment, addresses->local_port)->users++;
	if (options->channel)
		list(fresh, BY_CHANNEL);
	*endpoint = fresh;
	return 0;
}

void
endpoint_abandon(struct weft_endpoint *endpoint)
{
	connection_abandon(&endpoint->connection);
	endpoint_touch(endpoint);
}

void
endpoint_destroy(struct weft_endpoint *endpoint)
{
	struct weft_worker *worker = endpoint_worker(endpoint);
	struct attachment *attachment = endpoint_attachment(endpoint);

	for (unsigned tx_queue = 0; tx_queue < TX_QUEUES; tx_queue++)
		if (endpoint->in_tx_queue[tx_queue])
			TAILQ_REMOVE(&attachment->tx_queues[tx_queue], endpoint,
				     tx_queues[tx_queue]);
	if (endpoint->with_events)
		TAILQ_REMOVE(&worker->with_events, endpoint, with_events_link);
	for (unsigned lookup = 0; lookup < LOOKUPS; lookup++)
		directory_remove(&worker->directories[lookup], &endpoint->entries[lookup]);
	deadlines_set(&worker->deadlines, endpoint_timer(worker, endpoint), NEVER);
	epstate_remove(&worker->table,
		       steering_table_index(endpoint->connection.index, &worker->table));
	port_put(worker, attachment,
		 port_find(attachment, endpoint->connection.path.addresses.local_port));
	connection_destroy(&endpoint->connection);
	worker->environment->allocator->release(worker->environment->allocator, endpoint,
						sizeof(*endpoint));
}

void
endpoint_move(struct weft_endpoint *endpoint, const struct path_addresses *addresses,
	      void (*move)(struct connection *, const struct path_addresses *))
{
	struct attachment *attachment = addresses->attachment;
	struct bound_port *old_port =
		port_find(attachment, endpoint->connection.path.addresses.local_port);

	port_find(attachment, addresses->local_port)->users++;
	move(&endpoint->connection, addresses);
	port_put(endpoint_worker(endpoint), attachment, old_port);
	for (unsigned lookup = 0; lookup < LOOKUPS; lookup++)
		if (endpoint->entries[lookup].listed)
			list(endpoint, lookup);
}

void
endpoint_note_peer(struct weft_endpoint *endpoint)
{
	list(endpoint, BY_PEER_TOKEN);
}

static struct weft_endpoint *
find_next(const struct weft_worker *worker, enum lookup lookup,
	  const struct path_addresses *addresses, uint32_t key, enum peer_match match,
	  const struct weft_endpoint *after)
{
	struct directory_entry *entry =
		after ? (struct directory_entry *)&after->entries[lookup] : NULL;
	uint32_t hash = hash_of(worker, lookup, &addresses->peer, key);

	while ((entry = directory_next(&worker->directories[lookup], entry, hash))) {
		struct weft_endpoint *endpoint =
			container_of(entry - lookup, struct weft_endpoint, entries[0]);
		const struct connection *connection = &endpoint->connection;
		const struct path_addresses *own = &connection->path.addresses;
		bool has_key = lookup == BY_CHANNEL || connection->state >= CONNECTION_CONNECT_ACK;

		if (has_key && key_of(connection, lookup) == key &&
		    !connection_is_gone(connection) && own->attachment == addresses->attachment &&
		    own->local_port == addresses->local_port &&
		    link_address_same_host(&own->peer, &addresses->peer) &&
		    (match == MATCH_HOST || own->peer.port == addresses->peer.port))
			return endpoint;
	}
	return NULL;
}

struct weft_endpoint *
endpoint_find(const struct weft_worker *worker, enum lookup lookup,
	      const struct path_addresses *addresses, uint32_t key,
	      const struct weft_endpoint *after)
{
	return find_next(worker, lookup, addresses, key, MATCH_HOST_AND_PORT, after);
}

struct weft_endpoint *
endpoint_find_by_peer(const struct weft_worker *worker, const struct path_addresses *addresses,
		      enum peer_match match, uint32_t index, uint32_t token)
{
	struct weft_endpoint *endpoint = NULL;

	do
		endpoint = find_next(worker, BY_PEER_TOKEN, addresses, token, match, endpoint);
	while (endpoint && endpoint->connection.peer_index != index);
	return endpoint;
}
