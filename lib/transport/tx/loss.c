#include "transport/tx/loss.h"

/* After this many repairs that were all needed, the allowance for reordering shrinks. */
#define REPAIRS_TO_RELAX 32

void
loss_init(struct loss *loss, uint64_t guess_ns)
{
	uint32_t round_trip_ns = saturate32(guess_ns);

	*loss = (struct loss){
		.latest_ns = round_trip_ns,
		.smoothed_ns = round_trip_ns,
		.deviation_ns = round_trip_ns / 4,
		.least_ns = UINT32_MAX,
	};
}

void
loss_on_sample(struct loss *loss, uint64_t round_trip_ns)
{
	uint64_t sample_ns = MIN(round_trip_ns, UINT32_MAX - 1);
	uint64_t smoothed_ns = loss->smoothed_ns;

	if (unlikely(loss->least_ns == UINT32_MAX)) {
		loss->smoothed_ns = sample_ns;
		loss->deviation_ns = sample_ns / 4;
	} else {
		uint64_t error_ns = MAX(sample_ns, smoothed_ns) - MIN(sample_ns, smoothed_ns);

		loss->deviation_ns = (3 * (uint64_t)loss->deviation_ns + error_ns) / 4;
		loss->smoothed_ns = (7 * smoothed_ns + sample_ns) / 8;
	}
	loss->latest_ns = sample_ns;
	loss->least_ns = MIN(loss->least_ns, sample_ns);
}

/* A duplicate that follows a repair shows that the original was only late. */
void
loss_on_duplicates(struct loss *loss, uint8_t duplicates)
{
	uint8_t fresh = duplicates - loss->duplicates;
	uint8_t excused = MIN(fresh, loss->excused_duplicates);

	loss->duplicates = duplicates;
	loss->excused_duplicates -= excused;
	if (fresh == excused || !loss->repairs)
		return;

	uint64_t wider_ns = 2 * (uint64_t)loss->reordering_ns + loss->smoothed_ns / 8;

	loss->reordering_ns = saturate32(MIN(wider_ns, 2 * (uint64_t)loss->smoothed_ns));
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
