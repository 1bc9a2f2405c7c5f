/* An environment for real workers in which a run repeats: the program moves the clock itself. */
#ifndef TEST_SUPPORT_MANUAL_CLOCK_H
#define TEST_SUPPORT_MANUAL_CLOCK_H

#include "engine/environment.h"
#include "support/util.h"
#include "test/support/random.h"

static uint64_t clock_ns = SECOND_NS;

static inline uint64_t
manual_clock_read(struct environment *environment __rte_unused)
{
	return clock_ns;
}

static inline void
manual_clock_fill_random(struct environment *environment __rte_unused, void *bytes, size_t length)
{
	static struct random generator;

	random_fill(&generator, bytes, length);
}

static inline struct environment
manual_clock_environment(struct allocator *allocator)
{
	return (struct environment){ manual_clock_read, manual_clock_fill_random, allocator };
}

#endif
