#include "transport/path/loss_rate.h"

#include <math.h>

/* The noise that is presumed until a cut shows otherwise, and the most that is ever believed. */
#define NOISE_PRESUMED 0.06
#define NOISE_MAX 0.35

/* Losses come to light in lumps, which less than this share of a cwnd would magnify. */
#define SAMPLE_CWND_SHARE 0.75
#define SAMPLE_PACKETS 512
#define SAMPLE_LOSSES 7
#define SAMPLE_ROUNDS 24 /* ends a sample that holds a small cwnd */

/* A run of losses mostly has one cause, so it proves little more than its first loss does. */
#define RUN_DISCOUNT 0.75

/* A rate is too high if chance does not explain it. An overload needs no second sample. */
#define DEVIATIONS 2.2
#define OVERLOAD_RATE 0.2
#define OVERLOAD_LOSSES 3

/* A cut has not answered the loss if this share of it remains. */
#define UNANSWERED_SHARE 0.7

/*
 * The packets that the estimate of the noise weighs against a sample. Noise never spares a flow, so
 * a far lower sample proves much, whereas a higher one may be other senders' congestion.
 */
#define LOWERING_WEIGHT 24
#define RAISING_WEIGHT 400
#define CUTS_TO_DOUBT 3
#define CUTS_MAX 8

/* How far a cut goes under what was delivered: square roots of the cwnd, within limits. */
#define MARGIN_ROOTS 0.8
#define MARGIN_MIN 0.05
#define MARGIN_MAX 0.3

void
loss_rate_init(struct loss_rate *loss)
{
	*loss = (struct loss_rate){ .noise = NOISE_PRESUMED };
}

static bool
is_overload(const struct loss_rate *loss)
{
	return loss->lost >= OVERLOAD_LOSSES + (loss->noise + OVERLOAD_RATE) * loss->sent;
}

static bool
sample_is_complete(const struct loss_rate *loss, double cwnd)
{
	if (loss->sent < SAMPLE_CWND_SHARE * cwnd)
		return false;
	return is_overload(loss) || loss->sent >= SAMPLE_PACKETS || loss->rounds >= SAMPLE_ROUNDS ||
	       loss->lost >= SAMPLE_LOSSES * (1 + loss->noise / NOISE_PRESUMED);
}

static void
learn_noise(struct loss_rate *loss, double sent, double rate)
{
	/* The more cuts the loss outlasts, the less likely it is congestion. */
	double weight = RAISING_WEIGHT >> MAX(0, loss->cuts - CUTS_TO_DOUBT);

	if (rate < loss->noise / 2)
		weight = LOWERING_WEIGHT;
	else if (rate > loss->noise &&
		 (rate < UNANSWERED_SHARE * loss->last_rate || rate > NOISE_MAX))
		return;
	loss->noise += (float)((rate - loss->noise) * sent / (sent + weight));
}

/*
 * A cut goes under what was delivered, so that the loss can stop. A small cwnd is likely one of
 * several, and goes further, to show its effect among them.
 */
static double
share_to_keep(const struct loss_rate *loss, double rate, double cwnd)
{
	double margin = MIN(MARGIN_MAX, MAX(MARGIN_MIN, MARGIN_ROOTS / sqrt(cwnd)));

	return MAX(0.5, (1 - margin) * (1 - rate) / (1 - loss->noise));
}

double
loss_rate_on_round(struct loss_rate *loss, const struct loss_round *round)
{
	loss->rounds += loss->is_high && loss->rounds < SAMPLE_ROUNDS;
	/* Such a round's acks are from before the cut too, and would pass for a clean sample. */
	if (round->is_stale)
		return 1;

	double discount = RUN_DISCOUNT * round->lost_in_runs;

	loss->sent += (float)(round->sent - discount);
	loss->lost += (float)(round->lost - discount);
	if (likely(!sample_is_complete(loss, round->cwnd)))
		return 1;

	double sent = loss->sent;
	double rate = loss->lost / sent;

	if (loss->cuts)
		learn_noise(loss, sent, rate);
	else if (rate < loss->noise / 2 && loss->noise > NOISE_PRESUMED)
		loss->noise =
			(float)MAX(loss->noise / 2, NOISE_PRESUMED); /* the bad spell is over */

	bool is_high =
		rate > loss->noise + round->tolerance + DEVIATIONS * sqrt(loss->noise / sent);
	bool is_certain = loss->is_high || is_overload(loss);

	*loss = (struct loss_rate){
		.noise = loss->noise,
		.last_rate = (float)rate,
		.is_high = is_high,
		.cuts = is_high && is_certain ? MIN(loss->cuts + 1, CUTS_MAX) : 0,
	};
	return loss->cuts ? share_to_keep(loss, rate, round->cwnd) : 1;
}

bool
loss_rate_holds_cwnd(const struct loss_rate *loss)
{
	return loss->is_high ||
	       loss->lost > OVERLOAD_LOSSES - 1 + (loss->noise + OVERLOAD_RATE / 2) * loss->sent;
}
