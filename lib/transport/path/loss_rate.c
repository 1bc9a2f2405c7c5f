#include "transport/path/loss_rate.h"

#include <math.h>

/* A path is presumed to be this noisy until a cut shows otherwise, and never more than the most. */
#define NOISE_PRESUMED 0.06
#define NOISE_MAX 0.35

#define SAMPLE_PACKETS 512
#define SAMPLE_LOSSES 7
#define SAMPLE_ROUNDS 24 /* ends a sample that holds a small cwnd */

/* A rate is too high if chance does not explain it. An overload needs no second sample. */
#define DEVIATIONS 2.2
#define OVERLOAD_RATE 0.2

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

void
loss_rate_init(struct loss_rate *loss)
{
	*loss = (struct loss_rate){ .noise = NOISE_PRESUMED };
}

static bool
is_overload(const struct loss_rate *loss)
{
	return loss->lost >= 3 + (loss->noise + OVERLOAD_RATE) * loss->sent;
}

static bool
sample_is_complete(const struct loss_rate *loss, double cwnd)
{
	/* Losses come to light in lumps, which a part of a window would magnify. */
	if (loss->sent < 0.75 * cwnd)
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
	double margin = MIN(0.3, MAX(0.05, 0.8 / sqrt(cwnd)));

	return MAX(0.5, (1 - margin) * (1 - rate) / (1 - loss->noise));
}

double
loss_rate_on_round(struct loss_rate *loss, const struct loss_round *round)
{
	loss->rounds += loss->is_high && loss->rounds < SAMPLE_ROUNDS;
	/* The round after a cut brings the acks of what was sent before it. */
	if (loss->cuts && loss->rounds == 1)
		return 1;
	loss->sent += (float)round->sent;
	loss->lost += (float)round->lost;
	if (likely(!sample_is_complete(loss, round->cwnd)))
		return 1;

	double sent = loss->sent;
	double rate = loss->lost / sent;

	if (loss->cuts)
		learn_noise(loss, sent, rate);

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
	return loss->is_high || loss->lost > 2 + (loss->noise + 0.1) * loss->sent;
}
