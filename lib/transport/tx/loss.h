/* How long a flow's packets take, and so when one is late enough to be called lost (RFC 8985). */
#ifndef TRANSPORT_TX_LOSS_H
#define TRANSPORT_TX_LOSS_H

#include "support/util.h"

/* Round trips here include the receiver's delay, since the timers have to wait that out too. */
struct loss {
	uint32_t latest_ns;
	uint32_t smoothed_ns;
	uint32_t deviation_ns;
	uint32_t least_ns; /* UINT32_MAX until the flow has a sample of its own */
	uint32_t reordering_ns; /* learned, on top of the base allowance */
	uint8_t duplicates; /* the receiver's count, as last seen */
	uint8_t excused_duplicates; /* the ones that probes may yet cause */
	uint8_t repairs; /* since the allowance last changed, saturating */
	uint8_t probes; /* unanswered */
};

/* `guess_ns` serves until the first sample. */
void loss_init(struct loss *loss, uint64_t guess_ns);
void loss_on_sample(struct loss *loss, uint64_t round_trip_ns);
void loss_on_duplicates(struct loss *loss, uint8_t duplicates);
void loss_on_repair(struct loss *loss);
void loss_on_probe(struct loss *loss);

/* The age at which a packet that a later one has overtaken is lost. */
static inline uint64_t
loss_threshold_ns(const struct loss *loss)
{
	return (uint64_t)loss->latest_ns + MIN(loss->least_ns, loss->smoothed_ns) / 4 +
	       loss->reordering_ns;
}

/* Covers the peer's poll loop being busy with something else. */
#define LOSS_PROBE_SLACK_NS (20 * US_NS)

static inline uint64_t
loss_probe_ns(const struct loss *loss)
{
	return loss->smoothed_ns + MAX(4 * (uint64_t)loss->deviation_ns, loss->smoothed_ns / 2) +
	       LOSS_PROBE_SLACK_NS;
}

/* The wait after so many unanswered attempts. */
static inline uint64_t
loss_back_off_ns(uint64_t first_ns, unsigned attempts, uint64_t timeout_ns)
{
	/* One sample from a long queue must not put off a repair until after the timeout. */
	first_ns = MIN(first_ns, timeout_ns / 4);
	return attempts ? MAX(first_ns, MIN(first_ns << MIN(attempts, 24), timeout_ns / 50))
			: first_ns;
}

#endif
