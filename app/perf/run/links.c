#include "app/perf/run/links.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <weft_eal.h>

/* These addresses are from the block that is set aside for benchmarks, and never leave the link. */
#define CLIENT_ADDRESS "198.18.0.1"
#define SERVER_ADDRESS "198.18.0.2"
#define PREFIX "/24"

#define LOOPBACK_ADDRESS "127.0.0.1"

#define KEY_WORDS 8
#define LINK_PAUSE_US 10000

const char *
link_plan_pair(struct host_link *client, struct host_link *server, enum link_kind kind,
	       unsigned number)
{
	static const char *const addresses[ROLES] = { CLIENT_ADDRESS PREFIX,
						      SERVER_ADDRESS PREFIX };
	/* The time is in the name of memif's socket, as process ids repeat between containers. */
	uint64_t now_ns = weft_now_ns();
	bool on_loopback = kind == LINK_SOCKET || kind == LINK_SHM;

	for (enum role role = 0; role < ROLES; role++) {
		struct host_link *link = role == ROLE_CLIENT ? client : server;

		snprintf(link->name, sizeof(link->name), "%s%u", role_names[role], number);
		link->port_name = link->port_name_text;
		link->options = (struct weft_link_options){
			.size = sizeof(link->options),
			.driver = kind == LINK_MEMIF ? "ethdev" : link_names[kind],
			.name = link->name,
			.address = on_loopback ? LOOPBACK_ADDRESS : addresses[role],
		};
		if (kind == LINK_RING) {
			link->options.peer = role == ROLE_CLIENT ? server->name : client->name;
			snprintf(link->port_name_text, sizeof(link->port_name_text),
				 "net_ring_%s%u", role_names[role], number);
		} else if (kind == LINK_MEMIF) {
			link->options.device = link->device;
			snprintf(link->port_name_text, sizeof(link->port_name_text), "net_memif%u",
				 number * ROLES + role);
			snprintf(link->device, sizeof(link->device),
				 "net_memif%u,role=%s,socket-abstract=yes,socket=weft-perf-%d-"
				 "%" PRIx64 "-%u",
				 number * ROLES + role, role_names[role], getpid(), now_ns, number);
		}
	}
	return on_loopback ? LOOPBACK_ADDRESS : SERVER_ADDRESS;
}

bool
link_is_on_device(const struct host_link *link)
{
	return strcmp(link->options.driver, "ethdev") == 0 ||
	       strcmp(link->options.driver, "ring") == 0;
}

void
link_plan_remote(struct host_link *link, const struct settings *settings)
{
	link->options = (struct weft_link_options){
		.size = sizeof(link->options),
		.driver = settings_link_name(settings),
		.device = settings->shared ? settings->shared : settings->device,
		.address = settings->address,
		.gateway = settings->gateway,
		.mtu = settings->mtu,
		.workers = settings->lcores,
		.vlan = settings->vlan,
	};
}

bool
link_check(const struct host_link *link, const struct settings *settings, struct control *control)
{
	const struct address *listener = &settings->listener;
	const char *member = "";
	int exposure = settings->key_file ? weft_key_check(settings->key_file) : 0;

	if (exposure < 0)
		return control_fail(control, STATUS_USAGE, "--key-file: %s", weft_last_error());
	if (exposure > 0)
		warnx("others can read or change %s", settings->key_file);
	if (weft_link_check(&link->options, &member) < 0) {
		if (link->options.address == listener->host && strcmp(member, "address") == 0)
			member = "listen";
		if (settings->shared && strcmp(member, "device") == 0)
			member = "shared";
		return control_fail(control, STATUS_USAGE, "--%s: %s", member, weft_last_error());
	}
	if (settings->part == PART_CONNECT &&
	    weft_peer_check(&link->options, address_format(listener->host, listener->port).text) <
		    0)
		return control_fail(control, STATUS_USAGE, "--connect: %s", weft_last_error());
	return true;
}

int
link_open(struct host_link *link)
{
	int status = weft_link_open(&link->options, &link->handle);

	if (status < 0 || weft_link_status(link->handle) != -EINPROGRESS)
		return status;
	warnx("waiting for the link to come up");
	while (weft_link_status(link->handle) == -EINPROGRESS)
		usleep(LINK_PAUSE_US);
	if (weft_link_status(link->handle) < 0)
		warnx("the link is still down; check its cable and the switch");
	return 0;
}

const char *
link_make_key_file(void)
{
	static char path[32];
	int fd = memfd_create("key", 0);

	for (unsigned i = 0; i < KEY_WORDS; i++)
		if (fd < 0 || dprintf(fd, "%08" PRIx32, arc4random()) < 0)
			err(STATUS_FAILED, "cannot make a key");
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return path;
}
