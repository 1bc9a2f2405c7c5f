/* Which of the latest packet numbers have been seen (RFC 6479). Older ones all count as seen. */
#ifndef CRYPTO_REPLAY_H
#define CRYPTO_REPLAY_H

#include <stdbool.h>
#include <stdint.h>

#define REPLAY_WORDS 128u

/* Low packets wait in a switch while high ones overtake them, so it reaches far back. */
#define REPLAY_REACH ((REPLAY_WORDS - 1) * 64)

/* The packet numbers that have been seen lately. It starts zeroed. */
struct replay {
	uint64_t highest;
	uint64_t seen[REPLAY_WORDS];
};

static inline bool
replay_has_seen(const struct replay *replay, uint64_t number)
{
	return number <= replay->highest &&
	       (replay->highest - number >= REPLAY_REACH ||
		replay->seen[number / 64 % REPLAY_WORDS] >> number % 64 & 1);
}

/* Records the number of an authentic packet that has not been seen before. */
static inline void
replay_note(struct replay *replay, uint64_t number)
{
	if (number > replay->highest) {
		uint64_t words = number / 64 - replay->highest / 64;

		for (uint64_t i = 0; i < words && i < REPLAY_WORDS; i++)
			replay->seen[(number / 64 - i) % REPLAY_WORDS] = 0;
		replay->highest = number;
	}
	replay->seen[number / 64 % REPLAY_WORDS] |= UINT64_C(1) << number % 64;
}

#endif
