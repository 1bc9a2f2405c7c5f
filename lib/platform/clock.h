#ifndef PLATFORM_CLOCK_H
#define PLATFORM_CLOCK_H

#include <stdint.h>

/* Monotonic, and the same in every thread and process. Needs no EAL. */
uint64_t clock_now_ns(void);

/*
 * The same time at a third of the cost, for a poll loop: between readings of the real clock, a few
 * hundred microseconds apart, it counts cycles. Start it zeroed. One thread at a time.
 */
struct quick_clock {
	uint64_t anchor_cycles;
	uint64_t anchor_ns;
	uint64_t span_cycles; /* for which the anchor is good */
	uint64_t cycle_ns; /* with 32 fractional bits */
	uint64_t latest_ns;
};

uint64_t quick_clock_now_ns(struct quick_clock *clock);

#endif
