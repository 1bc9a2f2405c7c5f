/*
 * The deadlines of numbered timers, in a tournament tree. An inner node only bounds the deadlines
 * below it, and is raised when its time comes. So putting a timer off, as every exchange does, is
 * one store, and touches no other endpoint's memory.
 */
#ifndef ENGINE_DEADLINES_H
#define ENGINE_DEADLINES_H

#include "support/allocator.h"
#include "support/util.h"

#define DEADLINES_FAN_OUT 8
#define DEADLINES_NONE UINT32_MAX

struct deadlines {
	uint64_t *nodes_ns; /* laid out as a heap, whose leaves are the timers */
	uint32_t first_leaf;
	uint32_t capacity;
};

/*
 * Makes room for the timers below `count`; new ones have the deadline NEVER. Start from a zeroed
 * struct. -ENOMEM changes nothing.
 */
int deadlines_reserve(struct deadlines *deadlines, uint32_t count, struct allocator *allocator);
void deadlines_destroy(struct deadlines *deadlines, struct allocator *allocator);

static inline uint64_t
deadlines_get_ns(const struct deadlines *deadlines, uint32_t timer)
{
	return deadlines->nodes_ns[deadlines->first_leaf + timer];
}

static inline void
deadlines_set(struct deadlines *deadlines, uint32_t timer, uint64_t deadline_ns)
{
	uint64_t *nodes_ns = deadlines->nodes_ns;
	uint32_t node = deadlines->first_leaf + timer;

	do
		nodes_ns[node] = deadline_ns;
	while (node && unlikely(deadline_ns < nodes_ns[node = (node - 1) / DEADLINES_FAN_OUT]));
}

/* No timer is due before this time. Perhaps none is due then either. */
static inline uint64_t
deadlines_bound_ns(const struct deadlines *deadlines)
{
	return deadlines->nodes_ns[0];
}

/* A timer that is due at this time, or DEADLINES_NONE. The longer overdue tend to come first. */
uint32_t deadlines_find_due(struct deadlines *deadlines, uint64_t now_ns);

/* The earliest deadline, exactly. */
uint64_t deadlines_earliest_ns(struct deadlines *deadlines);

#endif
