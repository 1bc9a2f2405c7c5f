/* A run with --link: both ends are on this host, and agree on slices through shared memory. */
#ifndef PERF_ONE_HOST_H
#define PERF_ONE_HOST_H

#include "app/perf/run/host.h"

/* Runs every size of the sweep, prints the result and returns the exit status. */
int one_host_run(struct host *host);

#endif
