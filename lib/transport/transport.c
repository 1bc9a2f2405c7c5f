#include "transport/transport.h"

/*
 * A window ring of up to this size is never refused: a long message that has its room would crawl
 * if it could take nothing early.
 */
#define SMALL_WINDOW_BYTES 1100

/* One stray sequence number can ask for a window's largest ring, so the budget counts rings. */
static void *
allocate_window(struct allocator *allocator, size_t bytes)
{
	struct transport *transport = container_of(allocator, struct transport, window_allocator);

	if (bytes > SMALL_WINDOW_BYTES && !budget_admits(&transport->budget, BUDGET_EARLY, bytes))
		return NULL;

	void *memory = pool_allocate(&transport->pool, bytes);

	if (memory)
		transport->budget.short_bytes += bytes;
	return memory;
}

static void
release_window(struct allocator *allocator, void *memory, size_t bytes)
{
	struct transport *transport = container_of(allocator, struct transport, window_allocator);

	transport->budget.short_bytes -= bytes;
	pool_release(&transport->pool, memory, bytes);
}

void
transport_init(struct transport *transport, struct allocator *allocator, uint64_t budget_bytes,
	       uint32_t message_limit_bytes)
{
	*transport = (struct transport){
		.message_limit_bytes = message_limit_bytes,
		.budget = budget_make(budget_bytes, message_limit_bytes),
		.window_allocator = { allocate_window, release_window },
	};
	TAILQ_INIT(&transport->room_queue);
	pool_init(&transport->pool, allocator, budget_bytes / 2);
}
