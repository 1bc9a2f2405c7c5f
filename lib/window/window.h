/*
 * The receive window of one flow: which sequence numbers have arrived, and the early ones' data.
 * Owning worker only. Sequence numbers wrap at 2^32.
 */
#ifndef WINDOW_WINDOW_H
#define WINDOW_WINDOW_H

#include <stdbool.h>
#include <stdint.h>

#include "support/allocator.h"

/* How far past the next expected number the window reaches. */
#define WINDOW_SPAN (1u << 20)

enum window_verdict {
	WINDOW_NEXT,
	WINDOW_EARLY,
	WINDOW_DUPLICATE, /* held, or up to 2^31 behind */
	WINDOW_OUTSIDE,
};

struct window {
	/* A bit for each slot of the ring, then the slots. NULL until something is held. */
	uint64_t *occupied;
	uint32_t capacity; /* 0 or a power of two */
	uint32_t next;
	uint32_t stored; /* how many early numbers */
	uint32_t end; /* one past the highest held number, while any is held */
};

/* Held numbers from next + start up to, but without, next + end. */
struct window_range {
	uint32_t start;
	uint32_t end;
};

void window_init(struct window *window, uint32_t first);

static inline bool
window_has(const struct window *window, uint32_t sequence)
{
	uint32_t slot = sequence & (window->capacity - 1);

	return sequence - window->next < window->capacity &&
	       window->occupied[slot / 64] >> (slot % 64) & 1;
}

static inline enum window_verdict
window_classify(const struct window *window, uint32_t sequence)
{
	uint32_t ahead = sequence - window->next;

	if (ahead >= WINDOW_SPAN)
		return (int32_t)ahead < 0 ? WINDOW_DUPLICATE : WINDOW_OUTSIDE;
	if (window->stored && window_has(window, sequence))
		return WINDOW_DUPLICATE;
	return ahead == 0 ? WINDOW_NEXT : WINDOW_EARLY;
}

/* Passes the next number without storing it. Then call window_pop() until it gives NULL. */
static inline void
window_advance(struct window *window)
{
	window->next++;
}

/* Holds an item, not NULL, for an early number. -ENOMEM changes nothing. */
int window_store(struct window *window, uint32_t sequence, void *item, struct allocator *allocator);

/* If the next number is held, passes it and returns its item. */
void *window_pop(struct window *window);

/* Fills at most `capacity` ranges, lowest first from next + `from`, and returns how many. */
unsigned window_ranges(const struct window *window, uint32_t from, struct window_range *ranges,
		       unsigned capacity);

/* The `from` for window_ranges() that gives the highest `count` ranges. */
uint32_t window_highest_ranges(const struct window *window, unsigned count);

/* Removes and returns the highest held item, or NULL: for taking the window down. */
void *window_evict(struct window *window);

/* Gives the ring back if nothing is held. */
void window_trim(struct window *window, struct allocator *allocator);

#endif
