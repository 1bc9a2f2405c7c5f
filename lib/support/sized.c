#include "support/sized.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>

/* Far above any real struct: a larger size was never initialised. */
#define SIZE_MAX_BYTES 4096

#define WRONG_SIZE "the size member must be the size of the struct"

static bool
is_plausible(size_t size)
{
	return size >= sizeof(size) && size <= SIZE_MAX_BYTES;
}

const char *
sized_read(void *ours, size_t our_size, const void *theirs)
{
	memset(ours, 0, our_size);
	if (!theirs)
		return NULL;

	size_t size = *(const size_t *)theirs;

	if (!is_plausible(size))
		return WRONG_SIZE;
	for (size_t i = our_size; i < size; i++)
		if (((const uint8_t *)theirs)[i])
			return "an option is set that Weft " WEFT_VERSION " does not have";
	memcpy(ours, theirs, MIN(size, our_size));
	return NULL;
}

const char *
sized_write(void *theirs, const void *ours, size_t our_size)
{
	size_t size = *(const size_t *)theirs;

	if (!is_plausible(size))
		return WRONG_SIZE;
	memset(theirs, 0, size);
	memcpy(theirs, ours, MIN(size, our_size));
	*(size_t *)theirs = size;
	return NULL;
}
