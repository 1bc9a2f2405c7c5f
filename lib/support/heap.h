#ifndef SUPPORT_HEAP_H
#define SUPPORT_HEAP_H

#include "support/allocator.h"

/* malloc() and free(). */
extern struct allocator heap_allocator;

#endif
