#include "platform/clock.h"

#include <rte_cycles.h>

#include "drivers/clock.h"
#include "support/util.h"

#define ANCHOR_SPAN_NS (250 * US_NS)

/* A reading that took longer was interrupted, and would give a wrong rate. */
#define READING_CYCLES_MAX 1000

/* The vDSO reads the cycle counter without a system call wherever the kernel trusts the counter. */
uint64_t
clock_now_ns(void)
{
	return driver_now_ns();
}

static __rte_noinline uint64_t
drop_anchor(struct quick_clock *clock, uint64_t cycles)
{
	uint64_t now_ns = clock_now_ns();
	uint64_t elapsed_ns = now_ns - clock->anchor_ns;
	uint64_t elapsed_cycles = cycles - clock->anchor_cycles;

	clock->span_cycles = 0;
	if (rte_rdtsc() - cycles > READING_CYCLES_MAX || elapsed_ns < ANCHOR_SPAN_NS)
		return now_ns;
	/* After a long gap the counter may have stopped or jumped, so the rate is measured anew. */
	if (elapsed_ns < 4 * ANCHOR_SPAN_NS && elapsed_cycles - 1 < UINT32_MAX) {
		clock->cycle_ns = (elapsed_ns << 32) / elapsed_cycles;
		clock->span_cycles = elapsed_cycles * ANCHOR_SPAN_NS / elapsed_ns;
	}
	clock->anchor_cycles = cycles;
	clock->anchor_ns = now_ns;
	return now_ns;
}

uint64_t
quick_clock_now_ns(struct quick_clock *clock)
{
	uint64_t cycles = rte_rdtsc();
	uint64_t elapsed_cycles = cycles - clock->anchor_cycles;
	uint64_t now_ns = likely(elapsed_cycles < clock->span_cycles)
				  ? clock->anchor_ns + (elapsed_cycles * clock->cycle_ns >> 32)
				  : drop_anchor(clock, cycles);

	clock->latest_ns = MAX(clock->latest_ns, now_ns);
	return clock->latest_ns;
}
