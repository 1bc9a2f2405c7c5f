/*
 * Chunks tile the region. Each knows its own size and its predecessor's, so both neighbours are one
 * step away, and no two free chunks ever touch. Bitmaps over the bins find a fit without a search.
 */
#include "arena/arena.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include <weft.h>

struct arena_chunk {
	size_t previous_bytes; /* 0 in the first chunk */
	size_t bytes; /* with this header, plus IN_USE */
	/* In a bin; otherwise the message starts here. */
	struct arena_chunk *next_in_bin;
	struct arena_chunk *previous_in_bin;
};

#define IN_USE ((size_t)1)
#define ALIGNMENT ((size_t)16)
#define HEADER_BYTES offsetof(struct arena_chunk, next_in_bin)
#define CHUNK_BYTES_MIN sizeof(struct arena_chunk)

_Static_assert(HEADER_BYTES % ALIGNMENT == 0, "messages must be aligned like their chunks");
_Static_assert(HEADER_BYTES + 3 * (ALIGNMENT - 1) <= WEFT_ARENA_OVERHEAD,
	       "the overhead covers a header, rounding, and both ends of the region");

/* Bins */

static unsigned
bin_of(size_t bytes)
{
	unsigned level = 63 - __builtin_clzll(bytes);

	return level * ARENA_STEPS + (bytes >> (level - ARENA_STEP_BITS)) % ARENA_STEPS;
}

static void
bin_insert(struct arena *arena, struct arena_chunk *chunk)
{
	unsigned bin = bin_of(chunk->bytes);

	chunk->previous_in_bin = NULL;
	chunk->next_in_bin = arena->bins[bin];
	if (chunk->next_in_bin)
		chunk->next_in_bin->previous_in_bin = chunk;
	arena->bins[bin] = chunk;
	arena->filled_steps[bin / ARENA_STEPS] |= 1u << bin % ARENA_STEPS;
	arena->filled_levels |= UINT64_C(1) << bin / ARENA_STEPS;
}

static void
bin_remove(struct arena *arena, const struct arena_chunk *chunk)
{
	if (chunk->next_in_bin)
		chunk->next_in_bin->previous_in_bin = chunk->previous_in_bin;
	if (chunk->previous_in_bin) {
		chunk->previous_in_bin->next_in_bin = chunk->next_in_bin;
		return;
	}

	unsigned bin = bin_of(chunk->bytes);

	arena->bins[bin] = chunk->next_in_bin;
	if (arena->bins[bin])
		return;
	arena->filled_steps[bin / ARENA_STEPS] &= ~(1u << bin % ARENA_STEPS);
	if (!arena->filled_steps[bin / ARENA_STEPS])
		arena->filled_levels &= ~(UINT64_C(1) << bin / ARENA_STEPS);
}

/* The first chunk of the size's own bin if it fits; any chunk of a higher bin does. */
static struct arena_chunk *
bin_find(const struct arena *arena, size_t bytes)
{
	unsigned bin = bin_of(bytes);
	unsigned level = bin / ARENA_STEPS;

	if (arena->bins[bin] && arena->bins[bin]->bytes >= bytes)
		return arena->bins[bin];

	unsigned steps = arena->filled_steps[level] & ~1u << bin % ARENA_STEPS;

	if (!steps) {
		uint64_t levels = arena->filled_levels & ~UINT64_C(1) << level;

		if (!levels)
			return NULL;
		level = __builtin_ctzll(levels);
		steps = arena->filled_steps[level];
	}
	return arena->bins[level * ARENA_STEPS + __builtin_ctz(steps)];
}

/* Chunks */

static struct arena_chunk *
chunk_at(void *base, size_t offset)
{
	return (struct arena_chunk *)((uint8_t *)base + offset);
}

static void
make_free(struct arena *arena, struct arena_chunk *chunk, size_t bytes)
{
	chunk->bytes = bytes;
	if ((uint8_t *)chunk + bytes < arena->end)
		chunk_at(chunk, bytes)->previous_bytes = bytes;
}

