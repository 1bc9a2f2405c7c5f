/* The controllers of a run between two hosts that takes no commands. */
#ifndef PERF_TWO_HOSTS_H
#define PERF_TWO_HOSTS_H

#include "app/perf/run/controller.h"

int two_hosts_connect(struct host *host);
int two_hosts_listen(struct host *host);

/* Says on standard error where the listener is. */
void two_hosts_announce(const struct host *host);

#endif
