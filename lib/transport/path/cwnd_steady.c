/* The steady state: the cwnd is cut for a queue, marks or loss, and otherwise grows. */
#include <math.h>

#include "transport/path/cwnd.h"

/* A cut empties the queue and a little more, so that the flow sees the path's own delay. */
#define DRAIN_FACTOR 0.97

/* Shares go by the square of this factor, so a high flow gets about seven times a low one's. */
#define HIGH_GROWTH_FACTOR 2.6

/* The cwnd grows by a step: this share of its square root in packets, times a gain. */
#define STEP_SHARE (1.0 / 8)
#define GAIN_GROWTH 1.5
#define STEP_MAX_CWND_SHARE (1.0 / 4)
#define CWND_MAX_ROUNDS 3

/* A gain under 1 doubles after so many packets or RTTs, but at most once a round. */
#define GAIN_DOUBLING_PACKETS 512
#define GAIN_DOUBLING_RTTS 32

#define LOSS_TOLERANCE 0.01

/* The noise from which a full queue is suspected, and the most jitter that allows the suspicion. */
#define SUSPECT_NOISE 0.03
#define SUSPECT_JITTER_RTT_SHARE (1.0 / 16)

/* A smaller cwnd keeps little queue, and behind a policer its probes would only add loss. */
#define SUSPECT_MIN_PACKETS 32

#define MARKS_GAIN (1.0 / 8)
#define MARKED_SHARE_MIN (1.0 / 256)

/*
 * Weft's senders need a few dips to find their empty queue. A small cwnd may be one of a crowd,
 * which misses many dips and keeps a queue between them, so its cuts must also have cost it rate.
 */
#define FAILED_CUTS 3
#define FAILED_CUTS_NS (4 * CONGESTION_BEAT_NS)
#define CROWD_FAILED_CUTS_NS (16 * CONGESTION_BEAT_NS)
#define CROWD_FAILED_CUTS_COST 1.2

/*
 * Takes in the round's marks, and returns the factor for the cwnd. The more packets are marked, the
 * deeper the cut (RFC 8257).
 */
static double
answer_marks(struct congestion *congestion, const struct reading *reading)
{
	const struct congestion_round *round = &congestion->round;
	double marked =
		round->marks
			? MIN(1, round->marks / ceil(round->acked_bytes / reading->packet_bytes))
			: 0;

	congestion->marked_share += (float)(MARKS_GAIN * (marked - congestion->marked_share));
	if (congestion->marked_share < MARKED_SHARE_MIN && !marked)
		congestion->marked_share = 0;
	return marked ? 1 - congestion->marked_share / 2 : 1;
}

/* A step by the square root favours small windows, which is what makes shares converge. */
static double
step_bytes(const struct congestion *congestion, const struct reading *reading)
{
	return STEP_SHARE * sqrt(congestion->cwnd * reading->packet_bytes) *
	       (congestion->high_priority ? HIGH_GROWTH_FACTOR : 1);
}

/* The gain returns to 1 after a loss, and passes it for as long as the path has no queue. */
static double
growth_bytes(struct congestion *congestion, const struct reading *reading)
{
	bool has_room =
		!congestion->marked_share &&
		reading->queue.latest_ns < (reading->target_ns + congestion->delay.jitter_ns) / 4;
	double gain = congestion->step_gain;

	if (!has_room && gain > 1)
		gain = MAX(gain / 2, 1);

	double growth = gain * step_bytes(congestion, reading);
	double packets = congestion->cwnd / reading->packet_bytes;
	double round_rtts = MAX(1, 1 / packets);

	if (gain < 1)
		gain *= exp2(MIN(
			1, MAX(packets / GAIN_DOUBLING_PACKETS, round_rtts / GAIN_DOUBLING_RTTS)));
	else if (has_room && growth < STEP_MAX_CWND_SHARE * congestion->cwnd)
		gain *= GAIN_GROWTH;
	congestion->step_gain = (float)gain;
	return growth;
}

/* A cwnd far beyond what a round delivers would only become a burst. */
static bool
may_grow(const struct congestion *congestion, const struct reading *reading)
{
	double delivered_bytes = MAX(congestion->rate, reading->rate) * reading->length_ns;

	return congestion->round.filled && !loss_rate_holds_cwnd(&congestion->loss) &&
	       congestion->cwnd <
		       CWND_MAX_ROUNDS * delivered_bytes + FEW_PACKETS * reading->packet_bytes;
}

