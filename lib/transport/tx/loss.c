#include "transport/tx/loss.h"

/*
 * Repairs that were needed shrink the allowance for reordering, by an eighth after this many.
 * Duplicates widen it by an eighth of the RTT. In a large flight both take a share of the flight
 * instead, or one round's news would erase what was learned, or overshoot by whole RTTs.
 */
#define REPAIRS_TO_RELAX 32
#define RELAXING_SPAN_SHARE 16
#define WIDENING_SPAN_SHARE 256

/* A duplicate that follows a repair shows that the original was only late. */
__rte_noinline void
loss_on_duplicates(struct loss *loss, const struct rtt *rtt, uint8_t duplicates, uint32_t span)
{
	uint8_t fresh = duplicates - loss->duplicates;
	uint8_t excused = MIN(fresh, loss->excused_duplicates);

	loss->duplicates = duplicates;
	loss->excused_duplicates -= excused;
	if (fresh == excused || !loss->repairs)
		return;

	uint64_t wider_ns =
		loss->reordering_ns + rtt->smoothed_ns / (8 * MAX(1, span / WIDENING_SPAN_SHARE));

	loss->reordering_ns = saturate32(MIN(wider_ns, 2 * (uint64_t)rtt->smoothed_ns));
	loss->repairs = 0;
}

void
loss_on_repair(struct loss *loss, uint32_t span)
{
	loss->reordering_ns -=
		loss->reordering_ns / (8 * MAX(REPAIRS_TO_RELAX, span / RELAXING_SPAN_SHARE));
	if (++loss->repairs <= REPAIRS_TO_RELAX)
		return;
	loss->excused_duplicates = 0;
	loss->repairs = 1;
}

void
loss_on_probe(struct loss *loss)
{
	loss->probes += loss->probes < UINT8_MAX;
	loss->excused_duplicates += loss->excused_duplicates < UINT8_MAX;
}
