/*
 * What messages hold, and the check of it.
 *
 * A message is a stretch of one read-only pattern in which no 8-byte word occurs twice, and each
 * message of a sequence starts one word further on than the last. So every word of a message tells
 * both which message it belongs to and where, and sending costs the application no writes.
 */
#ifndef PERF_PAYLOAD_H
#define PERF_PAYLOAD_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Prime, so that a buffer left from any number of laps of a power-of-two ring is found stale. */
#define PAYLOAD_POSITIONS 65521u

/* Multiplying by an odd number maps distinct indexes to distinct words, and stirs every byte. */
#define PAYLOAD_FACTOR UINT64_C(0x9e3779b97f4a7c15)
#define PAYLOAD_FACTOR_INVERSE UINT64_C(0xf1de83e19937733d)

/* Messages up to this size are compared whole. */
#define PAYLOAD_WHOLE_BYTES 2048u

/* Longer messages are compared at both ends, and for one word in each stride. */
#define PAYLOAD_STRIDE_BYTES 512u

/* Up to this size, calling memcpy() and memcmp() would cost more than their work. */
#define PAYLOAD_INLINE_BYTES 256u

struct payload {
	uint64_t *pattern;
	uint32_t size_bytes;
};

/* False if there is no memory. */
bool payload_init(struct payload *payload, uint32_t size_bytes);
void payload_free(struct payload *payload);

bool payload_samples_match(const struct payload *payload, uint32_t position, const uint8_t *data);

/*
 * The position that an intact message of at least a word was sent from. Always below
 * PAYLOAD_POSITIONS.
 */
static inline uint32_t
payload_position_of(const void *data)
{
	uint64_t word;

	memcpy(&word, data, sizeof(word));

	uint64_t index = le64toh(word) * PAYLOAD_FACTOR_INVERSE - 1;

	return index < PAYLOAD_POSITIONS ? index : 0;
}

/* The message at a position, which is below PAYLOAD_POSITIONS. It never changes. */
static inline void *
payload_at(const struct payload *payload, uint32_t position)
{
	return payload->pattern + position;
}

/* `count` must not go further than the wrap. */
static inline uint32_t
payload_advance(uint32_t position, uint32_t count)
{
	return position + count == PAYLOAD_POSITIONS ? 0 : position + count;
}

static inline bool
payload_matches(const struct payload *payload, uint32_t position, const void *data, uint32_t length)
{
	if (length != payload->size_bytes)
		return false;
	if (length > PAYLOAD_WHOLE_BYTES)
		return payload_samples_match(payload, position, data);
	return memcmp(data, payload_at(payload, position), length) == 0;
}

typedef uint64_t payload_chunk __attribute__((vector_size(16), aligned(1), may_alias));

/* Copies a chunk, and returns the bits in which it is not as expected. */
static inline payload_chunk
payload_copy_chunk(uint8_t *to, const uint8_t *from, const uint8_t *expected, size_t offset)
{
	payload_chunk chunk = *(const payload_chunk *)(from + offset);

	*(payload_chunk *)(to + offset) = chunk;
	return chunk ^ *(const payload_chunk *)(expected + offset);
}

/* Copies a message to `inbox`, unless its length is wrong, and says whether it matches. */
static inline bool
payload_copy_matches(const struct payload *payload, uint32_t position, uint8_t *inbox,
		     const uint8_t *data, uint32_t length)
{
	if (length != payload->size_bytes)
		return false;
	if (length == 0)
		return true;
	if (length < sizeof(payload_chunk) || length > PAYLOAD_INLINE_BYTES)
		return payload_matches(payload, position, memcpy(inbox, data, length), length);

	const uint8_t *expected = payload_at(payload, position);
	size_t last = length - sizeof(payload_chunk);
	payload_chunk difference = payload_copy_chunk(inbox, data, expected, last);

	for (size_t offset = 0; offset < last; offset += sizeof(payload_chunk))
		difference |= payload_copy_chunk(inbox, data, expected, offset);
	return (difference[0] | difference[1]) == 0;
}

#endif
