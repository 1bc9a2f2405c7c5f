/*
 * CRC32C and a copy in one pass on x86-64, for any vector width. Before including this, define:
 *
 *   VECTOR_BYTES        32 or 64
 *   ROUND_STREAM_WORDS  the words that each stream takes in a round, which may be 0
 *   TARGET              the instruction sets that the functions may use
 *   MULTIPLY(a, b, i)   VPCLMULQDQ at that width
 *
 * A block is cut in four, so that no instruction waits for the one before it:
 *
 *   | odd bytes, stream 0 | stream 1 | stream 2 | vectors |
 *
 * The crc32 instruction sums the streams, while carry-less multiplication folds the vectors onto
 * each other. A CRC is linear, so the block's is the XOR of its parts' once each has been moved to
 * the end of the block; and moving by n bits is multiplying by x^n modulo the polynomial.
 *
 * The same loop copies, but with a cursor of its own, from front to back and on the destination's
 * alignment: on Zen 3 a misaligned store costs three times as much, and a second load next to
 * nothing.
 */
#include <immintrin.h>
#include <string.h>

#include "checksum/kernel.h"
#include "checksum/serial.h"

#define LANE_BYTES ((size_t)16)
#define LANES (VECTOR_BYTES / LANE_BYTES)

/* Both instructions need three independent chains to be kept busy. */
#define CHAINS 3
#define ROUND_VECTOR_BYTES ((size_t)CHAINS * VECTOR_BYTES)
#define ROUND_BYTES (ROUND_VECTOR_BYTES + CHAINS * WORD_BYTES * ROUND_STREAM_WORDS)

/* Under one round, joining the parts costs more than it saves. The maximum bounds `powers`. */
#define BLOCK_BYTES_MIN ROUND_BYTES
#define BLOCK_BYTES_MAX (24 * ROUND_BYTES)

_Static_assert(ROUND_BYTES % VECTOR_BYTES == 0, "a round copies whole vectors");

#define FUNCTION static __attribute__((target(TARGET)))
#define INLINE FUNCTION inline __attribute__((always_inline))

typedef long long vector __attribute__((vector_size(VECTOR_BYTES)));

typedef vector unaligned_vector __attribute__((aligned(1), may_alias));

union lanes {
	vector whole;
	__m128i lane[LANES];
};

/*
 * powers[n] is x^(64n - 33) modulo the polynomial, bit-reflected, for n > 0. It moves a value by n
 * words: the multiplication adds one to the exponent, and the crc32 that reduces it adds 32.
 */
static uint32_t powers[BLOCK_BYTES_MAX / WORD_BYTES + 1];

/* The same, laid out for multiplication: to move by n lanes, and by n vectors. */
static __m128i lane_factors[CHAINS * LANES + 1];
static union lanes vector_factors[CHAINS + 1];

FUNCTION void
compute_factors(void)
{
	powers[1] = 1; /* x^31 */
	for (size_t n = 2; n < sizeof(powers) / sizeof(powers[0]); n++)
		powers[n] = _mm_crc32_u64(powers[n - 1], 0); /* times x^64 */
	/* A lane's first word has one word further to go than its second. */
	for (size_t n = 1; n <= CHAINS * LANES; n++)
		lane_factors[n] = _mm_set_epi64x(powers[2 * n], powers[2 * n + 1]);
	for (size_t n = 1; n <= CHAINS; n++)
		for (size_t i = 0; i < LANES; i++)
			vector_factors[n].lane[i] = lane_factors[n * LANES];
}

/* Words */

/* A CRC moved on by `bytes`, as a word to XOR into the last word that it was moved over. */
INLINE __m128i
move_crc(uint64_t crc, size_t bytes)
{
	return _mm_clmulepi64_si128(_mm_cvtsi64_si128((long long)crc),
				    _mm_cvtsi32_si128((int)powers[bytes / WORD_BYTES]), 0);
}

/* Vectors */

INLINE vector
load(const uint8_t *from)
{
	return *(const unaligned_vector *)from;
}

INLINE void
copy_vector(uint8_t *to, const uint8_t *from)
{
	*(unaligned_vector *)to = load(from);
}

/* Copies up to an aligned place within one vector of `end`, and returns that place. */
INLINE size_t
copy_front(uint8_t *to, const uint8_t *from, size_t end)
{
	size_t copied = VECTOR_BYTES - (uintptr_t)to % VECTOR_BYTES;

	copy_vector(to, from);
	for (; copied + VECTOR_BYTES < end; copied += VECTOR_BYTES)
		copy_vector(to + copied, from + copied);
	return copied;
}

INLINE vector
move_vector(vector value, vector factors)
{
	return MULTIPLY(value, factors, 0x00) ^ MULTIPLY(value, factors, 0x11);
}

