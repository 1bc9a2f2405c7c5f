#ifndef PLATFORM_MEMORY_H
#define PLATFORM_MEMORY_H

#include "support/allocator.h"

/* malloc() and free(). */
extern struct allocator memory_heap;

#endif