/* A flow of under a packet a round is one of a crowd, whose cuts add up: it aims at the target. */
static double
factor_for_delay(const struct congestion *congestion, const struct reading *reading)
{
	const struct queue_reading *queue = &reading->queue;
	double kept_ns = reading->target_ns * MIN(1, reading->packet_bytes / congestion->cwnd);

	if (queue->standing_ns <= reading->target_ns)
		return 1;
	return DRAIN_FACTOR * (queue->empty_rtt_ns + kept_ns) /
	       (queue->empty_rtt_ns + queue->latest_ns);
}

static void
count_cuts(struct congestion *congestion, const struct reading *reading)
{
	const struct queue_reading *queue = &reading->queue;
	/*
	 * Under jitter the first packet after a cut is lucky, having none to wait behind, so the
	 * whole round must be free of the queue. A dip lasts for only a part of its round.
	 */
	double left_ns = congestion->round.dipped ? queue->standing_ns + congestion->delay.jitter_ns
						  : queue->peak_ns;

	if (left_ns < reading->target_ns / 2 || cwnd_dip_has_drained(congestion, reading))
		cwnd_enter_steady(congestion, reading); /* afresh, with no cuts */
	if (queue->standing_ns <= reading->target_ns)
		return;
	congestion->uncut_rate =
		(float)MAX(congestion->cuts ? congestion->uncut_rate : 0,
			   congestion->cwnd / (queue->empty_rtt_ns + queue->latest_ns));
	congestion->cuts += congestion->cuts < FAILED_CUTS;
}

/* Whether the round calls for yet another cut, although cuts have had their chance. */
static bool
cuts_have_failed(const struct congestion *congestion, const struct reading *reading)
{
	const struct queue_reading *queue = &reading->queue;
	uint64_t lasted_ns = reading->now_ns - congestion->since_ns;

	if (congestion->cuts < FAILED_CUTS || queue->standing_ns <= reading->target_ns ||
	    cwnd_dip_has_drained(congestion, reading))
		return false;
	if (congestion->cwnd >= INITIAL_PACKETS * reading->packet_bytes)
		return lasted_ns > FAILED_CUTS_NS;
	return lasted_ns > CROWD_FAILED_CUTS_NS &&
	       congestion->uncut_rate * queue->rtt_ns > CROWD_FAILED_CUTS_COST * congestion->cwnd;
}

/*
 * A queue that others always keep full passes for the path's own delay, and its loss for noise.
 * Only probes tell them apart, unless jitter makes bursts that overflow a short queue at any share.
 */
static bool
noise_may_be_overflow(const struct congestion *congestion, const struct reading *reading)
{
	return congestion->loss.noise > SUSPECT_NOISE &&
	       congestion->delay.jitter_ns < SUSPECT_JITTER_RTT_SHARE * reading->queue.rtt_ns &&
	       congestion->cwnd >= SUSPECT_MIN_PACKETS * reading->packet_bytes;
}

double
cwnd_while_steady(struct congestion *congestion, const struct reading *reading)
{
	double cwnd = congestion->cwnd;
	bool must_compete = cuts_have_failed(congestion, reading);

	count_cuts(congestion, reading);
	if (unlikely(must_compete)) {
		cwnd_enter_competing(congestion, reading);
		return congestion->uncut_rate * reading->queue.rtt_ns;
	}

	/* Until loss has cut the cwnd once, the noise is only presumed. */
	bool noise_is_measured = congestion->overflows;
	double loss_factor = cwnd_answer_loss(congestion, reading, LOSS_TOLERANCE);

	if (loss_factor < 1 && noise_is_measured && noise_may_be_overflow(congestion, reading)) {
		cwnd_enter_competing(congestion, reading);
		return cwnd * loss_factor;
	}

	double factor = RTE_MIN(answer_marks(congestion, reading), loss_factor);
	double delay_factor = factor_for_delay(congestion, reading);

	if (factor == 1 && delay_factor == 1)
		return may_grow(congestion, reading) ? cwnd + growth_bytes(congestion, reading)
						     : cwnd;
	congestion->step_gain = MIN(congestion->step_gain, 1);
	/* With its step, a small cwnd settles where a large one still shrinks. */
	return MIN(factor < 1 ? cwnd * factor : INFINITY,
		   cwnd * MAX(delay_factor, 0.5) + step_bytes(congestion, reading));
}
