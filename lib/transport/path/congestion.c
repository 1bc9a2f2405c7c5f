#include "transport/path/congestion.h"

#include <math.h>

#define INITIAL_PACKETS 16
#define CWND_MIN_BYTES 64
#define CRAWL_PACKETS 4

/* A window of under so many packets is spread over its round trip, and so is any on a long path. */
#define FEW_PACKETS 4
#define LONG_PATH_NS (200 * US_NS)
#define PACE_GAIN 1.02
#define SLOW_START_PACE_GAIN 1.25

#define REFUSED_ROUNDS 8

#define DIP_ROUNDS 3
#define DIP_EVERY_RTTS 32

/* The queueing delay that every flow accepts. */
#define QUEUE_TARGET_NS (25 * US_NS)

/*
 * On slow or long paths a flow accepts more, but not for so many rounds after a queue has
 * overflowed.
 */
#define ALLOWANCE_PACKETS 2
#define ALLOWANCE_PATH_FRACTION 16
#define SHALLOW_ALLOWANCE_PACKETS 0.2
#define SHALLOW_ROUNDS 32

/* A cut empties the queue and a little more, so that a newcomer sees the path's own delay. */
#define DRAIN_FACTOR 0.95

/*
 * Shares of a link go by the square of this factor, so a high flow gets about seven times a low
 * one's.
 */
#define HIGH_GROWTH_FACTOR 2.6

/* Loss under this fraction of a round is taken for noise, and no loss cuts below the floor. */
#define TOLERATED_LOSS_FRACTION 8
#define LOSS_FLOOR_PACKETS 16

void
congestion_init(struct congestion *congestion, const struct congestion_setup *setup)
{
	*congestion = (struct congestion){
		.cwnd_bytes = INITIAL_PACKETS * setup->packet_bytes,
		.base_rtt_ns = setup->base_rtt_ns,
		.round_number = setup->next_number,
		.round_min_rtt_ns = CONGESTION_NO_RTT,
		.slow_start = true,
		.high_priority = setup->high_priority,
	};
	policer_restart(&congestion->policer, setup->now_ns);
}

static double
queue_target_ns(const struct congestion *congestion, uint32_t packet_bytes)
{
	double packet_ns =
		(double)congestion->round_min_rtt_ns * packet_bytes / congestion->cwnd_bytes;

	if (congestion->shallow_rounds)
		return QUEUE_TARGET_NS + SHALLOW_ALLOWANCE_PACKETS * packet_ns;
	return QUEUE_TARGET_NS + MAX(ALLOWANCE_PACKETS * packet_ns,
				     (double)congestion->base_rtt_ns / ALLOWANCE_PATH_FRACTION);
}

/*
 * The share of the window that ECN leaves: the more often packets are marked, the less (RFC 8257).
 */
static double
share_after_marks(struct congestion *congestion, uint32_t packet_bytes)
{
	double marked = 0;

	if (congestion->round_marks)
		marked = MIN(1, congestion->round_marks /
					ceil((double)congestion->round_acked_bytes / packet_bytes));
	congestion->marked_share = (uint8_t)((7 * congestion->marked_share + 255 * marked) / 8);
	return marked ? 1 - (congestion->marked_share + 1) / 512.0 : 1;
}

static double
share_after_loss(const struct congestion *congestion, uint32_t packet_bytes)
{
	double sent_bytes = (double)congestion->round_acked_bytes + congestion->round_lost_bytes;

	if (congestion->round_lost_bytes <= sent_bytes / TOLERATED_LOSS_FRACTION ||
	    congestion->cwnd_bytes <= LOSS_FLOOR_PACKETS * packet_bytes)
		return 1;
	return 1 - congestion->round_lost_bytes / sent_bytes / 2;
}

