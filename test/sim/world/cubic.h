/*
 * A TCP flow under CUBIC (RFC 9438) that always has data, as a neighbour at a bottleneck. Only its
 * congestion control is modelled: its packets take room in the queue, and reach no host.
 */
#ifndef SIM_CUBIC_H
#define SIM_CUBIC_H

#include "test/sim/world/network.h"

struct cubic *cubic_start(struct line *bottleneck, uint64_t rtt_ns);
void cubic_stop(struct cubic *cubic);

#endif
