/* Structs that cross the public interface start with their size, so that they can grow. */
#ifndef SUPPORT_SIZED_H
#define SUPPORT_SIZED_H

#include <stddef.h>

/*
 * Copies the caller's struct, or nothing if it is NULL, and zeroes the members that it lacks.
 * -EINVAL, with the last error set, if its size is unset or it uses members from a later release.
 */
int options_read(void *ours, size_t our_size, const void *theirs);

/* Fills as much of the caller's struct as it has, and keeps its size. -EINVAL as above. */
int options_write(void *theirs, const void *ours, size_t our_size);

#endif
