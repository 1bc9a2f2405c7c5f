/* Sets of queue ids: as a value, and in a form that threads share. */
#ifndef DRIVERS_STEERING_QUEUE_SET_H
#define DRIVERS_STEERING_QUEUE_SET_H

#include <stdatomic.h>

#include "link/link.h"

__extension__ typedef unsigned __int128 queue_set;

/* Each half is read atomically, which does, since no change concerns both. */
struct shared_queue_set {
	_Atomic uint64_t halves[2];
};

_Static_assert(LINK_QUEUES_MAX <= 128, "a bit for each queue");

static inline queue_set
queue_set_of(unsigned id)
{
	return (queue_set)1 << id;
}

static inline bool
queue_set_has_several(queue_set set)
{
	return (set & (set - 1)) != 0;
}

/* The set must not be empty. */
static inline unsigned
queue_set_first(queue_set set)
{
	return (uint64_t)set ? __builtin_ctzll((uint64_t)set)
			     : 64 + __builtin_ctzll((uint64_t)(set >> 64));
}

static inline unsigned
queue_set_pop(queue_set *set)
{
	unsigned id = queue_set_first(*set);

	*set &= *set - 1;
	return id;
}

static inline queue_set
queue_set_read(struct shared_queue_set *set)
{
	return atomic_load(&set->halves[0]) | (queue_set)atomic_load(&set->halves[1]) << 64;
}

/* Reads and empties it. Writes nothing if it is empty. */
static inline queue_set
queue_set_take(struct shared_queue_set *set)
{
	queue_set taken = 0;

	for (unsigned half = 0; half < 2; half++)
		if (atomic_load(&set->halves[half]))
			taken |= (queue_set)atomic_exchange(&set->halves[half], 0) << 64 * half;
	return taken;
}

static inline void
queue_set_put(struct shared_queue_set *set, unsigned id, bool member)
{
	uint64_t bit = UINT64_C(1) << id % 64;

	if (member)
		atomic_fetch_or(&set->halves[id / 64], bit);
	else
		atomic_fetch_and(&set->halves[id / 64], ~bit);
}

#endif
