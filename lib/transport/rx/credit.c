#include "transport/rx/credit.h"

/* A flow's window is at most this fraction of the budget, so several can stall harmlessly. */
#define BUDGET_FRACTION 8

/*
 * Of the room for early segments a flow is offered this fraction, which it could hold after a loss.
 */
#define ROOM_FRACTION 5

/*
 * The first credit is enough to fill a rack's round trip. A flow that needs more shows it by
 * starving.
 */
#define INITIAL_BYTES (256 * KIB)

void
credit_init(struct credit *credit, const struct budget *budget, uint32_t window_bytes)
{
	*credit = (struct credit){
		.arrived = WIRE_CREDIT_ORIGIN,
		.drained = WIRE_CREDIT_ORIGIN,
		.high_watermark_bytes = INITIAL_BYTES,
	};
	credit_set_window(credit, budget, window_bytes);
	credit->limit = WIRE_CREDIT_ORIGIN + credit->high_watermark_bytes;
}

void
credit_set_window(struct credit *credit, const struct budget *budget, uint32_t window_bytes)
{
	credit->most_bytes =
		MIN(window_bytes, MAX(budget->total_bytes / BUDGET_FRACTION, WIRE_CREDIT_MIN));
	credit->high_watermark_bytes = MIN(credit->high_watermark_bytes, credit->most_bytes);
}

__rte_noinline void
credit_top_up(struct credit *credit, const struct budget *budget, uint64_t withheld_bytes)
{
	uint64_t share_bytes =
		(budget_room_bytes(budget, BUDGET_EARLY) + (credit->arrived - credit->drained)) /
		ROOM_FRACTION;

	credit->high_watermark_bytes =
		MIN(credit->high_watermark_bytes, MAX(share_bytes, WIRE_CREDIT_MIN));
	if (credit_is_low(credit, withheld_bytes))
		credit->limit = credit->drained + credit_wanted_bytes(credit, withheld_bytes);
}

void
credit_widen(struct credit *credit)
{
	credit->high_watermark_bytes = MIN(2 * credit->high_watermark_bytes, credit->most_bytes);
}
