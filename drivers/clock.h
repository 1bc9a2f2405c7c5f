#ifndef DRIVERS_CLOCK_H
#define DRIVERS_CLOCK_H

#include <time.h>

#include "support/units.h"

/* The workers' time, for a driver's calls that are not given it. */
static inline uint64_t
driver_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND_NS + now.tv_nsec;
}

#endif
