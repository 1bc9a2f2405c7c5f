#include "transport/path/congestion.h"

#include <math.h>

#define INITIAL_PACKETS 16
#define FEW_PACKETS 4
#define CWND_MIN_BYTES 64

/* The queue that a flow accepts: this much, and a share of the base RTT or a few of its packets. */
#define TARGET_NS (20 * US_NS)
#define TARGET_PATH_SHARE (1.0 / 64)
#define TARGET_PACKETS 3

/*
 * Starting ends at this much loss or queue. The first rounds have too few samples to show the
 * jitter, so only a large queue is believed. Slighter signs end it if the rate has stopped rising.
 */
#define FULL_LOST_PACKETS 8
#define FULL_LOST_SHARE (1.0 / 16)
#define FULL_QUEUE_PACKETS 16
#define RISING_RATE_FACTOR 1.25

/* A cut empties the queue and a little more, so that the flow sees the path's own delay. */
#define DRAIN_FACTOR 0.97

/* Shares go by the square of this factor, so a high flow gets about seven times a low one's. */
#define HIGH_GROWTH_FACTOR 2.6

/* The cwnd grows by a step: this share of its square root in packets, times a gain. */
#define STEP_SHARE (1.0 / 8)
#define GAIN_GROWTH 1.5
#define STEP_MAX_CWND_SHARE (1.0 / 8)
#define CWND_MAX_ROUNDS 3

/*
 * After a cut for loss the gain is this much, plus a multiple of the noise. It then doubles every
 * so many packets, or RTTs if that is sooner, but at most once a round.
 */
#define GAIN_AFTER_LOSS 0.02
#define GAIN_PER_NOISE 8
#define GAIN_DOUBLING_PACKETS 512
#define GAIN_DOUBLING_RTTS 32

/* Loss beyond the noise that is tolerated. Competing flows overflow a queue between them. */
#define LOSS_TOLERANCE 0.01
#define COMPETING_LOSS_TOLERANCE 0.12

/*
 * Weft's senders need a few dips to find their empty queue. A small cwnd may be one of a crowd,
 * which misses many dips and keeps a queue between them, so its cuts must also have cost it rate.
 */
#define FAILED_CUTS 3
#define FAILED_CUTS_NS (4 * CONGESTION_BEAT_NS)
#define CROWD_FAILED_CUTS_NS (16 * CONGESTION_BEAT_NS)
#define CROWD_FAILED_CUTS_COST 1.2

#define COMPETING_MIN_PACKETS 2
#define BASE_RTT_LIFE_NS (10 * SECOND_NS)
#define BASE_RTT_LIFE_ROUNDS 64

/* On a shorter path the acks pace a flow, unless its cwnd is small or its bursts overflow. */
#define PACED_PATH_NS (200 * US_NS)
#define PACE_GAIN 1.02
#define PACE_JITTERS 2 /* how far the usual RTT lies above a round's least */
#define STARTING_PACE_GAIN 1.25
#define BURST_RTT_SHARE (1.0 / 32)
#define BURST_MAX_NS MS_NS

#define MARKS_GAIN (1.0 / 8)
#define MARKED_SHARE_MIN (1.0 / 256)
#define RATE_GAIN (1.0 / 4)

#define DIP_RTTS 2
#define DIP_EVERY_RTTS 32
#define DRAINED_RTT_SHARE 0.7

/* What a round has shown. */
struct reading {
	struct queue_reading queue;
	double target_ns;
	double length_ns;
	double host_wait_ns;
	double rate; /* delivered bytes a nanosecond */
	double packet_bytes;
	uint64_t now_ns;
	uint32_t next_number;
};

void
congestion_init(struct congestion *congestion, const struct congestion_setup *setup)
{
	*congestion = (struct congestion){
		.cwnd_bytes = INITIAL_PACKETS * setup->packet_bytes,
		.cut_number = setup->next_number,
		.round = { .start_ns = setup->now_ns, .number = setup->next_number },
		.high_priority = setup->high_priority,
		.cwnd = (float)(INITIAL_PACKETS * setup->packet_bytes),
		.step_gain = 1,
	};
	queue_delay_init(&congestion->delay);
	loss_rate_init(&congestion->loss);
}

static void
enter_steady(struct congestion *congestion, const struct reading *reading)
{
	congestion->state = CONGESTION_STEADY;
	congestion->cuts = 0;
	congestion->since_ns = reading->now_ns;
}

/*
 * This and answer_loss() take the round's signal in, and return the factor for the cwnd. The more
 * packets are marked, the deeper the cut (RFC 8257).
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

static double
answer_loss(struct congestion *congestion, const struct reading *reading, double tolerance)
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

/* Starting */

