#ifndef PLATFORM_ENTROPY_H
#define PLATFORM_ENTROPY_H

#include <stddef.h>

/* Unpredictable bytes, fit for keys. Makes a system call, so it is not for the data path. */
void entropy_fill(void *buffer, size_t bytes);

#endif
