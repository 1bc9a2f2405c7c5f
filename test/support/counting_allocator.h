/* An allocator that counts what is out, checks the size given back, and fails on request. */
#ifndef TEST_SUPPORT_COUNTING_ALLOCATOR_H
#define TEST_SUPPORT_COUNTING_ALLOCATOR_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/allocator.h"

struct counting_allocator {
	struct allocator allocator;
	size_t live_bytes;
	uint64_t allocations;
	uint64_t refusals;
	bool failing; /* refuses everything while set */
};

#define COUNTING_HEADER_BYTES 16

static inline void *
counting_allocate(struct allocator *allocator, size_t bytes)
{
	struct counting_allocator *counting = (struct counting_allocator *)allocator;
	uint8_t *block = counting->failing ? NULL : malloc(COUNTING_HEADER_BYTES + bytes);

	if (!block) {
		counting->refusals++;
		return NULL;
	}
	counting->allocations++;
	counting->live_bytes += bytes;
	memcpy(block, &bytes, sizeof(bytes));
	/* Fresh memory is often zero, which would hide a missing initialisation. */
	return memset(block + COUNTING_HEADER_BYTES, 0xa5, bytes);
}

static inline void
counting_release(struct allocator *allocator, void *memory, size_t bytes)
{
	uint8_t *block = (uint8_t *)memory - COUNTING_HEADER_BYTES;
	size_t allocated_bytes;

	memcpy(&allocated_bytes, block, sizeof(allocated_bytes));
	if (bytes != allocated_bytes) {
		fprintf(stderr, "a block of %zu bytes was released as %zu\n", allocated_bytes,
			bytes);
		abort();
	}
	((struct counting_allocator *)allocator)->live_bytes -= bytes;
	free(block);
}

static inline struct counting_allocator
counting_allocator_make(void)
{
	return (struct counting_allocator){ .allocator = { counting_allocate, counting_release } };
}

#endif
