/* How much of a flow's RTT is a queue, and how much is the path's own delay and jitter. */
#ifndef TRANSPORT_PATH_QUEUE_DELAY_H
#define TRANSPORT_PATH_QUEUE_DELAY_H

#include "support/util.h"

#define QUEUE_DELAY_NO_RTT UINT32_MAX

struct queue_delay {
	uint32_t base_rtt_ns; /* the least RTT since the controller last reset it */
	uint32_t base_wait_ns; /* the most of that which may have been a wait for a worker */
	float jitter_ns;
	float jump_ns; /* the change of the RTT from one round's end to the next, smoothed */
	uint32_t end_rtt_ns; /* at the last round's end, or 0 */
	uint32_t swing_ns; /* the last round's */
	struct rtt_range {
		uint32_t least_ns;
		uint32_t most_ns;
		uint32_t last_ns;
		uint32_t rise_ns; /* the most that a sample was above an earlier one */
		uint32_t fall_ns;
	} round;
};

struct queue_reading {
	double rtt_ns; /* the round's least */
	double empty_rtt_ns; /* the most that the path's delay and jitter explain */
	double swing_ns; /* this round's jitter */
	/* Beyond `empty_rtt_ns`, and so perhaps negative. */
	double standing_ns; /* the queue that delayed the whole round */
	double peak_ns; /* the longest queue that the round met */
	double latest_ns; /* the queue at the round's end: newer, but a hiccup can inflate it */
};

static inline void
queue_delay_init(struct queue_delay *delay)
{
	*delay = (struct queue_delay){ .base_rtt_ns = QUEUE_DELAY_NO_RTT,
				       .round.least_ns = QUEUE_DELAY_NO_RTT };
}

/* `host_wait_ns` is the most of the RTT that the packet may have waited for a worker to poll. */
static inline void
queue_delay_on_sample(struct queue_delay *delay, uint32_t rtt_ns, uint32_t host_wait_ns)
{
	struct rtt_range *round = &delay->round;

	if (rtt_ns <= delay->base_rtt_ns) {
		delay->base_rtt_ns = rtt_ns;
		delay->base_wait_ns = host_wait_ns;
	}
	rtt_ns -= MIN(host_wait_ns, rtt_ns - delay->base_rtt_ns);
	round->last_ns = rtt_ns;
	round->least_ns = MIN(round->least_ns, rtt_ns);
	round->most_ns = MAX(round->most_ns, rtt_ns);
	round->rise_ns = MAX(round->rise_ns, rtt_ns - round->least_ns);
	round->fall_ns = MAX(round->fall_ns, round->most_ns - rtt_ns);
}

/* Ends a round that has had a sample. `cuts` have been made, and have not emptied the queue. */
struct queue_reading queue_delay_end_round(struct queue_delay *delay, unsigned cuts);

#endif
