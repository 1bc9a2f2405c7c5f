#include "support/sized.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>

#include "support/error.h"

/* Far above any real struct: a larger size was never initialised. */
#define OPTIONS_SIZE_MAX 4096

static int
check_size(size_t size)
{
	if (size < sizeof(size) || size > OPTIONS_SIZE_MAX)
		return error_set(-EINVAL, "the size member must be the size of the struct");
	return 0;
}

int
options_read(void *ours, size_t our_size, const void *theirs)
{
	memset(ours, 0, our_size);
	if (!theirs)
		return 0;

	size_t size = *(const size_t *)theirs;

	if (check_size(size))
		return -EINVAL;
	for (size_t i = our_size; i < size; i++)
		if (((const uint8_t *)theirs)[i])
			return error_set(-EINVAL, "an option is set that Weft %s does not have",
					 WEFT_VERSION);
	memcpy(ours, theirs, size < our_size ? size : our_size);
	return 0;
}

int
options_write(void *theirs, const void *ours, size_t our_size)
{
	size_t size = *(const size_t *)theirs;

	if (check_size(size))
		return -EINVAL;
	memset(theirs, 0, size);
	memcpy(theirs, ours, size < our_size ? size : our_size);
	*(size_t *)theirs = size;
	return 0;
}