static bool
path_seems_full(const struct congestion *congestion, const struct reading *reading)
{
	const struct congestion_round *round = &congestion->round;
	const struct queue_reading *queue = &reading->queue;
	double lost_bytes = round->lost_bytes;
	double packet_ns = reading->packet_bytes / congestion->cwnd * congestion->delay.base_rtt_ns;
	double large_queue_ns =
		reading->target_ns + 2 * queue->swing_ns + FULL_QUEUE_PACKETS * packet_ns;

	if (round->marks || queue->latest_ns > large_queue_ns ||
	    lost_bytes > MAX(FULL_LOST_PACKETS * reading->packet_bytes,
			     FULL_LOST_SHARE * congestion->cwnd))
		return true;

	/* A round's acks are for the cwnd before the last doubling. */
	bool was_used = round->acked_bytes + lost_bytes > congestion->cwnd / 3;

	return (lost_bytes || queue->standing_ns > reading->target_ns) && was_used &&
	       reading->rate < RISING_RATE_FACTOR * congestion->rate;
}

static double
start_up(struct congestion *congestion, const struct reading *reading)
{
	double cwnd = congestion->cwnd;
	bool is_full = path_seems_full(congestion, reading);

	congestion->rate = (float)MAX(congestion->rate, reading->rate);
	if (!is_full)
		return congestion->round.filled ? 2 * cwnd : cwnd;
	enter_steady(congestion, reading);
	congestion->cut_number = reading->next_number;

	/* The rate was measured before the last doubling, and may have been short of full. */
	double rtt_ns = reading->queue.empty_rtt_ns + reading->host_wait_ns;

	return MAX(cwnd / (2 * INITIAL_PACKETS),
		   MIN(cwnd, RISING_RATE_FACTOR * congestion->rate * rtt_ns));
}

/* Steady */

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

	return congestion->round.filled && !congestion->round.dipped &&
	       !loss_rate_holds_cwnd(&congestion->loss) &&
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

/* A queue that shrinks well when Weft's senders dip together is mostly theirs. */
static bool
dip_has_drained(const struct congestion *congestion, const struct reading *reading)
{
	return congestion->round.dipped &&
	       reading->queue.rtt_ns < DRAINED_RTT_SHARE * congestion->rtt_ns;
}

static void
count_cuts(struct congestion *congestion, const struct reading *reading)
{
	const struct queue_reading *queue = &reading->queue;
	bool is_empty = queue->standing_ns + congestion->delay.jitter_ns < reading->target_ns / 2;

	/* Under jitter one packet may be lucky, so an empty queue excuses only one cut. */
	if (dip_has_drained(congestion, reading) || (is_empty && congestion->cuts <= 1))
		enter_steady(congestion, reading);
	else if (is_empty)
		congestion->cuts--;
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
	    dip_has_drained(congestion, reading))
		return false;
	if (congestion->cwnd >= INITIAL_PACKETS * reading->packet_bytes)
		return lasted_ns > FAILED_CUTS_NS;
	return lasted_ns > CROWD_FAILED_CUTS_NS &&
	       congestion->uncut_rate * queue->rtt_ns > CROWD_FAILED_CUTS_COST * congestion->cwnd;
}

/* What the cuts did not remove is the path's own delay, or a queue that others keep. */
static void
reset_base_rtt(struct congestion *congestion, const struct reading *reading)
{
	congestion->delay.base_rtt_ns = (uint32_t)reading->queue.rtt_ns;
	congestion->since_ns = reading->now_ns;
	share_probe_init(&congestion->probe);
}

static double
keep_queue_short(struct congestion *congestion, const struct reading *reading)
{
	double cwnd = congestion->cwnd;
	bool must_compete = cuts_have_failed(congestion, reading);

	count_cuts(congestion, reading);
	if (unlikely(must_compete)) {
		congestion->state = CONGESTION_COMPETING;
		congestion->marked_share = 0;
		reset_base_rtt(congestion, reading);
		return congestion->uncut_rate * reading->queue.rtt_ns;
	}

	double factor = RTE_MIN(answer_marks(congestion, reading),
				answer_loss(congestion, reading, LOSS_TOLERANCE));
	double delay_factor = factor_for_delay(congestion, reading);

	if (factor == 1 && delay_factor == 1)
		return may_grow(congestion, reading) ? cwnd + growth_bytes(congestion, reading)
						     : cwnd;
	congestion->step_gain = MIN(congestion->step_gain, 1);
	/* With its step, a small cwnd settles where a large one still shrinks. */
	return MIN(factor < 1 ? cwnd * factor : INFINITY,
		   cwnd * MAX(delay_factor, 0.5) + step_bytes(congestion, reading));
}

