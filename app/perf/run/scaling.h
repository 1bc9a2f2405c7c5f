/* --workers on a ring: each lcore runs both ends of a link. All at once are compared with one. */
#ifndef PERF_SCALING_H
#define PERF_SCALING_H

#include "app/perf/run/host.h"

/* Runs every size of the sweep on an open host. Each step's records add up all the workers. */
void scaling_run(struct host *host, struct end_record records[SWEEP_MAX][ROLES]);

#endif
