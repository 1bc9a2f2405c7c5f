/* The controllers of a run between two hosts that takes no commands. */
#ifndef PERF_HOSTS_H
#define PERF_HOSTS_H

#include "app/perf/run/host.h"

int hosts_connect(struct host *host);
int hosts_listen(struct host *host);

/* Says on standard error where the listener is. */
void hosts_announce(const struct host *host);

#endif
