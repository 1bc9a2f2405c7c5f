#include "transport/credit.h"

#include "transport/wire.h"

/* One flow is offered at most this fraction of what is free, so several can stall harmlessly. */
#define BUDGET_FRACTION 4

void
credit_init(struct credit *credit, uint32_t initial_bytes)
{
	*credit = (struct credit){
		.limit = WIRE_CREDIT_ORIGIN + initial_bytes,
		.arrived = WIRE_CREDIT_ORIGIN,
		.drained = WIRE_CREDIT_ORIGIN,
		.high_watermark_bytes = initial_bytes,
	};
}

void
credit_top_up(struct credit *credit, const struct budget *budget)
{
	uint64_t share_bytes = MAX(budget_free_bytes(budget) / BUDGET_FRACTION, WIRE_CREDIT_MIN);

	credit->high_watermark_bytes = MIN(credit->high_watermark_bytes, share_bytes);
	if (credit_is_low(credit))
		credit->limit = credit->drained + credit->high_watermark_bytes -
				(uint32_t)credit->retained_bytes;
}

void
credit_widen(struct credit *credit, uint32_t most_bytes)
{
	if (credit->retained_bytes < credit->high_watermark_bytes / 2)
		credit->high_watermark_bytes = MIN(2 * credit->high_watermark_bytes, most_bytes);
}
