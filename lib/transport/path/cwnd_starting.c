/* The starting state: the cwnd doubles until the path seems full. */
#include "transport/path/cwnd.h"

/*
 * Starting ends at this much loss or queue. The first rounds have too few samples to show the
 * jitter, so only a large queue is believed. Slighter signs end it if the rate has stopped rising.
 */
#define FULL_LOST_PACKETS 8
#define FULL_LOST_SHARE (1.0 / 8)
#define FULL_QUEUE_PACKETS 16
#define RISING_RATE_FACTOR 1.25

/* A round's acks are for the cwnd before the last doubling, so a full round has nearly half. */
#define FULL_ROUND_CWND_SHARE 0.42

static bool
path_seems_full(const struct congestion *congestion, const struct reading *reading)
{
	const struct congestion_round *round = &congestion->round;
	const struct queue_reading *queue = &reading->queue;
	double sent_bytes = (double)round->acked_bytes + round->lost_bytes;
	double packet_ns = reading->packet_bytes / congestion->cwnd * congestion->delay.base_rtt_ns;
	double large_queue_ns =
		reading->target_ns + 2 * queue->swing_ns + FULL_QUEUE_PACKETS * packet_ns;

	if (round->marks || queue->latest_ns > large_queue_ns ||
	    round->lost_bytes >
		    MAX(FULL_LOST_PACKETS * reading->packet_bytes, FULL_LOST_SHARE * sent_bytes))
		return true;

	/* Jitter lengthens a round by chance, and that must not pass for a rate that stays flat. */
	double length_ns = MAX(reading->length_ns - queue->swing_ns, reading->length_ns / 2);

	/* The rate of a round that the application or the credit held back says nothing. */
	return (round->lost_bytes || queue->standing_ns > reading->target_ns) &&
	       sent_bytes > FULL_ROUND_CWND_SHARE * congestion->cwnd &&
	       round->acked_bytes / length_ns < RISING_RATE_FACTOR * congestion->rate;
}

double
cwnd_while_starting(struct congestion *congestion, const struct reading *reading)
{
	double cwnd = congestion->cwnd;
	bool is_full = path_seems_full(congestion, reading);

	congestion->rate = (float)MAX(congestion->rate, reading->rate);
	if (!is_full)
		return congestion->round.filled ? 2 * cwnd : cwnd;
	cwnd_enter_steady(congestion, reading);
	congestion->cut_number = reading->next_number;

	/* The rate was measured before the last doubling, and may have been short of full. */
	double rtt_ns = reading->queue.empty_rtt_ns + reading->host_wait_ns;

	return MAX(cwnd / (2 * INITIAL_PACKETS),
		   MIN(cwnd, RISING_RATE_FACTOR * congestion->rate * rtt_ns));
}
