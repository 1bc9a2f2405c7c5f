#include "support/heap.h"

#include <malloc.h>
#include <stdlib.h>

static void *
heap_allocate(struct allocator *allocator, size_t bytes)
{
	(void)allocator;
	return malloc(bytes);
}

static void
heap_release(struct allocator *allocator, void *memory, size_t bytes)
{
	(void)allocator;
	(void)bytes;
	free(memory);
}

/* free() keeps every page below the highest one in use. */
static void
heap_trim(struct allocator *allocator)
{
	(void)allocator;
	malloc_trim(0);
}

struct allocator heap_allocator = { heap_allocate, heap_release, heap_trim };
