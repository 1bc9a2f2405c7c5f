/* A seeded generator (SplitMix64), so that a test repeats exactly. Any seed is good, even 0. */
#ifndef TEST_SUPPORT_RANDOM_H
#define TEST_SUPPORT_RANDOM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct random {
	uint64_t state;
};

static inline uint64_t
random_next(struct random *random)
{
	uint64_t mixed = random->state += UINT64_C(0x9e3779b97f4a7c15);

	mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
	return mixed ^ mixed >> 31;
}

/* `bound` is not 0. */
static inline uint64_t
random_below(struct random *random, uint64_t bound)
{
	return random_next(random) % bound;
}

/* From 0 to `most`, with every order of magnitude about equally likely. */
static inline uint64_t
random_size(struct random *random, uint64_t most)
{
	unsigned bits = 64 - __builtin_clzll(most | 1);

	return random_below(random, (most >> random_below(random, bits)) + 1);
}

static inline bool
random_percent(struct random *random, unsigned percent)
{
	return random_below(random, 100) < percent;
}

static inline void
random_fill(struct random *random, void *memory, size_t bytes)
{
	for (size_t offset = 0; offset < bytes; offset += sizeof(uint64_t)) {
		uint64_t word = random_next(random);
		size_t left = bytes - offset;

		memcpy((uint8_t *)memory + offset, &word,
		       left < sizeof(word) ? left : sizeof(word));
	}
}

#endif
