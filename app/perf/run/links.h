/* The links that a run needs, and the options that they are opened with. */
#ifndef PERF_LINKS_H
#define PERF_LINKS_H

#include <weft.h>

#include "app/perf/control/control.h"
#include "app/perf/options/settings.h"

/* The options point into this struct, so it must not be copied. */
struct host_link {
	struct weft_link_options options;
	struct weft_link *handle; /* NULL unless the link is open */
	const char *port_name; /* of its DPDK port; NULL on two hosts, which have only one each */
	char name[24];
	char port_name_text[48];
	char device[160];
};

/*
 * Plans both ends of a link on this host. Each pair needs its own `number`. Returns the server's
 * address, without a prefix length.
 */
const char *link_plan_pair(struct host_link *client, struct host_link *server, enum link_kind kind,
			   unsigned number);

bool link_is_on_device(const struct host_link *link);

/* Plans the link to another host. */
void link_plan_remote(struct host_link *link, const struct settings *settings);

/*
 * Returns false, with STATUS_USAGE and the option at fault in `control`, if the link cannot work.
 */
bool link_check(const struct host_link *link, const struct settings *settings,
		struct control *control);

/* Makes a random key in a file that has no name and that children inherit. Returns its path. */
const char *link_make_key_file(void);

/* As weft_link_open(), but it waits for a NIC to come up, and says so. */
int link_open(struct host_link *link);

#endif