/* Competing */

static double
compete(struct congestion *congestion, const struct reading *reading)
{
	const struct congestion_round *round = &congestion->round;
	/* A queue that is always full passes for the path's own delay, but it overflows. */
	bool is_empty =
		reading->queue.standing_ns < reading->target_ns / 2 &&
		congestion->loss.last_rate < congestion->loss.noise + COMPETING_LOSS_TOLERANCE / 2;
	double factor = answer_loss(congestion, reading, COMPETING_LOSS_TOLERANCE);
	double steering =
		share_probe_on_round(&congestion->probe, congestion->cwnd / reading->packet_bytes,
				     round->filled && !round->dipped ? reading->rate : 0,
				     congestion->loss.last_rate, is_empty);
	bool is_wefts = dip_has_drained(congestion, reading) ||
			(is_empty && share_probe_is_alone(&congestion->probe));

	/* All flows meet heavy loss together, so all of Weft's give way together. */
	if (factor < 1 || is_wefts)
		enter_steady(congestion, reading);
	else if (reading->now_ns - congestion->since_ns >
		 BASE_RTT_LIFE_NS + BASE_RTT_LIFE_ROUNDS * (uint64_t)congestion->rtt_ns)
		reset_base_rtt(congestion, reading);
	/* The loss was a share of what was sent, which includes any probe. */
	if (factor < 1)
		return MIN(congestion->cwnd, congestion->cwnd_bytes * factor);
	return MAX(congestion->cwnd * steering, COMPETING_MIN_PACKETS * reading->packet_bytes);
}

/* Rounds */

/* Whether the application sent only a trickle, which neither tests the cwnd nor makes a queue. */
static bool
is_trickle(const struct congestion *congestion, const struct reading *reading)
{
	const struct congestion_round *round = &congestion->round;

	return round->most_flight_bytes < FEW_PACKETS * reading->packet_bytes &&
	       congestion->cwnd >= INITIAL_PACKETS * reading->packet_bytes && !round->lost_bytes &&
	       !round->marks;
}

/* The cwnd is kept for the next burst, which must not take a longer route for its own queue. */
static double
wait_for_burst(struct congestion *congestion, const struct reading *reading)
{
	if (reading->queue.standing_ns > reading->target_ns)
		congestion->delay.base_rtt_ns = (uint32_t)reading->queue.rtt_ns;
	if (congestion->state != CONGESTION_STARTING)
		enter_steady(congestion, reading);
	return congestion->cwnd;
}

static void
set_pace(struct congestion *congestion, const struct congestion_sample *sample)
{
	double usual_rtt_ns =
		congestion->rtt_ns + PACE_JITTERS * (double)congestion->delay.jitter_ns;
	double byte_ns = usual_rtt_ns / congestion->cwnd_bytes;

	if (congestion->cwnd_bytes >= FEW_PACKETS * sample->packet_bytes) {
		bool is_paced =
			congestion->delay.base_rtt_ns >= PACED_PATH_NS || congestion->overflows ||
			congestion->state == CONGESTION_COMPETING || congestion->round.dipped;

		byte_ns = !is_paced ? 0
				    : byte_ns / (congestion->state == CONGESTION_STARTING
							 ? STARTING_PACE_GAIN
							 : PACE_GAIN);
	}
	pacer_set(&congestion->pacer, byte_ns, sample->packet_bytes);
	/* A worker that polls seldom, or wakes late, must still reach its rate. */
	congestion->pacer.burst_ns = (uint32_t)MIN(
		BURST_RTT_SHARE * congestion->rtt_ns + sample->host_wait_ns, BURST_MAX_NS);
}

static struct reading
read_round(struct congestion *congestion, const struct congestion_sample *sample)
{
	double packets = (double)congestion->cwnd / sample->packet_bytes;
	double length_ns = (double)MAX(1, sample->now_ns - congestion->round.start_ns);
	double path_share = MAX(TARGET_PACKETS / (packets + TARGET_PACKETS - 1), TARGET_PATH_SHARE);

	return (struct reading){
		.queue = queue_delay_end_round(&congestion->delay, congestion->cuts),
		.target_ns = TARGET_NS + path_share * congestion->delay.base_rtt_ns,
		.length_ns = length_ns,
		.host_wait_ns = sample->host_wait_ns,
		.rate = congestion->round.acked_bytes / length_ns,
		.packet_bytes = sample->packet_bytes,
		.now_ns = sample->now_ns,
		.next_number = sample->next_number,
	};
}