/* Growing by the square root favours small windows, which is what makes shares converge. */
static double
growth_bytes(const struct congestion *congestion, uint32_t packet_bytes, bool path_is_idle)
{
	double cwnd_bytes = congestion->cwnd_bytes;
	double step_bytes = sqrt(cwnd_bytes * packet_bytes) / 8;

	if (congestion->high_priority)
		step_bytes *= HIGH_GROWTH_FACTOR;
	if (!path_is_idle)
		return step_bytes;
	return congestion->slow_start ? cwnd_bytes : step_bytes + cwnd_bytes / 16;
}

static void
update_cwnd(struct congestion *congestion, const struct congestion_sample *sample,
	    uint32_t queue_ns)
{
	uint32_t packet_bytes = sample->packet_bytes;
	double cwnd_bytes = congestion->cwnd_bytes;
	double share = RTE_MIN(share_after_marks(congestion, packet_bytes),
			       share_after_loss(congestion, packet_bytes));

	if (congestion->round_lost_bytes && queue_ns > QUEUE_TARGET_NS)
		congestion->shallow_rounds = SHALLOW_ROUNDS;
	else if (congestion->shallow_rounds)
		congestion->shallow_rounds--;
	if (queue_ns > QUEUE_TARGET_NS && queue_ns > queue_target_ns(congestion, packet_bytes))
		share = MIN(share,
			    DRAIN_FACTOR * congestion->base_rtt_ns / congestion->round_min_rtt_ns);

	if (share < 1) {
		congestion->cwnd_bytes =
			(uint32_t)MAX(cwnd_bytes * MAX(share, 0.5), CWND_MIN_BYTES);
		congestion->slow_start = false;
	} else if (congestion->round_filled && !congestion->dip_rounds) {
		bool path_is_idle = queue_ns < queue_target_ns(congestion, packet_bytes) / 4 &&
				    !congestion->marked_share && !congestion->round_queued;
		double limit_bytes = sample->cwnd_limit_bytes;

		if (congestion->policer.byte_ns)
			limit_bytes = MIN(limit_bytes, 2 * congestion->round_min_rtt_ns /
								       congestion->policer.byte_ns +
							       4 * packet_bytes);
		cwnd_bytes += growth_bytes(congestion, packet_bytes, path_is_idle);
		congestion->cwnd_bytes = (uint32_t)MIN(cwnd_bytes, limit_bytes);
	}
}

static void
set_pace(struct congestion *congestion, uint32_t packet_bytes)
{
	double cwnd_bytes = congestion_usable_bytes(congestion);
	double byte_ns = congestion->round_min_rtt_ns / cwnd_bytes;

	if (cwnd_bytes >= FEW_PACKETS * packet_bytes)
		byte_ns = congestion->base_rtt_ns < LONG_PATH_NS
				  ? 0
				  : byte_ns / (congestion->slow_start ? SLOW_START_PACE_GAIN
								      : PACE_GAIN);
	/* What looks like a policer may be a full queue that this flow has never seen empty. */
	double policed_byte_ns = congestion->policer.byte_ns *
				 (congestion->dip_rounds ? CONGESTION_DIP_FRACTION : 1);

	congestion->byte_ns = (float)MAX(byte_ns, policed_byte_ns);
}

