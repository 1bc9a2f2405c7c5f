#ifndef ENGINE_WORKER_H
#define ENGINE_WORKER_H

#include <stdatomic.h>

#include "crypto/keyed_hash.h"
#include "engine/attachment.h"
#include "engine/deadlines.h"
#include "engine/directory.h"
#include "engine/environment.h"
#include "epstate/epstate.h"
#include "transport/transport.h"

/* Excess blocks go back once they have not been used for this long. */
#define POOL_AGE_NS SECOND_NS

/* The ways to find an endpoint by its addresses and one more number. */
enum lookup {
	BY_PEER_TOKEN,
	BY_CHANNEL,
	LOOKUPS,
};

enum worker_timer {
	TIMER_POOL, /* set while the pool has an excess */
	TIMER_PORTS, /* set while a spare port is bound and no endpoint is on it */
	TIMER_ENDPOINTS, /* from here on, one for each slot of the endpoint-state table */
};

/* Another thread's request to run something between two polls. */
struct visit {
	void (*run)(struct visit *visit, struct weft_worker *worker);
};

/* What keeps the challenges of engine/path_probe.c few. */
struct probe_limits {
	uint64_t followed_nonce; /* of the last challenge that a packet from a new path drew */
	uint64_t follow_again_ns;
	uint64_t searches_until_ns; /* the turns that searches have taken */
	uint32_t earned_searches; /* these need no turn */
};

struct weft_worker {
	struct environment *environment;
	struct attachment *attachments;
	struct weft_endpoint *touched; /* changed since the last turn looked at them */
	struct weft_endpoint *unsettled; /* looked at by weft_progress(), and not yet by a poll */
	struct endpoint_list with_events; /* with events that have not found room yet */
	_Atomic(struct visit *) visit; /* whoever swaps it for NULL has it */
	uint64_t busy_since_ns; /* the start of the last poll if that had work, otherwise 0 */
	uint64_t busy_ns;
	bool has_leftovers;
	bool slept;
	unsigned timer_deferrals;
	unsigned receiving_taps;
	struct deadlines deadlines; /* by enum worker_timer */
	struct epstate table;
	struct transport transport;
	struct directory directories[LOOKUPS];
	uint32_t directory_seed;
	uint32_t eviction_cursor;
	uint64_t created_ns;
	struct keyed_hash cookie_hash;
	uint64_t cookie_time_mask;
	struct probe_limits probe_limits;
};

static inline struct weft_worker *
worker_of(struct transport *transport)
{
	return container_of(transport, struct weft_worker, transport);
}

static inline uint64_t
worker_read_clock(struct weft_worker *worker)
{
	worker->transport.now_ns = worker->environment->now_ns(worker->environment);
	return worker->transport.now_ns;
}

/* A poll that had work counts as busy until the next one, or a sleep. */
static inline void
worker_end_busy_time(struct weft_worker *worker)
{
	if (!worker->busy_since_ns)
		return;
	worker->busy_ns += worker->transport.now_ns - worker->busy_since_ns;
	worker->busy_since_ns = 0;
}

static inline uint32_t
worker_random(struct weft_worker *worker)
{
	uint32_t value;

	worker->environment->fill_random(worker->environment, &value, sizeof(value));
	return value;
}

/* Frees every endpoint for the application, and polls until the last has stopped lingering. */
void worker_wind_down(struct weft_worker *worker);

/* Gives the pool's unused excess back. Call it when TIMER_POOL fires. */
void worker_age_pool(struct weft_worker *worker);

/* Leaves a timer alone that is already set. */
static inline void
worker_start_timer(struct weft_worker *worker, enum worker_timer timer, uint64_t wait_ns)
{
	if (deadlines_get_ns(&worker->deadlines, timer) == NEVER)
		deadlines_set(&worker->deadlines, timer, worker->transport.now_ns + wait_ns);
}

/* Call it after a turn that may have freed blocks. */
static inline void
worker_watch_pool(struct weft_worker *worker)
{
	if (unlikely(pool_has_excess(&worker->transport.pool)))
		worker_start_timer(worker, TIMER_POOL, POOL_AGE_NS);
}

/* Sleeps, if the environment can, until weft_progress() may have work or for `timeout_ns`. */
static inline void
worker_sleep(struct weft_worker *worker, uint64_t timeout_ns)
{
	if (worker->environment->sleep)
		worker->environment->sleep(worker, timeout_ns);
}

/* weft_poll() and weft_progress(). */
unsigned worker_poll(struct weft_worker *worker, struct weft_event *events, unsigned capacity);
void worker_progress(struct weft_worker *worker);

#endif
