/*
 * Measures a flow's share of its bottleneck from the delivery rate alone, and steers the cwnd by
 * it.
 *
 * Every few rounds the flow sends more. On a path with room, its rate rises by as much. If it has a
 * full bottleneck to itself, its rate stays the same. In between, with a share x, a cwnd that is
 * larger by the factor 1 + g gives a rate that is larger by (1 + g) / (1 + g x).
 */
#ifndef TRANSPORT_PATH_SHARE_PROBE_H
#define TRANSPORT_PATH_SHARE_PROBE_H

#include "support/util.h"

struct share_probe {
	float gain; /* g */
	float usual_rate; /* just before the probe, or 0 if that was not measured */
	float share; /* smoothed; 0 on a path with room */
	float added_loss; /* the loss rate in probes less that just before them, smoothed */
	float cycle_loss; /* the same for this cycle, so far */
	uint8_t round; /* in the cycle */
	bool was_empty; /* the queue, just before the probe */
	bool found_room; /* a probe has raised the rate, so the flow has been below a full path */
};

struct probe_round {
	double cwnd; /* packets */
	double rate; /* delivered, or 0 if the cwnd did not limit it */
	double loss; /* the share of this round's packets that was lost */
	double recent_loss; /* the same, over the last sample of loss_rate */
	bool is_empty; /* the round met no queue */
};

void share_probe_init(struct share_probe *probe);

/* The factor by which the present round exceeds the cwnd. */
double share_probe_factor(const struct share_probe *probe);

/* Returns the factor for the cwnd. */
double share_probe_on_round(struct share_probe *probe, const struct probe_round *last);

/* Whether the flow has grown into a full bottleneck, and has it to itself. */
bool share_probe_is_alone(const struct share_probe *probe);

#endif
