#include "support/pool.h"

#include <sys/param.h>

#include "support/units.h"

#define KEPT_MAX_BYTES (4 * MIB)

/* Freeing more at once would hold up a poll. */
#define AGE_BATCH_BLOCKS 4096
#define AGE_BATCH_BYTES (16 * MIB)

void
pool_init(struct pool *pool, struct allocator *upstream, size_t spare_limit_bytes)
{
	*pool = (struct pool){ .upstream = upstream,
			       .spare_limit_bytes = spare_limit_bytes,
			       .kept_bytes = MIN(spare_limit_bytes, KEPT_MAX_BYTES) };
}

static void
give_back(struct pool *pool, struct pool_block **lists, unsigned size_class)
{
	pool->upstream->release(pool->upstream, pool_take(pool, lists, size_class),
				pool_class_bytes(size_class));
}

void
pool_drain(struct pool *pool)
{
	for (unsigned size_class = 0; size_class < POOL_CLASSES; size_class++) {
		while (pool->spare[size_class])
			give_back(pool, pool->spare, size_class);
		while (pool->unused[size_class])
			give_back(pool, pool->unused, size_class);
	}
}

/* Returns whether that was all of it. */
static bool
give_back_excess(struct pool *pool)
{
	size_t before_bytes = pool->spare_bytes;
	unsigned left = AGE_BATCH_BLOCKS;

	for (unsigned size_class = POOL_CLASSES; size_class--;)
		while (pool->unused[size_class] && pool_has_excess(pool)) {
			if (!left-- || before_bytes - pool->spare_bytes >= AGE_BATCH_BYTES)
				return false;
			give_back(pool, pool->unused, size_class);
		}
	return true;
}

bool
pool_age(struct pool *pool)
{
	size_t before_bytes = pool->spare_bytes;
	bool is_done = give_back_excess(pool);

	if (pool->spare_bytes < before_bytes && pool->upstream->trim)
		pool->upstream->trim(pool->upstream);
	if (!is_done)
		return false;
	for (unsigned size_class = 0; size_class < POOL_CLASSES; size_class++)
		if (!pool->unused[size_class]) {
			pool->unused[size_class] = pool->spare[size_class];
			pool->spare[size_class] = NULL;
		}
	return true;
}

__attribute__((noinline)) void *
pool_grow(struct pool *pool, unsigned size_class)
{
	if (pool->unused[size_class])
		return pool_take(pool, pool->unused, size_class);
	if (pool->spare_bytes > pool->spare_limit_bytes)
		pool_drain(pool);
	return pool->upstream->allocate(pool->upstream, pool_class_bytes(size_class));
}
