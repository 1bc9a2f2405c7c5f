/*
 * Tells loss by congestion from a path's noise. The two look alike until the sender slows down: the
 * loss rate that remains after a cut is noise, and is tolerated from then on.
 */
#ifndef TRANSPORT_PATH_LOSS_RATE_H
#define TRANSPORT_PATH_LOSS_RATE_H

#include "support/util.h"

struct loss_rate {
	float noise;
	float last_rate;
	/* A sample is as many whole rounds as it takes for a rate to mean something. */
	float sent; /* packets */
	float lost;
	uint8_t rounds;
	uint8_t cuts; /* in a row, up to the present sample */
	bool is_high; /* the last sample had too much loss, if only from one burst */
};

/* One round's packets, without those that were sent before the last cut. */
struct loss_round {
	double sent;
	double lost;
	double lost_in_runs; /* those of `lost` that directly followed a loss */
	double cwnd;
	double tolerance; /* the loss rate beyond the noise that calls for no cut */
	bool is_stale; /* losses from before the last cut were still coming to light */
};

void loss_rate_init(struct loss_rate *loss);

/* Returns the share of the cwnd to keep. */
double loss_rate_on_round(struct loss_rate *loss, const struct loss_round *round);

/* Whether the cwnd must not grow, because the loss is high or a sample is to show if it is. */
bool loss_rate_holds_cwnd(const struct loss_rate *loss);

#endif
