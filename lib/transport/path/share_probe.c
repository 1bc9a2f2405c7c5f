#include "transport/path/share_probe.h"

#include <math.h>

/*
 * Nothing tells how many others there are. A third leaves one of them most of the path, and is not
 * much more than an equal share among a few.
 */
#define SHARE_WANTED 0.32
#define LOSS_PRICE 1.2
#define SHARE_WITH_ROOM 0.15
#define SHARE_FOUND_ROOM 0.4 /* above the wanted share, which steering may never quite reach */
#define SHARE_ALONE 0.7

/*
 * A full queue drops others' bursts sooner than paced packets, so there a probe gains more than its
 * share. The loss that probes add reveals such a queue, and counts towards the share.
 */
#define SHARE_PER_ADDED_LOSS 2
#define FULL_ADDED_LOSS 0.02

/* A round's acks show what the round before it sent, so a probe lasts for two. */
#define CYCLE_ROUNDS 6
#define PROBE_ROUNDS 2

/* A probe of less than a few packets would be lost in the rounding to whole ones. */
#define GAIN_MIN 0.25
#define GAIN_MIN_PACKETS 2

#define STEERING_GAIN 0.25
#define EMPTY_GROWTH 1.04

void
share_probe_init(struct share_probe *probe)
{
	*probe = (struct share_probe){ .gain = GAIN_MIN, .round = CYCLE_ROUNDS - 2 };
}

double
share_probe_factor(const struct share_probe *probe)
{
	return probe->round < PROBE_ROUNDS ? 1 + probe->gain : 1;
}

static double
steer(struct share_probe *probe, double rate, double loss)
{
	double gain = probe->gain;
	double share = ((1 + gain) * probe->usual_rate / rate - 1) / gain +
		       SHARE_PER_ADDED_LOSS * probe->added_loss;

	/* Noise takes a sample out of its range, and must cancel out on both sides. */
	share = MAX(-0.5, MIN(share, 1.5));
	probe->share += (float)((share - probe->share) / 2);
	probe->found_room |= share < SHARE_FOUND_ROOM;
	if (share < SHARE_WITH_ROOM && probe->share < SHARE_WITH_ROOM) {
		probe->gain = (float)MIN(2 * gain, 1);
		probe->round = CYCLE_ROUNDS - 1;
		return 1 + gain;
	}
	probe->gain = GAIN_MIN;
	/* A probe that only just fills a path reads like a share of it, but there is no queue. */
	if (probe->was_empty && probe->found_room && probe->added_loss < FULL_ADDED_LOSS)
		return EMPTY_GROWTH;

	/* Others keep sending into an overflow, which makes this flow's share read too low. */
	double wanted = MAX(SHARE_WANTED - LOSS_PRICE * loss, SHARE_WITH_ROOM);

	return exp(STEERING_GAIN * (wanted - share));
}

/* Compares the rounds that show a probe with as many before them. */
static void
count_loss(struct share_probe *probe, double loss)
{
	unsigned place = (probe->round + PROBE_ROUNDS - 1) % CYCLE_ROUNDS;

	if (place == 0)
		probe->cycle_loss = 0;
	probe->cycle_loss += (float)((place < PROBE_ROUNDS ? -loss : loss) / PROBE_ROUNDS);
	if (place == 2 * PROBE_ROUNDS - 1)
		probe->added_loss += (probe->cycle_loss - probe->added_loss) / 2;
}

double
share_probe_on_round(struct share_probe *probe, const struct probe_round *last)
{
	unsigned round = probe->round;

	count_loss(probe, last->loss);
	probe->round = (round + 1) % CYCLE_ROUNDS;
	if (round == CYCLE_ROUNDS - 1)
		probe->gain = (float)MAX(probe->gain, MIN(GAIN_MIN_PACKETS / last->cwnd, 1));
	if (round == 0) {
		probe->usual_rate = (float)last->rate;
		probe->was_empty = last->is_empty;
	}
	return round == 1 && last->rate && probe->usual_rate
		       ? steer(probe, last->rate, last->recent_loss)
		       : 1;
}

bool
share_probe_is_alone(const struct share_probe *probe)
{
	return probe->found_room && probe->share > SHARE_ALONE;
}
