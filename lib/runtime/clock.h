#ifndef RUNTIME_CLOCK_H
#define RUNTIME_CLOCK_H

#include <stdint.h>

/* Monotonic, and the same in every thread and process. Needs no EAL. */
uint64_t clock_now_ns(void);

#endif
