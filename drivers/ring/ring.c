#include "drivers/ring/ring.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

#include <rte_errno.h>
#include <rte_eth_ring.h>
#include <rte_ethdev.h>

#include "drivers/ethdev/device.h"
#include "drivers/ethdev/options.h"
#include "drivers/ethdev/pool.h"
#include "drivers/ethdev/port.h"
#include "support/error.h"

#define PORT_PREFIX "net_ring_"
#define PORT_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

struct end {
	struct ethdev_port port;
	struct pair *pair;
	char *name;
	struct rte_ring *inbox;
	bool has_port;
	bool open;
};

/* Each end holds the other's mbufs, so ports and pools last until both ends are closed. */
struct pair {
	LIST_ENTRY(pair) entry;
	struct end ends[2];
};

static LIST_HEAD(, pair) pairs;
static unsigned next_serial; /* for names that DPDK wants to be unique */

static struct end *
other_end(struct end *end)
{
	return &end->pair->ends[end == end->pair->ends];
}

static struct end *
find_end(const char *name)
{
	struct pair *pair;

	LIST_FOREACH(pair, &pairs, entry)
		for (unsigned i = 0; i < RTE_DIM(pair->ends); i++)
			if (strcmp(pair->ends[i].name, name) == 0)
				return &pair->ends[i];
	return NULL;
}

static void
destroy_pair(struct pair *pair)
{
	for (unsigned i = 0; i < RTE_DIM(pair->ends); i++) {
		struct end *end = &pair->ends[i];

		/* What is still in a ring goes with its pool. */
		if (end->has_port) {
			device_detach(end->port.id);
			pool_free(end->port.id);
		}
		rte_ring_free(end->inbox);
		free(end->name);
	}
	LIST_REMOVE(pair, entry);
	free(pair);
}

static void
close_end(struct ethdev_port *port)
{
	struct end *end = (struct end *)port;

	end->open = false;
	if (!other_end(end)->open)
		destroy_pair(end->pair);
}

static bool
init_end(struct end *end, struct pair *pair, const char *name)
{
	char ring_name[RTE_RING_NAMESIZE];

	snprintf(ring_name, sizeof(ring_name), "weft_ring_%u", next_serial++);
	end->port.plain = true;
	end->port.closed = close_end;
	end->pair = pair;
	end->name = strdup(name);
	end->inbox = rte_ring_create(ring_name, POOL_DESCRIPTORS, SOCKET_ID_ANY,
				     RING_F_SP_ENQ | RING_F_SC_DEQ);
	return end->name && end->inbox;
}

/* Returns the end called `name`, or NULL for lack of memory. */
static struct end *
create_pair(const char *name, const char *peer)
{
	struct pair *pair = calloc(1, sizeof(*pair));

	if (!pair)
		return NULL;
	LIST_INSERT_HEAD(&pairs, pair, entry);
	if (init_end(&pair->ends[0], pair, name) && init_end(&pair->ends[1], pair, peer))
		return &pair->ends[0];
	destroy_pair(pair);
	return NULL;
}

/* The port is named after the link if DPDK can take that name. */
static int
create_port(struct end *end)
{
	char name[RTE_RING_NAMESIZE];
	uint16_t taken;

	if (snprintf(name, sizeof(name), PORT_PREFIX "%s", end->name) >= (int)sizeof(name) ||
	    name[strspn(name, PORT_NAME_CHARACTERS)] != '\0' ||
	    rte_eth_dev_get_port_by_name(name, &taken) == 0)
		snprintf(name, sizeof(name), PORT_PREFIX "weft.%u", next_serial++);

	int port_id = rte_eth_from_rings(name + strlen(PORT_PREFIX), &end->inbox, 1,
					 &other_end(end)->inbox, 1, SOCKET_ID_ANY);

	if (port_id < 0)
		return error_set(-ENODEV, "cannot create a port for the ring link \"%s\"",
				 end->name);
	end->port.id = port_id;
	end->has_port = true;
	return 0;
}

static int
open_link(const struct driver_config *config, struct driver_link **link)
{
	const char *name = config->options.name;
	const char *peer = config->options.peer;
	struct end *end = find_end(name);
	struct end *known = end ? end : find_end(peer);

	if (end && end->open)
		return error_set(-EBUSY, "the ring link \"%s\" is already open", name);
	if (known && (!end || strcmp(other_end(end)->name, peer) != 0))
		return error_set(-EINVAL, "the ring link \"%s\" is already paired with \"%s\"",
				 known->name, other_end(known)->name);
	if (!end)
		end = create_pair(name, peer);
	if (!end)
		return error_set(-ENOMEM, "out of memory for a ring pair");

	int status = end->has_port ? 0 : create_port(end);

	if (status < 0) {
		close_end(&end->port);
		return status;
	}
	end->open = true;
	return port_open(&end->port, config, link);
}

static int
check(struct driver_config *config, const char **member)
{
	const struct weft_link_options *options = &config->options;

	if (port_read_subnet(config, member) < 0)
		return -EINVAL;
	*member = "name";
	if (!options->name || !*options->name)
		return error_set(-EINVAL, "expected a name for this end of the ring pair");
	*member = "peer";
	if (!options->peer || !*options->peer || strcmp(options->peer, options->name) == 0)
		return error_set(-EINVAL, "expected the name of the other end of the ring pair");
	return 0;
}

static void
plan(const struct driver_config *config, struct driver_needs *needs)
{
	needs->memory_bytes = pool_memory_bytes(
		(struct pool_shape){ config->options.mtu, config->options.workers, .lanes = 1 });
}

static const struct driver_option peer_option = {
	.key = { "peer", "peer", "ring: the link at the other end",
		 offsetof(struct weft_link_options, peer), WEFT_LINK_KEY_TEXT },
	.noun = "peer",
	.hint = "only a ring link has",
};

static const struct driver_option *const ring_options[] = {
	&peer_option,  &port_gateway_option, &port_vlan_option,
	&serve_option, &serve_mode_option,   &serve_group_option,
	NULL,
};

const struct driver ring_driver = {
	.name = "ring",
	.options = ring_options,
	.check = check,
	.check_peer = port_check_peer,
	.resolve_peer = port_resolve_peer,
	.check_tap = port_check_tap,
	.plan = plan,
	.open = open_link,
};
