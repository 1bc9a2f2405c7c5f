#include "transport/path/congestion.h"

#include <float.h>

#include "transport/path/cwnd.h"

#define CWND_MIN_BYTES 64

/* The queue that a flow accepts: this much, and a share of the base RTT or a few of its packets. */
#define TARGET_NS (20 * US_NS)
#define TARGET_PATH_SHARE (1.0 / 64)
#define TARGET_PACKETS 3

/*
 * A shaper passes a packet at once or holds it for its turn. So the base RTT shows nothing of the
 * packet time, and flows whose target is shorter than that share by luck. Such a path shows itself
 * by jumps of the RTT. A flow may then keep a few packets waiting, up to a multiple of those jumps.
 */
#define SHAPED_PACKETS 1.5
#define SHAPED_JUMPS 6

/* On a shorter path the acks pace a flow, unless its cwnd is small or its bursts overflow. */
#define PACED_PATH_NS (200 * US_NS)
#define PACE_GAIN 1.02
#define PACE_JITTERS 2 /* how far the usual RTT lies above a round's least */
#define STARTING_PACE_GAIN 1.25
#define BURST_RTT_SHARE (1.0 / 32)
#define BURST_MAX_NS MS_NS

#define RATE_GAIN (1.0 / 4)

#define UNLIMITED_ROUND_NS MS_NS

#define DIP_RTTS 2
#define DIP_EVERY_RTTS 32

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
	if (setup->is_unlimited) {
		congestion->state = CONGESTION_UNLIMITED;
		congestion->cwnd_bytes = UINT32_MAX;
	}
}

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
		cwnd_enter_steady(congestion, reading);
	return congestion->cwnd;
}

static void
set_pace(struct congestion *congestion, const struct congestion_sample *sample)
{
	double usual_rtt_ns =
		congestion->rtt_ns + PACE_JITTERS * (double)congestion->delay.jitter_ns;
	double byte_ns = usual_rtt_ns / congestion->cwnd_bytes;

	if (congestion->cwnd_bytes >= FEW_PACKETS * sample->packet_bytes) {
		const struct queue_delay *delay = &congestion->delay;
		bool is_paced = delay->base_rtt_ns >= PACED_PATH_NS + delay->base_wait_ns ||
				congestion->overflows ||
				congestion->state == CONGESTION_COMPETING ||
				congestion->round.dipped;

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

static double
target_ns(const struct congestion *congestion, const struct queue_reading *queue,
	  double packet_bytes)
{
	const struct queue_delay *delay = &congestion->delay;
	double packets = congestion->cwnd / packet_bytes;
	double path_share = MAX(TARGET_PACKETS / (packets + TARGET_PACKETS - 1), TARGET_PATH_SHARE);
	double shaped_ns = MIN(SHAPED_PACKETS * packet_bytes / MAX(congestion->rate, FLT_MIN),
			       SHAPED_JUMPS * ((double)delay->jump_ns - TARGET_NS));
	/* The fastest flow sees the jumps as jitter too, and must not count them twice. */
	double allowance_ns = queue->empty_rtt_ns - delay->base_rtt_ns;

	return TARGET_NS + MAX(path_share * delay->base_rtt_ns, shaped_ns - allowance_ns);
}

static struct reading
read_round(struct congestion *congestion, const struct congestion_sample *sample)
{
	double length_ns = (double)MAX(1, sample->now_ns - congestion->round.start_ns);
	struct queue_reading queue = queue_delay_end_round(&congestion->delay, congestion->cuts);

	return (struct reading){
		.queue = queue,
		.target_ns = target_ns(congestion, &queue, sample->packet_bytes),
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
		cwnd = cwnd_while_starting(congestion, &reading);
	} else {
		smooth_rate(congestion, &reading);
		cwnd = congestion->state == CONGESTION_STEADY
			       ? cwnd_while_steady(congestion, &reading)
			       : cwnd_while_competing(congestion, &reading);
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
	/*
	 * A flow that does not fill its cwnd keeps no queue, and a pause would only delay it. A
	 * round dips once, or one that is longer than the beat would never end.
	 */
	if (!in_step || !congestion->round.filled || congestion->round.dipped ||
	    congestion->state == CONGESTION_STARTING || congestion->marked_share ||
	    changed_bits * CONGESTION_BEAT_NS < period_ns)
		return;
	congestion->round.dipped = true;
	/* The round goes on until a packet from after the dip is echoed. */
	congestion->round.number = sample->next_number;
	set_pace(congestion, sample);
	congestion->pacer.next_ns = MAX(congestion->pacer.next_ns, sample->now_ns) +
				    (uint64_t)(DIP_RTTS * congestion->rtt_ns);
}

static void
measure_unlimited(struct congestion *congestion, const struct congestion_sample *sample)
{
	uint64_t length_ns = sample->now_ns - MIN(sample->now_ns, congestion->round.start_ns);

	congestion->delay.base_rtt_ns = MIN(congestion->delay.base_rtt_ns, sample->rtt_ns);
	if (likely(length_ns < UNLIMITED_ROUND_NS))
		return;
	smooth_rate(congestion,
		    &(struct reading){ .length_ns = (double)length_ns,
				       .rate = congestion->round.acked_bytes / (double)length_ns });
	congestion->round = (struct congestion_round){ .start_ns = sample->now_ns };
}

void
congestion_on_ack(struct congestion *congestion, const struct congestion_sample *sample)
{
	struct congestion_round *round = &congestion->round;

	round->acked_bytes += sample->acked_bytes;
	if (congestion->state == CONGESTION_UNLIMITED) {
		measure_unlimited(congestion, sample);
		return;
	}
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
		.cwnd_bytes =
			congestion->state == CONGESTION_UNLIMITED ? 0 : congestion->cwnd_bytes,
		.base_rtt_ns = base_rtt_ns == CONGESTION_NO_RTT ? 0 : base_rtt_ns,
		.bits_per_second = (uint64_t)(8.0 * SECOND_NS * congestion->rate),
	};
}