static __rte_noinline void
end_round(struct congestion *congestion, const struct congestion_sample *sample)
{
	/* A queue delays a whole round. A host's hiccup spares some of it, and so is not seen. */
	uint32_t queue_ns = congestion->round_min_rtt_ns - congestion->base_rtt_ns;

	if (congestion->refused_rounds) {
		congestion->refused_rounds--;
		policer_restart(&congestion->policer, sample->now_ns);
	} else if ((congestion->round_filled || congestion->round_paced) &&
		   queue_ns <= QUEUE_TARGET_NS && !congestion->slow_start &&
		   !congestion->round_queued)
		policer_on_round(&congestion->policer, congestion->round_acked_bytes,
				 congestion->round_lost_bytes, sample->packet_bytes,
				 sample->now_ns);
	else
		policer_restart(&congestion->policer, sample->now_ns);
	if (queue_ns > QUEUE_TARGET_NS)
		policer_on_queue(&congestion->policer,
				 (double)congestion->round_min_rtt_ns / congestion->cwnd_bytes);
	update_cwnd(congestion, sample, queue_ns);
	if (congestion->dip_rounds)
		congestion->dip_rounds--;
	set_pace(congestion, sample->packet_bytes);

	/* A delay that outlasts 256 rounds of sending next to nothing is a longer route. */
	if (congestion->cwnd_bytes > CRAWL_PACKETS * sample->packet_bytes ||
	    queue_ns <= QUEUE_TARGET_NS)
		congestion->crawling_rounds = 0;
	else if (++congestion->crawling_rounds == 0)
		congestion->base_rtt_ns = congestion->round_min_rtt_ns;
	congestion->round_number = sample->next_number;
	congestion->round_min_rtt_ns = CONGESTION_NO_RTT;
	congestion->round_acked_bytes = 0;
	congestion->round_lost_bytes = 0;
	congestion->round_marks = 0;
	congestion->round_filled = false;
	congestion->round_paced = false;
	congestion->round_queued = false;
}

/*
 * A sender that starts behind a standing queue takes it for the path's own delay, aims that much
 * higher and starves the others. So all senders to one receiver dip together, on its beat, and each
 * sees the bare path. Longer paths dip on every second beat, or fourth, and so on.
 */
static void
on_beat(struct congestion *congestion, const struct congestion_sample *sample)
{
	uint8_t changed_bits = congestion->beat ^ sample->beat;

	bool in_step = (uint8_t)(congestion->beat + 1) == sample->beat;

	congestion->beat = sample->beat;
	if (!in_step || congestion->slow_start || congestion->marked_share ||
	    (uint64_t)changed_bits * CONGESTION_BEAT_NS <
		    MIN(DIP_EVERY_RTTS * (uint64_t)congestion->base_rtt_ns,
			128 * CONGESTION_BEAT_NS))
		return;
	/* The rounds of a small cwnd are long, so its dip gets fewer of them or would never end. */
	congestion->dip_rounds = MIN(DIP_ROUNDS, 2 * congestion->cwnd_bytes / sample->packet_bytes);
	set_pace(congestion, sample->packet_bytes);
}

void
congestion_on_refusal(struct congestion *congestion)
{
	congestion->refused_rounds = REFUSED_ROUNDS;
}

void
congestion_on_ack(struct congestion *congestion, const struct congestion_sample *sample)
{
	congestion->round_acked_bytes += sample->acked_bytes;
	congestion->round_marks += sample->marks;
	if (sample->rtt_ns == CONGESTION_NO_RTT)
		return;
	congestion->base_rtt_ns = MIN(congestion->base_rtt_ns, sample->rtt_ns);

	uint32_t excused_ns = MIN(sample->host_wait_ns, sample->rtt_ns - congestion->base_rtt_ns);

	congestion->round_min_rtt_ns =
		MIN(congestion->round_min_rtt_ns, sample->rtt_ns - excused_ns);
	if (congestion->base_rtt_ns >= LONG_PATH_NS &&
	    sample->rtt_ns - excused_ns - congestion->base_rtt_ns >
		    QUEUE_TARGET_NS + congestion->base_rtt_ns / (2 * ALLOWANCE_PATH_FRACTION))
		congestion->round_queued = true;
	if (unlikely(sample->beat != congestion->beat))
		on_beat(congestion, sample);
	/* A few short messages are too little to steer by, and too many rounds to pay for. */
	if (congestion->round_acked_bytes < sample->packet_bytes / 2 && !congestion->round_marks &&
	    !congestion->round_lost_bytes)
		return;
	/* Compared by age, which stays right however long the flow has been idle. */
	if (sample->next_number - sample->echo <= sample->next_number - congestion->round_number)
		end_round(congestion, sample);
}
