/*
 * The buffered-send arena: an allocator inside the user's region, in which every call takes
 * constant time. Owning worker only.
 *
 * An allocation takes at most WEFT_ARENA_OVERHEAD bytes beyond its length, and that also pays for
 * aligning the region: an empty arena as large as the sum of these holds them all, in any order.
 */
#ifndef ARENA_ARENA_H
#define ARENA_ARENA_H

#include <stddef.h>
#include <stdint.h>

/* Free chunks are binned by the highest bit of their size, then by the three bits below it. */
#define ARENA_LEVELS 64
#define ARENA_STEP_BITS 3
#define ARENA_STEPS (1u << ARENA_STEP_BITS)

struct arena_chunk;

/* An arena that is all zero is detached. */
struct arena {
	size_t used_bytes; /* with overhead; 0 exactly when the arena is empty */
	/*
	 * Two free chunks stay out of the bins: the one being carved and the one freed last. While
	 * messages are freed in the order they were sent, only these two change.
	 */
	struct arena_chunk *carving;
	struct arena_chunk *gathering;
	uint8_t *end;
	void *region;
	size_t region_bytes;
	uint64_t filled_levels;
	uint8_t filled_steps[ARENA_LEVELS];
	struct arena_chunk *bins[ARENA_LEVELS * ARENA_STEPS];
};

/* -EBUSY if it has a region; -EINVAL if this one could not hold a single byte. */
int arena_attach(struct arena *arena, void *region, size_t bytes);

/* Gives back what was attached. -EBUSY while not empty; -ENOENT if detached. */
int arena_detach(struct arena *arena, void **region, size_t *bytes);

/*
 * `bytes` is not 0. Aligned to 16 bytes, or NULL if detached or without room. A gap that is less
 * than an eighth larger than needed may be overlooked while there are other gaps.
 */
void *arena_allocate(struct arena *arena, size_t bytes);

/* Allocations may be freed in any order. */
void arena_free(struct arena *arena, void *memory);

#endif
