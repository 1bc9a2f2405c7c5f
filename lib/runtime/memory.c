#include "runtime/memory.h"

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

struct allocator memory_heap = { .allocate = heap_allocate, .release = heap_release };
