#include "checksum/crc32c.h"

#include <isa-l/crc.h>
#include <limits.h>
#include <string.h>

uint32_t
crc32c(uint32_t crc, const void *data, size_t length)
{
	unsigned char *bytes = (unsigned char *)data;

	/* ISA-L takes the length as an int. */
	for (; length > INT_MAX; length -= INT_MAX, bytes += INT_MAX)
		crc = crc32_iscsi(bytes, INT_MAX, crc);
	return crc32_iscsi(bytes, (int)length, crc);
}

uint32_t
crc32c_copy(uint32_t crc, void *destination, const void *source, size_t length)
{
	if (length == 0)
		return crc;
	memcpy(destination, source, length);
	return crc32c(crc, destination, length);
}
