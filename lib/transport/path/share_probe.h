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
	uint8_t round; /* in the cycle */
	bool was_empty; /* the queue, just before the probe */
	bool found_room; /* a probe has raised the rate, so the flow has been below a full path */
};

void share_probe_init(struct share_probe *probe);

/* The factor by which the present round exceeds the cwnd. */
double share_probe_factor(const struct share_probe *probe);

/*
 * Takes the cwnd in packets, and a round's delivery rate, or 0 if the cwnd did not limit it. `loss`
 * is the recent loss rate, and `is_empty` says that the round met no queue. Returns the factor for
 * the cwnd.
 */
double share_probe_on_round(struct share_probe *probe, double cwnd, double rate, double loss,
			    bool is_empty);

/* Whether the flow has grown into a full bottleneck, and has it to itself. */
bool share_probe_is_alone(const struct share_probe *probe);

#endif
