/* The credit that the receiver of a flow grants. The sums wrap; wire_charge() gives their unit. */
#ifndef TRANSPORT_RX_CREDIT_H
#define TRANSPORT_RX_CREDIT_H

#include "transport/rx/budget.h"
#include "transport/wire/wire.h"

struct credit {
	uint32_t limit; /* what the sender has been told */
	uint32_t arrived;
	uint32_t drained; /* handed to the application, or put into a long message */
	uint32_t high_watermark_bytes;
	uint32_t most_bytes; /* of open credit and retained messages together */
};

void credit_init(struct credit *credit, const struct budget *budget, uint32_t window_bytes);

/* Credit that has been granted stays granted, so the window must cover credit_open_bytes(). */
void credit_set_window(struct credit *credit, const struct budget *budget, uint32_t window_bytes);

/* What the sender may still send, and what has arrived and not been drained. */
static inline uint32_t
credit_open_bytes(const struct credit *credit)
{
	return credit->limit - credit->drained;
}

static inline bool
credit_covers(const struct credit *credit, uint32_t charge)
{
	return charge <= credit->limit - credit->arrived;
}

/* Whether the credit could pay for so many more segments, however short. */
static inline bool
credit_reaches(const struct credit *credit, uint32_t segments)
{
	return segments <= credit_open_bytes(credit) / WIRE_CHARGE_BYTES;
}

/* `withheld_bytes` is what the application retains, and so must not be granted again. */
static inline uint32_t
credit_wanted_bytes(const struct credit *credit, uint64_t withheld_bytes)
{
	if (likely(!withheld_bytes))
		return credit->high_watermark_bytes;
	if (withheld_bytes >= credit->most_bytes)
		return 0;
	return MIN(credit->high_watermark_bytes, credit->most_bytes - withheld_bytes);
}

/* Whether what is open has fallen under the low watermark, 15/16 of the high one. */
static inline bool
credit_is_low(const struct credit *credit, uint64_t withheld_bytes)
{
	return credit_open_bytes(credit) < credit_wanted_bytes(credit, withheld_bytes) / 16 * 15;
}

/* Raises the limit to the high watermark, which first shrinks if the budget is running out. */
void credit_top_up(struct credit *credit, const struct budget *budget, uint64_t withheld_bytes);

/* The sender ran dry although the application keeps up: the path holds more than was granted. */
void credit_widen(struct credit *credit);

#endif
