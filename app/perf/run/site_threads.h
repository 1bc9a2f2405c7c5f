#ifndef PERF_SITE_THREADS_H
#define PERF_SITE_THREADS_H

#include "app/perf/run/host.h"

/* Runs the lcores of a host whose links are open until the controller returns its status. */
int host_run_threads(struct host *host, controller *control_tests);

#endif
