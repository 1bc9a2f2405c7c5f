/* The two ends of a link on one host. */
#ifndef PERF_PAIR_H
#define PERF_PAIR_H

#include <weft.h>

#include "app/perf/control/control.h"
#include "app/perf/options/settings.h"

/* The options point into it. */
struct link_pair {
	struct weft_link_options options[ROLES];
	const char *server_address; /* without a prefix length */
	char port_names[ROLES][32]; /* DPDK's */
	char names[ROLES][16];
	char devices[ROLES][128];
};

/* The pairs of one process need different numbers. */
void link_pair_init(struct link_pair *pair, enum link_kind kind, unsigned number);

#endif
