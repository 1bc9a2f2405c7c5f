#include "transport/tx/loss.h"

/* After this many repairs that were all needed, the allowance for reordering shrinks. */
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

	uint64_t wider_ns = 2 * (uint64_t)loss->reordering_ns + rtt->smoothed_ns / 8;

	loss->reordering_ns = saturate32(MIN(wider_ns, 2 * (uint64_t)rtt->smoothed_ns));
	loss->repairs = 0;
}

void
loss_on_repair(struct loss *loss)
{
	if (++loss->repairs <= REPAIRS_TO_RELAX)
		return;
	loss->reordering_ns -= loss->reordering_ns / 8;
	loss->excused_duplicates = 0;
	loss->repairs = 1;
}

void
loss_on_probe(struct loss *loss)
{
	loss->probes += loss->probes < UINT8_MAX;
	loss->excused_duplicates += loss->excused_duplicates < UINT8_MAX;
}
