/* The competing state: the cwnd follows probes of the delivery rate, and ignores delay. */
#include "transport/path/cwnd.h"

/* Competing flows overflow a queue between them. */
#define LOSS_TOLERANCE 0.12

#define COMPETING_MIN_PACKETS 2
#define BASE_RTT_LIFE_NS (10 * SECOND_NS)
#define BASE_RTT_LIFE_ROUNDS 64

double
cwnd_while_competing(struct congestion *congestion, const struct reading *reading)
{
	const struct congestion_round *round = &congestion->round;
	/* A queue that is always full passes for the path's own delay, but it overflows. */
	bool is_empty = reading->queue.standing_ns < reading->target_ns / 2 &&
			congestion->loss.last_rate < congestion->loss.noise + LOSS_TOLERANCE / 2;
	double factor = cwnd_answer_loss(congestion, reading, LOSS_TOLERANCE);
	const struct probe_round last = {
		.cwnd = congestion->cwnd / reading->packet_bytes,
		.rate = round->filled && !round->dipped ? reading->rate : 0,
		.loss = round->lost_bytes / MAX(1, (double)round->lost_bytes + round->acked_bytes),
		.recent_loss = congestion->loss.last_rate,
		.is_empty = is_empty,
	};
	double steering = share_probe_on_round(&congestion->probe, &last);
	bool only_weft_queues = cwnd_dip_has_drained(congestion, reading) ||
				(is_empty && share_probe_is_alone(&congestion->probe));

	/* All flows meet heavy loss together, so all of Weft's give way together. */
	if (factor < 1 || only_weft_queues)
		cwnd_enter_steady(congestion, reading);
	else if (reading->now_ns - congestion->since_ns >
		 BASE_RTT_LIFE_NS + BASE_RTT_LIFE_ROUNDS * (uint64_t)congestion->rtt_ns)
		cwnd_enter_competing(congestion, reading);
	/* The loss was a share of what was sent, which includes any probe. */
	if (factor < 1)
		return MIN(congestion->cwnd, congestion->cwnd_bytes * factor);
	return MAX(congestion->cwnd * steering, COMPETING_MIN_PACKETS * reading->packet_bytes);
}
