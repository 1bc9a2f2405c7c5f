#include "app/perf/carriers/payload.h"

#include <stdlib.h>

#define WORD_BYTES sizeof(uint64_t)
#define STRIDE_WORDS (PAYLOAD_STRIDE_BYTES / WORD_BYTES)

/* The first and last fragments of a message can be of any length, so its ends are never skipped. */
#define END_BYTES 64u

static uint64_t
pattern_word(uint64_t index)
{
	return htole64((index + 1) * PAYLOAD_FACTOR);
}

bool
payload_init(struct payload *payload, uint32_t size_bytes)
{
	size_t words = PAYLOAD_POSITIONS + size_bytes / WORD_BYTES;

	payload->size_bytes = size_bytes;
	payload->pattern = malloc(words * WORD_BYTES);
	if (!payload->pattern)
		return false;
	for (size_t i = 0; i < words; i++)
		payload->pattern[i] = pattern_word(i);
	return true;
}

void
payload_free(struct payload *payload)
{
	free(payload->pattern);
}

bool
payload_samples_match(const struct payload *payload, uint32_t position, const uint8_t *data)
{
	const uint8_t *expected = payload_at(payload, position);
	size_t tail = payload->size_bytes - END_BYTES;
	size_t words = payload->size_bytes / WORD_BYTES;
	uint64_t difference = 0;

	/*
	 * The samples move with the position, so a run of messages covers every word. Computing
	 * what they should be keeps the pattern out of the receiver's cache.
	 */
	for (size_t i = position % STRIDE_WORDS; i < words; i += STRIDE_WORDS) {
		uint64_t word;

		memcpy(&word, data + i * WORD_BYTES, WORD_BYTES);
		difference |= word ^ pattern_word(position + i);
	}
	return difference == 0 && memcmp(data, expected, END_BYTES) == 0 &&
	       memcmp(data + tail, expected + tail, END_BYTES) == 0;
}
