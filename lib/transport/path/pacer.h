/* Spreads a flow's packets over time. */
#ifndef TRANSPORT_PATH_PACER_H
#define TRANSPORT_PATH_PACER_H

#include "support/util.h"

struct pacer {
	uint64_t next_ns; /* no packet may leave before this */
	float byte_ns; /* the time for one byte, or 0 while the flow is not paced */
	uint32_t burst_ns; /* a flow may fall this far behind, and catch up in a burst */
};

/*
 * The new pace also applies to the packet that is waiting. A flow of less than a packet a round
 * would otherwise answer a round late, and a crowd of them would oscillate.
 */
static inline void
pacer_set(struct pacer *pacer, double byte_ns, uint32_t packet_bytes)
{
	int64_t shift_ns =
		pacer->byte_ns ? (int64_t)((byte_ns - pacer->byte_ns) * packet_bytes) : 0;

	pacer->next_ns = MAX(0, (int64_t)pacer->next_ns + shift_ns);
	pacer->byte_ns = (float)byte_ns;
}

static inline uint64_t
pacer_lag_ns(const struct pacer *pacer, uint64_t now_ns)
{
	/* Probes ignore the pace, and must not run up a debt. */
	return MIN(now_ns - MIN(pacer->next_ns, now_ns), pacer->burst_ns);
}

/* What may leave at once. */
static inline uint32_t
pacer_burst_bytes(const struct pacer *pacer, uint64_t now_ns)
{
	if (likely(!pacer->byte_ns))
		return UINT32_MAX;
	return saturate32((uint64_t)((float)pacer_lag_ns(pacer, now_ns) / pacer->byte_ns));
}

/* Returns true if the next packet has to wait. */
static inline bool
pacer_on_send(struct pacer *pacer, uint32_t bytes, uint64_t now_ns)
{
	if (likely(!pacer->byte_ns))
		return false;
	pacer->next_ns =
		now_ns - pacer_lag_ns(pacer, now_ns) + (uint64_t)(pacer->byte_ns * (float)bytes);
	return pacer->next_ns > now_ns;
}

#endif
