/*
 * What a polling thread does when it finds no work. More is likely soon after the last, so it keeps
 * polling at first, then lets other threads have its CPU between polls, and only then sleeps.
 */
#ifndef SUPPORT_IDLE_H
#define SUPPORT_IDLE_H

#include "support/units.h"

#define IDLE_YIELD_AFTER_NS (20 * US_NS)
#define IDLE_SLEEP_AFTER_NS (300 * US_NS)

enum idle_step {
	IDLE_SPIN,
	IDLE_YIELD,
	IDLE_SLEEP,
};

static inline enum idle_step
idle_step(uint64_t idle_ns)
{
	if (idle_ns < IDLE_YIELD_AFTER_NS)
		return IDLE_SPIN;
	return idle_ns < IDLE_SLEEP_AFTER_NS ? IDLE_YIELD : IDLE_SLEEP;
}

#endif
