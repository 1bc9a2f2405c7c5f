/* cmocka with the headers that it needs, and tests that run once for each of many seeds. */
#ifndef TEST_SUPPORT_SEEDED_H
#define TEST_SUPPORT_SEEDED_H

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "test/support/random.h"

struct seeded_property {
	void (*check)(struct random *random);
	uint64_t seed_count;
	uint64_t seed;
	bool running;
};

static inline void
seeded_run(void **state)
{
	struct seeded_property *property = *state;
	const char *replay = getenv("WEFT_SEED");
	uint64_t first = replay ? strtoull(replay, NULL, 0) : 1;

	property->running = true;
	for (uint64_t i = 0; i < (replay ? 1 : property->seed_count); i++) {
		property->seed = first + i;
		property->check(&(struct random){ property->seed });
	}
	property->running = false;
}

/* A failed assertion jumps out of the run, and cmocka still calls this. */
static inline int
seeded_report(void **state)
{
	const struct seeded_property *property = *state;

	if (property->running)
		print_error("replay with WEFT_SEED=%" PRIu64 "\n", property->seed);
	return 0;
}

/* An entry in a cmocka table, for `void function(struct random *)`. */
#define seeded_test(function, seeds) \
	{ \
		.name = #function, .test_func = seeded_run, .teardown_func = seeded_report, \
		.initial_state = &(struct seeded_property){ function, seeds }, \
	}

#endif
