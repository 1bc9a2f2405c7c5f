/* The public calls on a worker. */
#include <errno.h>
#include <stdlib.h>

#include <weft_tap.h>

#include "monitor/registry.h"
#include "platform/entropy.h"
#include "support/error.h"
#include "support/heap.h"
#include "support/sized.h"
#include "weft/world.h"

static uint64_t
real_now_ns(struct environment *environment)
{
	return quick_clock_now_ns(
		&container_of(environment, struct real_world, environment)->clock);
}

static void
real_fill_random(struct environment *environment __rte_unused, void *bytes, size_t length)
{
	entropy_fill(bytes, length);
}

static void
real_detach(struct environment *environment)
{
	struct real_world *world = container_of(environment, struct real_world, environment);

	while (!LIST_EMPTY(&world->taps))
		weft_tap_close(LIST_FIRST(&world->taps));
}

static void
real_destroy(struct environment *environment)
{
	struct real_world *world = container_of(environment, struct real_world, environment);

	sleeper_destroy(&world->sleeper);
	free(world);
}

int
weft_worker_create(const struct weft_worker_options *options, struct weft_worker **worker)
{
	struct weft_worker_options ours;
	int error = options_read(&ours, sizeof(ours), options);

	if (error)
		return error;

	struct real_world *world = aligned_alloc(RTE_CACHE_LINE_SIZE, sizeof(*world));

	if (!world)
		return error_set(-ENOMEM, "out of memory");
	*world = (struct real_world){ .environment = { real_now_ns, real_fill_random,
						       &heap_allocator, real_detach, real_destroy,
						       real_sleep } };
	error = sleeper_init(&world->sleeper);
	if (!error && (error = worker_create(&world->environment, &ours, worker)))
		sleeper_destroy(&world->sleeper);
	if (error) {
		free(world);
		return error;
	}
	error = registry_add_worker(*worker, ours.name ? ours.name : "main");
	if (error) {
		weft_worker_destroy(*worker);
		*worker = NULL;
	}
	return error;
}

void
weft_worker_destroy(struct weft_worker *worker)
{
	if (!worker)
		return;

	struct environment *environment = worker->environment;

	registry_lock();
	registry_remove((uintptr_t)worker);
	registry_unlock();
	if (environment->detach)
		environment->detach(environment);
	worker_wind_down(worker);
	worker_destroy(worker);
	if (environment->destroy)
		environment->destroy(environment);
}

int
weft_poll(struct weft_worker *worker, struct weft_event *events, unsigned capacity)
{
	return (int)worker_poll(worker, events, capacity);
}

void
weft_progress(struct weft_worker *worker)
{
	worker_progress(worker);
}

int
weft_arena_attach(struct weft_worker *worker, void *region, size_t bytes)
{
	return arena_attach(&worker->transport.arena, region, bytes);
}

int
weft_arena_detach(struct weft_worker *worker, uint64_t timeout_ns, void **region, size_t *bytes)
{
	uint64_t start_ns = worker_read_clock(worker);
	int error;

	while ((error = arena_detach(&worker->transport.arena, region, bytes)) == -EBUSY) {
		uint64_t waited_ns = worker->transport.now_ns - start_ns;

		if (waited_ns >= timeout_ns)
			return -ETIMEDOUT;
		worker_sleep(worker, timeout_ns - waited_ns);
		worker_progress(worker);
	}
	return error;
}
