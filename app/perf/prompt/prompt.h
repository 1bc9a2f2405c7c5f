/* The controller that takes commands, from a file and from a prompt like dpdk-testpmd's. */
#ifndef PERF_PROMPT_H
#define PERF_PROMPT_H

#include "app/perf/run/controller.h"

int prompt_run(struct host *host);

#endif
