#include "base/pool.h"

void
pool_init(struct pool *pool, struct allocator *upstream, size_t spare_limit_bytes)
{
	*pool = (struct pool){ .upstream = upstream, .spare_limit_bytes = spare_limit_bytes };
}

void
pool_drain(struct pool *pool)
{
	for (unsigned size_class = 0; size_class < POOL_CLASSES; size_class++) {
		size_t bytes = pool_class_bytes(size_class);

		while (pool->spare[size_class])
			pool->upstream->release(pool->upstream, pool_allocate(pool, bytes), bytes);
	}
}

void *
pool_grow(struct pool *pool, unsigned size_class)
{
	if (pool->spare_bytes > pool->spare_limit_bytes)
		pool_drain(pool);
	return pool->upstream->allocate(pool->upstream, pool_class_bytes(size_class));
}