/* Moves every lane of consecutive vectors onto the last one. */
INLINE __m128i
fold_to_lane(const vector folds[CHAINS])
{
	union lanes last = { folds[CHAINS - 1] };

#pragma GCC unroll 8
	for (size_t i = 0; i < CHAINS - 1; i++)
		last.whole ^= move_vector(folds[i], vector_factors[CHAINS - 1 - i].whole);

	__m128i lane = last.lane[LANES - 1];

#pragma GCC unroll 8
	for (size_t i = 0; i < LANES - 1; i++) {
		__m128i factors = lane_factors[LANES - 1 - i];

		lane ^= _mm_clmulepi64_si128(last.lane[i], factors, 0x00) ^
			_mm_clmulepi64_si128(last.lane[i], factors, 0x11);
	}
	return lane;
}

/* Blocks */

struct streams {
	uint64_t crc[CHAINS];
	const uint8_t *next; /* in stream 0 */
	size_t bytes; /* of each */
};

INLINE void
sum_streams(struct streams *streams, size_t words)
{
	for (size_t word = 0; word < words; word++, streams->next += WORD_BYTES) {
#pragma GCC unroll 8
		for (size_t i = 0; i < CHAINS; i++) {
			uint64_t value;

			memcpy(&value, streams->next + i * streams->bytes, sizeof(value));
			streams->crc[i] = _mm_crc32_u64(streams->crc[i], value);
		}
	}
}

INLINE uint32_t
sum_block(uint32_t crc, uint8_t *to, const uint8_t *from, size_t length, bool copying)
{
	size_t rounds = length / ROUND_BYTES;
	size_t vector_bytes = rounds * ROUND_VECTOR_BYTES;
	size_t vectors_start = length - vector_bytes;
	size_t stream_words = vectors_start / (CHAINS * WORD_BYTES);
	size_t odd_bytes = vectors_start - stream_words * CHAINS * WORD_BYTES;
	struct streams streams = {
		.crc = { sum_serially(crc, NULL, from, odd_bytes, false) },
		.next = from + odd_bytes,
		.bytes = stream_words * WORD_BYTES,
	};

	vector factors = vector_factors[CHAINS].whole;
	vector folds[CHAINS];

	/* The first round has nothing to fold, and also takes what does not fill a round. */
	size_t copied = copying ? copy_front(to, from, length - (rounds - 1) * ROUND_BYTES) : 0;

	sum_streams(&streams, stream_words - (rounds - 1) * ROUND_STREAM_WORDS);
#pragma GCC unroll 8
	for (size_t i = 0; i < CHAINS; i++)
		folds[i] = load(from + vectors_start + i * VECTOR_BYTES);
	for (const uint8_t *next = from + vectors_start + ROUND_VECTOR_BYTES; next < from + length;
	     next += ROUND_VECTOR_BYTES) {
		if (copying) {
#pragma GCC unroll 8
			for (size_t i = 0; i < ROUND_BYTES; i += VECTOR_BYTES)
				copy_vector(to + copied + i, from + copied + i);
			copied += ROUND_BYTES;
		}
#pragma GCC unroll 8
		for (size_t i = 0; i < CHAINS; i++)
			folds[i] = move_vector(folds[i], factors) ^ load(next + i * VECTOR_BYTES);
		sum_streams(&streams, ROUND_STREAM_WORDS);
	}
	if (copying)
		copy_vector(to + length - VECTOR_BYTES, from + length - VECTOR_BYTES);

	__m128i lane = fold_to_lane(folds);
	__m128i moved = move_crc(streams.crc[0], vector_bytes + 2 * streams.bytes) ^
			move_crc(streams.crc[1], vector_bytes + streams.bytes) ^
			move_crc(streams.crc[2], vector_bytes);

	return _mm_crc32_u64(_mm_crc32_u64(0, lane[0]), lane[1] ^ moved[0]);
}

INLINE uint32_t
sum_blocks(uint32_t crc, uint8_t *to, const uint8_t *from, size_t length, bool copying)
{
	while (length >= BLOCK_BYTES_MIN) {
		size_t bytes = length < BLOCK_BYTES_MAX ? length : BLOCK_BYTES_MAX;

		crc = sum_block(crc, to, from, bytes, copying);
		if (bytes == length)
			return crc;
		if (copying)
			to += bytes;
		from += bytes;
		length -= bytes;
	}
	return sum_serially(crc, to, from, length, copying);
}

FUNCTION uint32_t
fused_sum(uint32_t crc, const void *data, size_t length)
{
	return sum_blocks(crc, NULL, data, length, false);
}

FUNCTION uint32_t
fused_copy(uint32_t crc, void *destination, const void *source, size_t length)
{
	return sum_blocks(crc, destination, source, length, true);
}
