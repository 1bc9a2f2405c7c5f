#ifndef RUNTIME_MEMORY_H
#define RUNTIME_MEMORY_H

#include "base/allocator.h"

/* malloc() and free(). */
extern struct allocator memory_heap;

#endif
