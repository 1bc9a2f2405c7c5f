#include "transport/credit.h"

#include "transport/wire.h"

/* One flow is offered at most this fraction of what is free, so several can stall harmlessly. */
#define BUDGET_FRACTION 4

/* Enough to fill a rack's round trip. A flow that needs more shows it by starving. */
#define INITIAL_BYTES (256 * KIB)

static uint64_t
share_of(uint64_t bytes)
{
	return MAX(bytes / BUDGET_FRACTION, WIRE_CREDIT_MIN);
}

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
	credit->most_bytes = MIN(window_bytes, share_of(budget->half_bytes));
	credit->high_watermark_bytes = MIN(credit->high_watermark_bytes, credit->most_bytes);
}

void
credit_top_up(struct credit *credit, const struct budget *budget, bool placing)
{
	credit->high_watermark_bytes =
		MIN(credit->high_watermark_bytes, share_of(budget_free_bytes(budget)));
	if (credit_is_low(credit, placing))
		credit->limit = credit->drained + credit_wanted_bytes(credit, placing);
}

void
credit_widen(struct credit *credit)
{
	credit->high_watermark_bytes = MIN(2 * credit->high_watermark_bytes, credit->most_bytes);
}
