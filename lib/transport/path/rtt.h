/* One flow's round-trip time. It includes the receiver's delay, which timers must wait out too. */
#ifndef TRANSPORT_PATH_RTT_H
#define TRANSPORT_PATH_RTT_H

#include "support/util.h"

struct rtt {
	uint32_t latest_ns;
	uint32_t smoothed_ns;
	uint32_t deviation_ns;
	uint32_t min_ns; /* UINT32_MAX until the flow has a sample of its own */
};

/* `guess_ns` serves until the first sample. */
void rtt_init(struct rtt *rtt, uint64_t guess_ns);
void rtt_on_sample(struct rtt *rtt, uint64_t rtt_ns);

#endif
