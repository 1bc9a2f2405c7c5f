/* A thread that prints a line of this end's figures to standard error each period of a test. */
#ifndef PERF_LIVE_H
#define PERF_LIVE_H

#include "app/perf/run/meter.h"

struct live;

/* Returns NULL for a period of 0, and also, with a warning, if the thread cannot start. */
struct live *live_start(struct meter *meters, unsigned count, uint64_t period_ns);

/* Does nothing for NULL. */
void live_stop(struct live *live);

#endif
