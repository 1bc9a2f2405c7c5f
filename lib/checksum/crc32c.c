#include "checksum/crc32c.h"

#include <isa-l/crc.h>
#include <limits.h>
#include <string.h>

#include "checksum/kernel.h"

static bool
portable_prepare(void)
{
	return true;
}

static uint32_t
portable_sum(uint32_t crc, const void *data, size_t length)
{
	unsigned char *bytes = (unsigned char *)data;

	/* ISA-L takes the length as an int. */
	for (; length > INT_MAX; length -= INT_MAX, bytes += INT_MAX)
		crc = crc32_iscsi(bytes, INT_MAX, crc);
	return crc32_iscsi(bytes, (int)length, crc);
}

static uint32_t
portable_copy(uint32_t crc, void *destination, const void *source, size_t length)
{
	if (length == 0)
		return crc;
	memcpy(destination, source, length);
	return portable_sum(crc, destination, length);
}

const struct crc32c_kernel crc32c_portable = { portable_prepare, portable_sum, portable_copy };

static struct crc32c_kernel chosen = { portable_prepare, portable_sum, portable_copy };

#ifdef __x86_64__
#include "checksum/serial.h"

/* Below this length, a call to a kernel costs more than it saves. */
#define KERNEL_MIN_BYTES 192

/* At load time, before any thread can be using the choice. */
__attribute__((constructor)) static void
choose_kernel(void)
{
	if (crc32c_avx512.prepare())
		chosen = crc32c_avx512;
	else if (crc32c_avx2.prepare())
		chosen = crc32c_avx2;
}
#endif

uint32_t
crc32c(uint32_t crc, const void *data, size_t length)
{
#ifdef __x86_64__
	if (length < KERNEL_MIN_BYTES)
		return sum_serially(crc, NULL, data, length, false);
#endif
	return chosen.sum(crc, data, length);
}

uint32_t
crc32c_copy(uint32_t crc, void *destination, const void *source, size_t length)
{
#ifdef __x86_64__
	if (length < KERNEL_MIN_BYTES)
		return sum_serially(crc, destination, source, length, true);
#endif
	return chosen.copy(crc, destination, source, length);
}
