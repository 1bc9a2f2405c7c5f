/* The directors of a run between two hosts that takes no commands. */
#ifndef PERF_HOSTS_H
#define PERF_HOSTS_H

#include "app/perf/run/site.h"

int hosts_connect(struct site *site);
int hosts_listen(struct site *site);

/* Says on standard error where the listener is. */
void hosts_announce(const struct site *site);

#endif
