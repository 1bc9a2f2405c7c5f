/*
 * Structs that cross the public interface start with their size, so that they can grow. A new
 * member must start at or beyond the released size: old callers leave tail padding undefined.
 */
#ifndef SUPPORT_SIZED_H
#define SUPPORT_SIZED_H

#include <errno.h>
#include <stddef.h>

#include "support/error.h"

/*
 * Copies the caller's struct, or nothing if it is NULL, and zeroes the members that it lacks.
 * Returns NULL, or why it cannot: the size is unset, or members from a later release are used.
 */
const char *sized_read(void *ours, size_t our_size, const void *theirs);

/* Fills as much of the caller's struct as it has, and keeps its size. Returns as above. */
const char *sized_write(void *theirs, const void *ours, size_t our_size);

/* For libweft's calls, these two return 0, or -EINVAL with the last error set. */

static inline int
options_read(void *ours, size_t our_size, const void *theirs)
{
	const char *cause = sized_read(ours, our_size, theirs);

	return cause ? error_set(-EINVAL, "%s", cause) : 0;
}

static inline int
options_write(void *theirs, const void *ours, size_t our_size)
{
	const char *cause = sized_write(theirs, ours, our_size);

	return cause ? error_set(-EINVAL, "%s", cause) : 0;
}

#endif
