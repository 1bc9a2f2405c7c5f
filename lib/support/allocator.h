/* Memory is passed in, so that a worker can bound it and a test can count it or make it fail. */
#ifndef SUPPORT_ALLOCATOR_H
#define SUPPORT_ALLOCATOR_H

#include <stddef.h>

/* An implementation embeds this in its own struct. */
struct allocator {
	/* Uninitialised and aligned to 16 bytes, or NULL. */
	void *(*allocate)(struct allocator *allocator, size_t bytes);
	/* `bytes` is what was asked for. Never called with NULL. */
	void (*release)(struct allocator *allocator, void *memory, size_t bytes);
	/* May be NULL. Returns released pages to the system, which is slow. */
	void (*trim)(struct allocator *allocator);
};

#endif