/* Rounds count by their length, or a shaper's bursts would pass for the path's rate. */
static void
smooth_rate(struct congestion *congestion, const struct reading *reading)
{
	congestion->round_ns += (float)(RATE_GAIN * (reading->length_ns - congestion->round_ns));
	congestion->rate += (float)(RATE_GAIN * reading->length_ns / congestion->round_ns *
				    (reading->rate - congestion->rate));
}

static __rte_noinline void
end_round(struct congestion *congestion, const struct congestion_sample *sample)
{
	const struct reading reading = read_round(congestion, sample);
	double cwnd;

	if (is_trickle(congestion, &reading)) {
		cwnd = wait_for_burst(congestion, &reading);
	} else if (congestion->state == CONGESTION_STARTING) {
		cwnd = start_up(congestion, &reading);
	} else {
		smooth_rate(congestion, &reading);
		cwnd = congestion->state == CONGESTION_STEADY
			       ? keep_queue_short(congestion, &reading)
			       : compete(congestion, &reading);
	}
	cwnd = MAX(CWND_MIN_BYTES, MIN(cwnd, sample->cwnd_limit_bytes));
	congestion->cwnd = (float)cwnd;
	if (congestion->state == CONGESTION_COMPETING)
		cwnd *= share_probe_factor(&congestion->probe);
	congestion->cwnd_bytes = (uint32_t)cwnd;
	congestion->rtt_ns = (float)reading.queue.rtt_ns;
	/* If a crowd's pace followed an emptied queue, it would overfill that queue at once. */
	if (cwnd < reading.packet_bytes && !congestion->marked_share)
		congestion->rtt_ns = (float)MAX(reading.queue.rtt_ns,
						reading.queue.empty_rtt_ns + reading.target_ns);
	/* Packet numbers wrap, so the last cut's must not fall far behind. */
	if (sample->next_number - congestion->cut_number > INT32_MAX / 2)
		congestion->cut_number = congestion->round.number;
	congestion->round = (struct congestion_round){ .start_ns = sample->now_ns,
						       .number = sample->next_number };
	set_pace(congestion, sample);
}

/*
 * A sender that starts behind a standing queue takes it for the path's own delay, aims that much
 * higher and starves the others. So all senders to one receiver pause together, on its beat, and
 * each sees the bare path. Longer paths dip on every second beat, or fourth, and so on. The longest
 * do not dip, since the beat wraps, and rely on each cut to empty the queue.
 */
static __rte_noinline void
on_beat(struct congestion *congestion, const struct congestion_sample *sample)
{
	uint8_t changed_bits = congestion->beat ^ sample->beat;
	bool in_step = (uint8_t)(congestion->beat + 1) == sample->beat;
	uint64_t period_ns = DIP_EVERY_RTTS * (uint64_t)congestion->delay.base_rtt_ns;

	congestion->beat = sample->beat;
	/* A flow that does not fill its cwnd keeps no queue, and a pause would only delay it. */
	if (!in_step || !congestion->round.filled || congestion->state == CONGESTION_STARTING ||
	    congestion->marked_share || changed_bits * CONGESTION_BEAT_NS < period_ns)
		return;
	congestion->round.dipped = true;
	/* The round goes on until a packet from after the dip is echoed. */
	congestion->round.number = sample->next_number;
	set_pace(congestion, sample);
	congestion->pacer.next_ns = MAX(congestion->pacer.next_ns, sample->now_ns) +
				    (uint64_t)(DIP_RTTS * congestion->rtt_ns);
}

void
congestion_on_ack(struct congestion *congestion, const struct congestion_sample *sample)
{
	struct congestion_round *round = &congestion->round;

	round->acked_bytes += sample->acked_bytes;
	round->marks += sample->marks;
	if (sample->rtt_ns == CONGESTION_NO_RTT)
		return;
	queue_delay_on_sample(&congestion->delay, sample->rtt_ns, sample->host_wait_ns);
	if (unlikely(sample->beat != congestion->beat))
		on_beat(congestion, sample);
	/* A few short messages are too little to steer by, and too many rounds to pay for. */
	if (round->acked_bytes < sample->packet_bytes / 2 && !round->marks && !round->lost_bytes)
		return;
	/* Compared by age, which stays right however long the flow has been idle. */
	if (sample->next_number - sample->echo <= sample->next_number - round->number)
		end_round(congestion, sample);
}

struct congestion_report
congestion_report(const struct congestion *congestion)
{
	uint32_t base_rtt_ns = congestion->delay.base_rtt_ns;

	return (struct congestion_report){
		.state = congestion->state,
		.cwnd_bytes = congestion->cwnd_bytes,
		.base_rtt_ns = base_rtt_ns == CONGESTION_NO_RTT ? 0 : base_rtt_ns,
		.bits_per_second = (uint64_t)(8.0 * SECOND_NS * congestion->rate),
	};
}
