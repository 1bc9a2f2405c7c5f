/* The ways to compute CRC32C, for crc32c.c to choose from and for tests to compare. */
#ifndef CHECKSUM_KERNEL_H
#define CHECKSUM_KERNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct crc32c_kernel {
	/* Whether this CPU can run it. Call it before the others, from one thread. */
	bool (*prepare)(void);
	uint32_t (*sum)(uint32_t crc, const void *data, size_t length);
	uint32_t (*copy)(uint32_t crc, void *destination, const void *source, size_t length);
};

extern const struct crc32c_kernel crc32c_portable;

#ifdef __x86_64__
extern const struct crc32c_kernel crc32c_avx2;
extern const struct crc32c_kernel crc32c_avx512;
#endif

#endif
