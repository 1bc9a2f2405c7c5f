#include "transport/path/queue_delay.h"

#include <math.h>

#define JITTER_GAIN 0.2
#define JUMP_GAIN 0.05

/*
 * Jitter that keeps packets in order also lifts the least RTT, since each waits for the slowest.
 * How far is unknown, so each cut that has left the delay in place puts more of it down to the
 * jitter.
 */
#define JITTER_ALLOWANCE 1.5
#define ALLOWANCE_PER_CUT 0.5

struct queue_reading
queue_delay_end_round(struct queue_delay *delay, unsigned cuts)
{
	const struct rtt_range round = delay->round;
	/* A queue fills or drains within a round. Jitter, and acks in bunches, go both ways. */
	uint32_t swing_ns = MIN(round.rise_ns, round.fall_ns);
	/* One round alone may have met a host's hiccup. */
	double lasting_ns = MIN(swing_ns, 2.0 * delay->swing_ns);

	if (delay->jitter_ns == 0)
		delay->jitter_ns = (float)lasting_ns;
	else
		delay->jitter_ns += (float)(JITTER_GAIN * (lasting_ns - delay->jitter_ns));
	if (delay->end_rtt_ns)
		delay->jump_ns +=
			(float)(JUMP_GAIN *
				(fabs((double)round.last_ns - delay->end_rtt_ns) - delay->jump_ns));
	delay->end_rtt_ns = round.last_ns;
	delay->swing_ns = swing_ns;
	delay->round = (struct rtt_range){ .least_ns = QUEUE_DELAY_NO_RTT };

	double empty_rtt_ns = delay->base_rtt_ns +
			      (JITTER_ALLOWANCE + ALLOWANCE_PER_CUT * cuts) * delay->jitter_ns;

	return (struct queue_reading){
		.rtt_ns = round.least_ns,
		.empty_rtt_ns = empty_rtt_ns,
		.swing_ns = swing_ns,
		.standing_ns = round.least_ns - empty_rtt_ns,
		.peak_ns = round.most_ns - empty_rtt_ns,
		.latest_ns = MAX(round.least_ns, round.last_ns - (double)delay->jitter_ns) -
			     empty_rtt_ns,
	};
}
