/* CRC32C with SSE4.2's instruction alone, which DPDK requires of every x86-64 CPU. */
#ifndef CHECKSUM_SERIAL_H
#define CHECKSUM_SERIAL_H

#include <nmmintrin.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define WORD_BYTES ((size_t)8)

/* Sums and perhaps copies so many values of a type, and steps over them. */
#define STEPS(count, type, instruction) \
	_Pragma("GCC unroll 8") for (unsigned i = 0; i < (count); i++, from += sizeof(type)) \
	{ \
		type value; \
		memcpy(&value, from, sizeof(value)); \
		if (copying) \
			to = (uint8_t *)memcpy(to, &value, sizeof(value)) + sizeof(value); \
		sum = instruction(sum, value); \
	}

static inline __attribute__((always_inline, target("sse4.2"))) uint32_t
sum_serially(uint32_t crc, uint8_t *to, const uint8_t *from, size_t length, bool copying)
{
	uint64_t sum = crc;

	for (size_t blocks = length / 64; blocks; blocks--)
		STEPS(8, uint64_t, _mm_crc32_u64)
	if (length & 32)
		STEPS(4, uint64_t, _mm_crc32_u64)
	if (length & 16)
		STEPS(2, uint64_t, _mm_crc32_u64)
	if (length & 8)
		STEPS(1, uint64_t, _mm_crc32_u64)
	if (length & 4)
		STEPS(1, uint32_t, _mm_crc32_u32)
	if (length & 2)
		STEPS(1, uint16_t, _mm_crc32_u16)
	if (length & 1)
		STEPS(1, uint8_t, _mm_crc32_u8)
	return sum;
}

#endif
