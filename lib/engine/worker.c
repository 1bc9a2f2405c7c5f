#include "engine/worker.h"

#include <errno.h>
#include <inttypes.h>

#include "engine/endpoint.h"
#include "support/error.h"

/* Leaves every rank of the budget room for some segments, beside a longest message. */
#define BUDGET_MIN_BYTES (4 * (uint64_t)WIRE_CREDIT_MIN)
#define ENDPOINT_LIMIT_DEFAULT 131072
#define POOL_BATCH_EVERY_NS MS_NS

static int
complete_options(struct weft_worker_options *options)
{
	if (!options->message_limit_bytes)
		options->message_limit_bytes = WEFT_MESSAGE_LIMIT_DEFAULT;
	if (!options->endpoint_limit)
		options->endpoint_limit = ENDPOINT_LIMIT_DEFAULT;

	uint64_t least_bytes = MAX(2 * (uint64_t)options->message_limit_bytes, BUDGET_MIN_BYTES);

	if (!options->budget_bytes)
		options->budget_bytes = MAX(WEFT_BUDGET_DEFAULT, least_bytes);
	if (options->message_limit_bytes > WEFT_MESSAGE_LIMIT_MAX)
		return error_set(-EINVAL, "message_limit_bytes must be at most %u",
				 WEFT_MESSAGE_LIMIT_MAX);
	if (options->endpoint_limit > EPSTATE_LIMIT_MAX)
		return error_set(-EINVAL, "endpoint_limit must be at most %u", EPSTATE_LIMIT_MAX);
	if (options->budget_bytes < least_bytes)
		return error_set(-EINVAL,
				 "budget_bytes must be at least %" PRIu64
				 " for a message limit of %u",
				 least_bytes, options->message_limit_bytes);
	return 0;
}

static int
start_cookies(struct weft_worker *worker)
{
	uint8_t key[KEYED_HASH_KEY_BYTES];

	worker->environment->fill_random(worker->environment, key, sizeof(key));
	worker->cookie_time_mask = (uint64_t)worker_random(worker) << 32;
	return keyed_hash_init(&worker->cookie_hash, key);
}

static void
fill_random(struct transport *transport, void *bytes, size_t length)
{
	struct environment *environment = worker_of(transport)->environment;

	environment->fill_random(environment, bytes, length);
}

int
worker_create(struct environment *environment, const struct weft_worker_options *options,
	      struct weft_worker **worker)
{
	struct allocator *allocator = environment->allocator;
	struct weft_worker_options complete = *options;
	int error = complete_options(&complete);

	if (error)
		return error;

	struct weft_worker *fresh = allocator->allocate(allocator, sizeof(*fresh));

	if (!fresh)
		return error_set(-ENOMEM, "out of memory");
	*fresh = (struct weft_worker){ .environment = environment };
	TAILQ_INIT(&fresh->with_events);
	transport_init(&fresh->transport, allocator, complete.budget_bytes,
		       complete.message_limit_bytes);
	fresh->transport.fill_random = fill_random;
	epstate_init(&fresh->table, worker_random(fresh), complete.endpoint_limit, allocator);
	fresh->created_ns = worker_read_clock(fresh);
	fresh->directory_seed = worker_random(fresh);
	if (deadlines_reserve(&fresh->deadlines, TIMER_ENDPOINTS, allocator) ||
	    directory_init(&fresh->directories[BY_PEER_TOKEN], allocator) ||
	    directory_init(&fresh->directories[BY_CHANNEL], allocator) || start_cookies(fresh)) {
		worker_destroy(fresh);
		return error_set(-ENOMEM, "out of memory");
	}
	*worker = fresh;
	return 0;
}

void
worker_age_pool(struct weft_worker *worker)
{
	if (pool_age(&worker->transport.pool))
		worker_watch_pool(worker);
	else
		worker_start_timer(worker, TIMER_POOL, POOL_BATCH_EVERY_NS);
}

void
worker_wind_down(struct weft_worker *worker)
{
	worker_read_clock(worker);
	for (struct attachment *attachment = worker->attachments; attachment;
	     attachment = attachment->next) {
		struct bound_port *port;

		LIST_FOREACH(port, &attachment->ports, link)
			port_listen(attachment, port, false);
	}
	ENDPOINT_FOREACH(endpoint, worker)
		endpoint_abandon(endpoint);
	for (;;) {
		worker_poll(worker, NULL, 0);
		if (!worker->table.count)
			return;
		worker_sleep(worker, NEVER);
	}
}

void
worker_destroy(struct weft_worker *worker)
{
	struct allocator *allocator = worker->environment->allocator;

	ENDPOINT_FOREACH(endpoint, worker) {
		connection_abandon(&endpoint->connection);
		endpoint_destroy(endpoint);
	}
	for (struct attachment *attachment; (attachment = worker->attachments);) {
		worker->attachments = attachment->next;
		attachment_destroy(worker, attachment);
	}
	keyed_hash_destroy(&worker->cookie_hash);
	for (unsigned lookup = 0; lookup < LOOKUPS; lookup++)
		directory_destroy(&worker->directories[lookup]);
	deadlines_destroy(&worker->deadlines, allocator);
	epstate_destroy(&worker->table);
	pool_drain(&worker->transport.pool);
	allocator->release(allocator, worker, sizeof(*worker));
}