/* Makes `chunk`, or nothing, the carving or the gathering chunk, and bins the one that was. */
static void
replace(struct arena *arena, struct arena_chunk **role, struct arena_chunk *chunk)
{
	if (*role)
		bin_insert(arena, *role);
	*role = chunk;
}

/* Takes a free chunk from wherever it is kept. */
static void
withdraw(struct arena *arena, const struct arena_chunk *chunk)
{
	if (chunk == arena->gathering)
		arena->gathering = NULL;
	else if (chunk == arena->carving)
		arena->carving = NULL;
	else
		bin_remove(arena, chunk);
}

static bool
find_room(struct arena *arena, size_t bytes)
{
	replace(arena, &arena->gathering, NULL);

	struct arena_chunk *chunk = bin_find(arena, bytes);

	if (!chunk)
		return false;
	bin_remove(arena, chunk);
	replace(arena, &arena->carving, chunk);
	return true;
}

int
arena_attach(struct arena *arena, void *region, size_t bytes)
{
	size_t skipped_bytes = -(uintptr_t)region % ALIGNMENT;

	if (arena->region)
		return -EBUSY;
	if (!region || bytes < skipped_bytes + CHUNK_BYTES_MIN || bytes > PTRDIFF_MAX)
		return -EINVAL;

	struct arena_chunk *whole = chunk_at(region, skipped_bytes);

	whole->previous_bytes = 0;
	whole->bytes = (bytes - skipped_bytes) / ALIGNMENT * ALIGNMENT;
	arena->carving = whole;
	arena->end = (uint8_t *)whole + whole->bytes;
	arena->region = region;
	arena->region_bytes = bytes;
	return 0;
}

int
arena_detach(struct arena *arena, void **region, size_t *bytes)
{
	if (!arena->region)
		return -ENOENT;
	if (arena->used_bytes)
		return -EBUSY;
	*region = arena->region;
	*bytes = arena->region_bytes;
	memset(arena, 0, sizeof(*arena));
	return 0;
}

void *
arena_allocate(struct arena *arena, size_t bytes)
{
	if (bytes == 0 || bytes > arena->region_bytes)
		return NULL;

	size_t taken_bytes = HEADER_BYTES + (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;

	if ((!arena->carving || arena->carving->bytes < taken_bytes) &&
	    !find_room(arena, taken_bytes))
		return NULL;

	struct arena_chunk *chunk = arena->carving;
	size_t left_bytes = chunk->bytes - taken_bytes;

	if (left_bytes < CHUNK_BYTES_MIN) {
		taken_bytes = chunk->bytes;
		arena->carving = NULL;
	} else {
		arena->carving = chunk_at(chunk, taken_bytes);
		arena->carving->previous_bytes = taken_bytes;
		make_free(arena, arena->carving, left_bytes);
	}
	chunk->bytes = taken_bytes | IN_USE;
	arena->used_bytes += taken_bytes;
	return (uint8_t *)chunk + HEADER_BYTES;
}

void
arena_free(struct arena *arena, void *memory)
{
	struct arena_chunk *chunk = (struct arena_chunk *)((uint8_t *)memory - HEADER_BYTES);
	size_t bytes = chunk->bytes & ~IN_USE;
	struct arena_chunk *next = chunk_at(chunk, bytes);
	struct arena_chunk *previous =
		(struct arena_chunk *)((uint8_t *)chunk - chunk->previous_bytes);

	arena->used_bytes -= bytes;
	if ((uint8_t *)next < arena->end && !(next->bytes & IN_USE)) {
		withdraw(arena, next);
		bytes += next->bytes;
	}
	/* The first chunk is its own predecessor, and still marked in use. */
	if (!(previous->bytes & IN_USE)) {
		withdraw(arena, previous);
		bytes += previous->bytes;
		chunk = previous;
	}
	make_free(arena, chunk, bytes);
	replace(arena, arena->carving ? &arena->gathering : &arena->carving, chunk);
}
