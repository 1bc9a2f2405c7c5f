/* When a packet is late enough to be called lost, or to be probed for (RFC 8985). */
#ifndef TRANSPORT_TX_LOSS_H
#define TRANSPORT_TX_LOSS_H

#include "transport/path/rtt.h"

struct loss {
	uint32_t reordering_ns; /* learned, on top of the base allowance */
	uint8_t duplicates; /* the receiver's count, as last seen */
	uint8_t excused_duplicates; /* the ones that probes may yet cause */
	uint8_t repairs; /* since the allowance last changed, saturating */
	uint8_t probes; /* unanswered */
};

/* `span` is the flight's, in segments. */
void loss_on_duplicates(struct loss *loss, const struct rtt *rtt, uint8_t duplicates,
			uint32_t span);
void loss_on_repair(struct loss *loss, uint32_t span);
void loss_on_probe(struct loss *loss);

/* The age at which a packet that a later one has overtaken is lost. */
static inline uint64_t
loss_threshold_ns(const struct loss *loss, const struct rtt *rtt)
{
	uint64_t least_ns = MIN(rtt->min_ns, rtt->smoothed_ns);

	/* Switches reorder by microseconds on any path, and a repair holds up a window. */
	return rtt->latest_ns + MIN(least_ns / 4, least_ns / 32 + 50 * US_NS) + loss->reordering_ns;
}

/* Covers the peer's poll loop being busy with something else. */
#define LOSS_PROBE_SLACK_NS (20 * US_NS)

static inline uint64_t
loss_probe_ns(const struct rtt *rtt)
{
	return rtt->smoothed_ns + MAX(4 * (uint64_t)rtt->deviation_ns, rtt->smoothed_ns / 2) +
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
