/* What an lcore of a host does. */
#ifndef PERF_SEAT_H
#define PERF_SEAT_H

#include "app/perf/run/host.h"

/* Returns once the host closes. */
void lcore_run(struct lcore_state *lcore);

#endif
