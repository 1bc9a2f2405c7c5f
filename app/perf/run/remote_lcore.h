/* An lcore of a remote end: a client's asks for tests, and a listener's serves them. */
#ifndef PERF_REMOTE_LCORE_H
#define PERF_REMOTE_LCORE_H

#include "app/perf/run/host.h"

/* Returns once the host is `closing`. */
lcore_function remote_lcore_run;

#endif
