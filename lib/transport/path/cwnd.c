/* What the states of the congestion controller have in common. */
#include "transport/path/cwnd.h"

#define DRAINED_RTT_SHARE 0.7

/* After a cut for loss the gain on the cwnd's growth is this much, plus a multiple of the noise. */
#define GAIN_AFTER_LOSS 0.02
#define GAIN_PER_NOISE 8

void
cwnd_enter_steady(struct congestion *congestion, const struct reading *reading)
{
	congestion->state = CONGESTION_STEADY;
	congestion->cuts = 0;
	congestion->since_ns = reading->now_ns;
}

/* What the cuts did not remove is the path's own delay, or a queue that others keep. */
void
cwnd_enter_competing(struct congestion *congestion, const struct reading *reading)
{
	congestion->state = CONGESTION_COMPETING;
	congestion->marked_share = 0;
	congestion->delay.base_rtt_ns = (uint32_t)reading->queue.rtt_ns;
	congestion->since_ns = reading->now_ns;
	share_probe_init(&congestion->probe);
}

double
cwnd_answer_loss(struct congestion *congestion, const struct reading *reading, double tolerance)
{
	const struct congestion_round *round = &congestion->round;
	const struct loss_round packets = {
		.sent = ((double)round->acked_bytes + round->lost_bytes) / reading->packet_bytes,
		.lost = round->lost_bytes / reading->packet_bytes,
		/* Among competing flows a run is an overflow, whose size matters. */
		.lost_in_runs = congestion->state == CONGESTION_COMPETING
					? 0
					: round->run_bytes / reading->packet_bytes,
		.cwnd = congestion->cwnd / reading->packet_bytes,
		.tolerance = tolerance,
		.is_stale = round->is_stale,
	};
	double factor = loss_rate_on_round(&congestion->loss, &packets);

	if (factor < 1) {
		/*
		 * Nothing warns of the next overflow, so the cwnd returns slowly. On a noisy path
		 * that saves little, unless the cwnd is so small that it must be one of a crowd.
		 */
		double noise = congestion->cwnd > FEW_PACKETS * reading->packet_bytes
				       ? congestion->loss.noise
				       : 0;

		congestion->step_gain = (float)MIN(1, GAIN_AFTER_LOSS + GAIN_PER_NOISE * noise);
		/* What loss has taken is not given back if the cuts for delay fail. */
		congestion->uncut_rate *= (float)factor;
		congestion->cut_number = reading->next_number;
		congestion->overflows = true;
	}
	return factor;
}

bool
cwnd_dip_has_drained(const struct congestion *congestion, const struct reading *reading)
{
	return congestion->round.dipped &&
	       reading->queue.rtt_ns < DRAINED_RTT_SHARE * congestion->rtt_ns;
}
