#include "transport/tx/loss.h"

/*
 * Repairs that were needed shrink the allowance for reordering: by an eighth after this many, or in
 * a large flight after a share of it, lest one round's losses erase what was learned.
 */
#define REPAIRS_TO_RELAX 32

/* A duplicate that follows a repair shows that the original was only late. */
void
loss_on_duplicates(struct loss *loss, const struct rtt *rtt, uint8_t duplicates)
{
	uint8_t fresh = duplicates - loss->duplicates;
	uint8_t excused = MIN(fresh, loss->excused_duplicates);

	loss->duplicates = duplicates;
	loss->excused_duplicates -= excused;
	if (fresh == excused || !loss->repairs)
		return;

	uint64_t wider_ns = loss->reordering_ns + rtt->smoothed_ns / 8;

	loss->reordering_ns = saturate32(MIN(wider_ns, 2 * (uint64_t)rtt->smoothed_ns));
	loss->repairs = 0;
}

void
loss_on_repair(struct loss *loss, uint32_t span)
{
	loss->reordering_ns -= loss->reordering_ns / (8 * MAX(REPAIRS_TO_RELAX, span / 16));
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
