/*
 * Virtual time. All that happens is a timer on one agenda, so idle time and idle hosts cost
 * nothing, and a run depends on its seed alone.
 */
#ifndef SIM_WORLD_H
#define SIM_WORLD_H

#include <inttypes.h>

#include "support/util.h"
#include "test/support/random.h"

/* Embed it, zeroed but for `fire`. Timers that are due together fire in the order they were set. */
struct timer {
	void (*fire)(struct timer *timer);
	uint64_t at_ns;
	size_t place; /* in the agenda, from 1; 0 while not set */
};

struct world {
	uint64_t now_ns;
	uint64_t seed;
	struct random random;
	bool tracing;
};

extern struct world world;

void world_begin(uint64_t seed);
void world_end(void);

/* Fires the next timer. If none is due by `deadline_ns`, moves time there and returns false. */
bool world_step(uint64_t deadline_ns);

/* Sets or moves a timer. NEVER cancels it. */
void timer_set(struct timer *timer, uint64_t at_ns);

/* As timer_set(), but never puts it off. */
void timer_hasten(struct timer *timer, uint64_t at_ns);

static inline bool
chance(double probability)
{
	return probability > 0 && (double)(random_next(&world.random) >> 11) < probability * 0x1p53;
}

/* Both ends included. */
static inline uint64_t
between(uint64_t least, uint64_t most)
{
	return least + random_below(&world.random, most - least + 1);
}

/* Likewise, with small values as likely as large ones. */
static inline uint64_t
scaled_between(uint64_t least, uint64_t most)
{
	return least + random_size(&world.random, most - least);
}

/* Zeroed, and never NULL. */
void *new_zeroed(size_t bytes);

/* Makes room for one more after `count` elements, in an array that only this has allocated. */
void *array_extend(void *array, size_t count, size_t element_bytes);

/* Frees memory so that a stale reader sees the wrong bytes, even without a sanitizer. */
void scribble_and_free(void *memory, size_t bytes);

void world_print(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void world_fail(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

#define trace(...) (world.tracing ? world_print(__VA_ARGS__) : (void)0)
#define require(condition, ...) \
	((condition) ? (void)0 : world_fail(__FILE__, __LINE__, __VA_ARGS__))

#define expect(condition) require(condition, "expected %s", #condition)
#define expect_that(left, relation, right) \
	do { \
		int64_t left_value = (int64_t)(left), right_value = (int64_t)(right); \
		require(left_value relation right_value, \
			"expected %s, but they are %" PRId64 " and %" PRId64, \
			#left " " #relation " " #right, left_value, right_value); \
	} while (0)

#endif
