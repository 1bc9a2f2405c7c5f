/* What an lcore of a site does. */
#ifndef PERF_SEAT_H
#define PERF_SEAT_H

#include "app/perf/run/site.h"

/* Returns once the site closes. */
void seat_run(struct seat *seat);

#endif
