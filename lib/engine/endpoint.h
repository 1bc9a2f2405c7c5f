/* A connection, with its places in the worker's tables and lists. */
#ifndef ENGINE_ENDPOINT_H
#define ENGINE_ENDPOINT_H

#include "engine/worker.h"
#include "transport/steady.h"

struct weft_endpoint {
	struct connection connection;
	struct weft_endpoint *next_touched;
	uint8_t touched; /* the flows that have changed; not 0 while it is on the touched list */
	bool unsettled;
	bool with_events;
	bool in_tx_queue[TX_QUEUES];
	bool any_port; /* the worker chose the local port, and may choose another */
	uint8_t validations; /* of paths; each makes the challenges before it stale */
	TAILQ_ENTRY(weft_endpoint) tx_queues[TX_QUEUES];
	TAILQ_ENTRY(weft_endpoint) with_events_link;
	struct weft_endpoint *next_unsettled;
	struct directory_entry entries[LOOKUPS];
};

_Static_assert(offsetof(struct weft_endpoint, connection) == 0, "events name it by its connection");

/* The body may destroy the endpoint. */
#define ENDPOINT_FOREACH(name, worker) \
	for (uint32_t slot_ = 0; slot_ < (worker)->table.touched; slot_++) \
		for (struct weft_endpoint * (name) = (worker)->table.slots[slot_].entry; (name); \
		     (name) = NULL)

/*
 * Makes an idle endpoint. The options are complete, and the local port is bound. Returns -ENOSPC at
 * the endpoint limit, or -ENOMEM. `peers` has all of the peer's addresses, or none.
 */
int endpoint_create(struct weft_worker *worker, const struct path_addresses *addresses,
		    const struct link_address *peers, unsigned peer_count,
		    const struct weft_endpoint_options *options, struct weft_endpoint **endpoint);

/*
 * The application has let go of the endpoint. A later poll destroys it, once it is gone for the
 * peer too.
 */
void endpoint_abandon(struct weft_endpoint *endpoint);

/* Frees an abandoned endpoint that is on neither the touched nor the unsettled list. */
void endpoint_destroy(struct weft_endpoint *endpoint);

/*
 * Has `move`, a function of the transport, give the connection these addresses, and keeps the ports
 * and directories in step. The link is the same, and the local port is bound.
 */
void endpoint_move(struct weft_endpoint *endpoint, const struct path_addresses *addresses,
		   void (*move)(struct connection *, const struct path_addresses *));

/* Lists the endpoint under its peer's token, once the handshake has told that. */
void endpoint_note_peer(struct weft_endpoint *endpoint);

/*
 * The next endpoint after `after`, or the first, that is not gone and has these addresses and key.
 */
struct weft_endpoint *endpoint_find(const struct weft_worker *worker, enum lookup lookup,
				    const struct path_addresses *addresses, uint32_t key,
				    const struct weft_endpoint *after);

/* How much of the peer's address must be equal. */
enum peer_match {
	MATCH_HOST,
	MATCH_HOST_AND_PORT,
};

/* Finds the endpoint whose peer has this index and token. Among many, tokens alone collide. */
struct weft_endpoint *endpoint_find_by_peer(const struct weft_worker *worker,
					    const struct path_addresses *addresses,
					    enum peer_match match, uint32_t index, uint32_t token);

static inline struct weft_endpoint *
endpoint_of(struct connection *connection)
{
	return container_of(connection, struct weft_endpoint, connection);
}

static inline struct weft_worker *
endpoint_worker(const struct weft_endpoint *endpoint)
{
	return worker_of(endpoint->connection.transport);
}

static inline struct attachment *
endpoint_attachment(const struct weft_endpoint *endpoint)
{
	return endpoint->connection.path.addresses.attachment;
}

static inline bool
endpoint_is_on(const struct weft_endpoint *endpoint, const struct attachment *attachment,
	       const struct link_address *peer, uint16_t local_port)
{
	return endpoint_attachment(endpoint) == attachment &&
	       endpoint->connection.path.addresses.local_port == local_port &&
	       link_address_equal(&endpoint->connection.path.addresses.peer, peer);
}

static inline uint32_t
endpoint_timer(const struct weft_worker *worker, const struct weft_endpoint *endpoint)
{
	return TIMER_ENDPOINTS +
	       (endpoint->connection.index - worker->table.base) % EPSTATE_LIMIT_MAX;
}

/* As endpoint_touch(), after sends, output or steady_input(), which leave flows steady. */
static inline void
endpoint_touch_flows(struct weft_endpoint *endpoint, unsigned flows)
{
	struct weft_worker *worker = endpoint_worker(endpoint);

	if (!endpoint->touched) {
		endpoint->next_touched = worker->touched;
		worker->touched = endpoint;
	}
	endpoint->touched |= flows;
}

/* Call it after anything that may give the connection output, events or an earlier deadline. */
static inline void
endpoint_touch(struct weft_endpoint *endpoint)
{
	steady_forget(&endpoint->connection);
	endpoint_touch_flows(endpoint, FLOWS_ALL);
}

#endif
