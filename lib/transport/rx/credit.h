/* The credit that the receiver of a flow grants. The sums wrap; wire_charge() gives their unit. */
#ifndef TRANSPORT_RX_CREDIT_H
#define TRANSPORT_RX_CREDIT_H

#include "transport/rx/budget.h"

/* Without padding, which would take an idle endpoint over 1 KiB. */
struct credit {
	uint64_t retained_bytes __attribute__((packed));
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

static inline bool
credit_is_all_retained(const struct credit *credit)
{
	return credit->retained_bytes >= credit->most_bytes;
}

/* `placing`: a long message has its room, and must not stop halfway because of retained ones. */
static inline uint32_t
credit_wanted_bytes(const struct credit *credit, bool placing)
{
	if (likely(!credit->retained_bytes) || placing)
		return credit->high_watermark_bytes;
	if (credit_is_all_retained(credit))
		return 0;
	return MIN(credit->high_watermark_bytes, credit->most_bytes - credit->retained_bytes);
}

/* Whether what is open has fallen under the low watermark, three quarters of the high one. */
static inline bool
credit_is_low(const struct credit *credit, bool placing)
{
	return credit_open_bytes(credit) < credit_wanted_bytes(credit, placing) / 4 * 3;
}

/* Raises the limit to the high watermark, which first shrinks if the budget is running out. */
void credit_top_up(struct credit *credit, const struct budget *budget, bool placing);

/* The sender ran dry although the application keeps up: the path holds more than was granted. */
void credit_widen(struct credit *credit);

#endif
