/* The endpoint-state table: from the index in a packet to its endpoint. Owning worker only. */
#ifndef EPSTATE_EPSTATE_H
#define EPSTATE_EPSTATE_H

#include <stdint.h>

#include "support/allocator.h"

#define EPSTATE_LIMIT_MAX (1u << 24)

struct epstate_slot {
	void *entry;
	uint32_t next_hole;
};

struct epstate {
	struct epstate_slot *slots;
	struct allocator *allocator;
	uint32_t base;
	uint32_t capacity;
	uint32_t limit;
	uint32_t count;
	uint32_t touched; /* slots from here on have never been used; below, count plus holes */
	uint32_t oldest_hole;
	uint32_t newest_hole;
};

/* Indexes run from `base`, wrapping at 2^32. Allocates nothing. */
void epstate_init(struct epstate *table, uint32_t base, uint32_t limit,
		  struct allocator *allocator);
void epstate_destroy(struct epstate *table);

/*
 * Takes the slot that has been free longest, so the table grows to its limit before it reuses a
 * hole, unless memory is short. `entry` is not NULL. -ENOSPC at the limit, or -ENOMEM, changes
 * nothing.
 */
int epstate_add(struct epstate *table, void *entry, uint32_t *index);

/* An index without an entry is ignored. */
void epstate_remove(struct epstate *table, uint32_t index);

/* Any index is safe. The entry is only a candidate: the caller checks its token and address. */
static inline void *
epstate_find(const struct epstate *table, uint32_t index)
{
	uint32_t slot = index - table->base;

	return slot < table->touched ? table->slots[slot].entry : NULL;
}

#endif
