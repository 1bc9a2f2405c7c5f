#include "app/perf/run/links.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* From the block that is set aside for benchmarks. They never leave the link. */
#define CLIENT_ADDRESS "198.18.0.1"
#define SERVER_ADDRESS "198.18.0.2"
#define PREFIX "/24"

#define LOOPBACK_ADDRESS "127.0.0.1"

void
link_pair_init(struct link_pair *pair, enum link_kind kind, unsigned number)
{
	static const char *const addresses[ROLES] = { CLIENT_ADDRESS PREFIX,
						      SERVER_ADDRESS PREFIX };
	/* An abstract socket leaves no file. Process ids alone repeat between containers. */
	uint64_t now_ns = weft_now_ns();

	pair->server_address = kind == LINK_SOCKET ? LOOPBACK_ADDRESS : SERVER_ADDRESS;
	for (enum role role = 0; role < ROLES; role++) {
		struct weft_link_options *options = &pair->options[role];
		char *port_name = pair->port_names[role];

		snprintf(pair->names[role], sizeof(pair->names[role]), "%s%u", role_names[role],
			 number);
		*options = (struct weft_link_options){
			.size = sizeof(*options),
			.driver = kind == LINK_MEMIF ? "ethdev" : link_names[kind],
			.name = pair->names[role],
			.address = kind == LINK_SOCKET ? LOOPBACK_ADDRESS : addresses[role],
		};
		if (kind == LINK_RING) {
			options->peer = pair->names[!role];
			snprintf(port_name, sizeof(pair->port_names[role]), "net_ring_%s%u",
				 role_names[role], number);
		} else if (kind == LINK_MEMIF) {
			options->device = pair->devices[role];
			snprintf(port_name, sizeof(pair->port_names[role]), "net_memif%u",
				 number * ROLES + role);
			snprintf(pair->devices[role], sizeof(pair->devices[role]),
				 "net_memif%u,role=%s,socket-abstract=yes,socket=weft-perf-%d-"
				 "%" PRIx64 "-%u",
				 number * ROLES + role, role_names[role], getpid(), now_ns, number);
		}
	}
}
