#include "epstate/epstate.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#define CAPACITY_MIN 16u

static void
release_slots(struct epstate *table)
{
	if (table->slots)
		table->allocator->release(table->allocator, table->slots,
					  table->capacity * sizeof(*table->slots));
}

static bool
grow(struct epstate *table)
{
	uint32_t capacity = table->capacity ? 2 * table->capacity : CAPACITY_MIN;

	if (table->capacity == table->limit)
		return false;
	if (capacity > table->limit)
		capacity = table->limit;

	struct epstate_slot *slots =
		table->allocator->allocate(table->allocator, capacity * sizeof(*slots));

	if (!slots)
		return false;
	if (table->slots)
		memcpy(slots, table->slots, table->touched * sizeof(*slots));
	release_slots(table);
	table->slots = slots;
	table->capacity = capacity;
	return true;
}

static bool
has_holes(const struct epstate *table)
{
	return table->count < table->touched;
}

void
epstate_init(struct epstate *table, uint32_t base, uint32_t limit, struct allocator *allocator)
{
	*table = (struct epstate){
		.allocator = allocator,
		.base = base,
		.limit = limit < EPSTATE_LIMIT_MAX ? limit : EPSTATE_LIMIT_MAX,
	};
}

void
epstate_destroy(struct epstate *table)
{
	release_slots(table);
	epstate_init(table, table->base, table->limit, table->allocator);
}

int
epstate_add(struct epstate *table, void *entry, uint32_t *index)
{
	uint32_t slot;

	if (table->touched < table->capacity || grow(table)) {
		slot = table->touched++;
	} else if (has_holes(table)) {
		slot = table->oldest_hole;
		table->oldest_hole = table->slots[slot].next_hole;
	} else {
		return table->count == table->limit ? -ENOSPC : -ENOMEM;
	}
	table->slots[slot] = (struct epstate_slot){ .entry = entry };
	table->count++;
	*index = table->base + slot;
	return 0;
}

void
epstate_remove(struct epstate *table, uint32_t index)
{
	uint32_t slot = index - table->base;

	if (!epstate_find(table, index))
		return;
	if (has_holes(table))
		table->slots[table->newest_hole].next_hole = slot;
	else
		table->oldest_hole = slot;
	table->newest_hole = slot;
	table->slots[slot].entry = NULL;
	table->count--;
}
