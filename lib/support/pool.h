/*
 * Keeps freed blocks by size, so that a worker's steady state never reaches malloc.
 * Owning worker only. A block is at most a quarter larger than what was asked for.
 */
#ifndef SUPPORT_POOL_H
#define SUPPORT_POOL_H

#include <stdbool.h>

#include "support/allocator.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(memory, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(memory, bytes) ((void)0)
#endif

#define POOL_SMALLEST_BITS 6
#define POOL_CLASSES (4 * (32 - POOL_SMALLEST_BITS) + 1)

struct pool_block {
	struct pool_block *next;
};

struct pool {
	struct allocator *upstream;
	size_t spare_bytes; /* of both lists */
	size_t spare_limit_bytes; /* with more spare than this, pool_grow() drains the pool */
	size_t kept_bytes; /* spare bytes beyond this are an excess, which pool_age() frees */
	struct pool_block *spare[POOL_CLASSES];
	struct pool_block *unused[POOL_CLASSES]; /* spare ever since pool_age() */
};

void pool_init(struct pool *pool, struct allocator *upstream, size_t spare_limit_bytes);

/* Gives every spare block back. Blocks in use stay valid. */
void pool_drain(struct pool *pool);

/*
 * Gives back the excess that has stayed unused since the last call, so a load that comes and goes
 * keeps its blocks. Returns false after a batch, if there is more: call it again.
 */
bool pool_age(struct pool *pool);

/* The slow path of an allocation: takes an unused block, or asks upstream. */
void *pool_grow(struct pool *pool, unsigned size_class);

static inline bool
pool_has_excess(const struct pool *pool)
{
	return pool->spare_bytes > pool->kept_bytes;
}

/* Four classes to each doubling. */
static inline unsigned
pool_class(size_t bytes)
{
	if (bytes <= 1u << POOL_SMALLEST_BITS)
		return 0;

	unsigned bits = 63 - __builtin_clzll(bytes - 1);

	return 4 * (bits - POOL_SMALLEST_BITS) + ((bytes - 1) >> (bits - 2)) - 3;
}

static inline size_t
pool_class_bytes(unsigned size_class)
{
	return (size_t)(4 + size_class % 4) << (size_class / 4 + POOL_SMALLEST_BITS - 2);
}

/* Takes the first block of a list that is not empty. */
static inline void *
pool_take(struct pool *pool, struct pool_block **lists, unsigned size_class)
{
	struct pool_block *block = lists[size_class];

	ASAN_UNPOISON_MEMORY_REGION(block, pool_class_bytes(size_class));
	lists[size_class] = block->next;
	__builtin_prefetch(block->next, 1); /* a stream's copies have left the cache by now */
	pool->spare_bytes -= pool_class_bytes(size_class);
	return block;
}

/* At most 4 GiB. Uninitialised and aligned to 16 bytes, or NULL. */
static inline void *
pool_allocate(struct pool *pool, size_t bytes)
{
	unsigned size_class = pool_class(bytes);

	if (__builtin_expect(!pool->spare[size_class], false))
		return pool_grow(pool, size_class);
	return pool_take(pool, pool->spare, size_class);
}

static inline void
pool_release(struct pool *pool, void *memory, size_t bytes)
{
	unsigned size_class = pool_class(bytes);
	struct pool_block *block = memory;

	block->next = pool->spare[size_class];
	pool->spare[size_class] = block;
	pool->spare_bytes += pool_class_bytes(size_class);
	ASAN_POISON_MEMORY_REGION(block, pool_class_bytes(size_class));
}

#endif
