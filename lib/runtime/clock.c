#include "runtime/clock.h"

#include <time.h>

/* The vDSO reads the cycle counter without a system call wherever the kernel trusts the counter. */
uint64_t
clock_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
