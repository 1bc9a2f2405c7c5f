/* The real world, as one worker's environment. */
#ifndef WEFT_WORLD_H
#define WEFT_WORLD_H

#include "engine/worker.h"
#include "platform/clock.h"
#include "platform/sleeper.h"

struct real_world {
	/* The clock is written in every poll, so it shares its cache line with no other thread. */
	_Alignas(RTE_CACHE_LINE_SIZE) struct environment environment;
	struct quick_clock clock;
	uint64_t packets; /* in and out, at the last wait */
	uint64_t idle_since_ns;
	LIST_HEAD(, weft_tap) taps;
	_Alignas(RTE_CACHE_LINE_SIZE) struct sleeper sleeper;
};

static inline struct real_world *
real_world_of(const struct weft_worker *worker)
{
	return container_of(worker->environment, struct real_world, environment);
}

/* The environment's `sleep`. */
void real_sleep(struct weft_worker *worker, uint64_t timeout_ns);

#endif
