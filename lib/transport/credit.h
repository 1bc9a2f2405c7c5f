/* The credit that the receiver of a flow grants. The sums wrap; wire_charge() gives their unit. */
#ifndef TRANSPORT_CREDIT_H
#define TRANSPORT_CREDIT_H

#include "transport/budget.h"

struct credit {
	uint64_t retained_bytes;
	uint32_t limit; /* what the sender has been told */
	uint32_t arrived;
	uint32_t drained; /* handed to the application, or put into a long message */
	uint32_t high_watermark_bytes;
};

void credit_init(struct credit *credit, uint32_t initial_bytes);

static inline bool
credit_covers(const struct credit *credit, uint32_t charge)
{
	return charge <= credit->limit - credit->arrived;
}

/* Whether what is open has fallen to the low watermark, three quarters of the high one. */
static inline bool
credit_is_low(const struct credit *credit)
{
	uint32_t low_watermark_bytes = credit->high_watermark_bytes / 4 * 3;

	return credit->limit - credit->drained + credit->retained_bytes <= low_watermark_bytes;
}

/* Raises the limit to the high watermark, which first shrinks if the budget is running out. */
void credit_top_up(struct credit *credit, const struct budget *budget);

/* The sender ran dry although the application keeps up: the path holds more than was granted. */
void credit_widen(struct credit *credit, uint32_t most_bytes);

#endif
