#include "drivers/ethdev/port.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <rte_ethdev.h>

#include "drivers/ethdev/kind.h"
#include "drivers/ethdev/port_link.h"
#include "drivers/ethdev/queue.h"
#include "drivers/ethdev/tap.h"
#include "support/error.h"

#define QUIESCE_NAP_US 200
/* A device reads a frame some time after taking it, and stopping discards what it has not read. */
#define LINGER_US 10000

static atomic_bool open_ports[RTE_MAX_ETHPORTS];

static int
claim(struct weft_link *base, link_steer *steer __rte_unused, struct link_queue **claimed)
{
	struct port_link *link = (struct port_link *)base;

	for (unsigned id = 0; id < link->queue_count; id++) {
		struct queue *queue = link->queues[id];

		if (!atomic_exchange(&queue->claimed, true)) {
			queue_start(queue);
			*claimed = &queue->base;
			return 0;
		}
	}
	return error_set(-EBUSY, "another worker uses the link");
}

static void
release(struct weft_link *base __rte_unused, struct link_queue *claimed)
{
	struct queue *queue = (struct queue *)claimed;

	queue_stop(queue);
	atomic_store(&queue->claimed, false);
}

static int
resolve(struct weft_link *base, const char *text,
	struct link_address addresses[LINK_PEER_ADDRESSES_MAX])
{
	return subnet_resolve(&((struct port_link *)base)->config.subnet, text, addresses);
}

static const struct link_ops link_ops = { .claim = claim, .release = release, .resolve = resolve };

void
port_notify_queues(struct port_link *link, unsigned notices)
{
	for (unsigned id = 0; id < link->queue_count; id++)
		queue_notify(link->queues[id], notices);
}

void
port_broadcast_neighbour(struct ethdev_port *port, const struct link_address *neighbour,
			 const struct rte_ether_addr *mac)
{
	queue_broadcast_neighbour(port->link, NULL, &(struct neighbour_update){ *neighbour, *mac });
}

static void
await_unlocked(atomic_bool *lock)
{
	while (atomic_load(lock))
		usleep(QUIESCE_NAP_US);
}

void
port_quiesce(struct ethdev_port *port)
{
	struct port_link *link = port->link;

	if (atomic_exchange(&port->state, PORT_DOWN) != PORT_DOWN)
		port_notify_queues(link, QUEUE_STATE_CHANGED);
	for (unsigned lane = 0; lane < link->setup.lane_count; lane++) {
		await_unlocked(&link->lanes[lane].receiving);
		await_unlocked(&link->lanes[lane].transmitting);
	}
}

void
port_drain(struct ethdev_port *port)
{
	atomic_store(&port->state, PORT_DRAINING);
	port_notify_queues(port->link, QUEUE_STATE_CHANGED);
}

void
port_resume(struct ethdev_port *port)
{
	atomic_store(&port->state, PORT_UP);
	port_notify_queues(port->link, QUEUE_STATE_CHANGED);
}

static bool
has_device(const struct ethdev_port *port)
{
	return port->id < RTE_MAX_ETHPORTS;
}

static int
attach_text(const char *text, uint16_t *port_id)
{
	struct device device;

	device_parse(text, &device);
	return device_attach(&device, port_id);
}

int
port_reattach(struct port_link *link)
{
	struct ethdev_port *port = link->port;

	if (has_device(port)) {
		open_ports[port->id] = false;
		device_detach(port->id);
		port->id = RTE_MAX_ETHPORTS;
	}

	uint16_t port_id;
	int status = attach_text(link->attached, &port_id);

	if (status == 0) {
		port->id = port_id;
		open_ports[port_id] = true;
	}
	return status;
}

/* Undoes as much of opening as was done. */
static void
destroy(struct port_link *link)
{
	struct ethdev_port *port = link->port;

	rules_withdraw(link);
	setup_stop(link);
	for (unsigned id = 0; id < link->queue_count; id++)
		queue_destroy(link->queues[id]);
	rules_destroy(&link->rules);
	net_taps_destroy(&link->taps);
	if (has_device(port))
		open_ports[port->id] = false;
	if (link->attached && has_device(port))
		device_detach(port->id);
	/* A port that outlives the link may still hold mbufs. */
	if (link->attached)
		rte_mempool_free(link->pool);
	else if (link->pool)
		pool_keep(port->id, link->pool);
	free(link->attached);
	free(link);
	port->closed(port);
}

static bool
has_transmitted(const struct port_link *link)
{
	for (unsigned id = 0; id < link->queue_count; id++)
		if (link->queues[id]->counters[LINK_PACKETS_SENT] > 0)
			return true;
	return false;
}

static int
close_link(struct driver_link *base)
{
	struct port_link *link = (struct port_link *)base;
	struct ethdev_port *port = link->port;

	for (unsigned id = 0; id < link->queue_count; id++)
		if (atomic_load(&link->queues[id]->claimed))
			return error_set(-EBUSY, "a worker still uses the link");
	if (!port->plain) {
		supervisor_stop(link);
		if (has_transmitted(link))
			usleep(LINGER_US);
	}
	if (port->stopping)
		port->stopping(port);
	destroy(link);
	return 0;
}

static int
status_of(const struct driver_link *base)
{
	return ((const struct port_link *)base)->supervisor.status;
}

static int
create_queues(struct port_link *link)
{
	for (unsigned id = 0; id < link->config.options.workers; id++) {
		int status = queue_create(link, id, &link->queues[id]);

		if (status < 0)
			return status;
		link->base.counters[id] = link->queues[id]->counters;
		link->queue_count++;
	}
	link->base.counters[link->queue_count] = link->supervisor.counters;
	link->setup.group_count = net_groups(&link->queues[0]->net, link->setup.groups);
	return 0;
}

static int
start(struct port_link *link, uint32_t least_buffer_mtu)
{
	struct ethdev_port *port = link->port;
	struct setup *setup = &link->setup;
	int status = setup_choose(link);
	struct pool_shape shape = {
		.mtu = RTE_MAX(setup->mtu, least_buffer_mtu),
		.workers = link->config.options.workers,
		.lanes = setup->lane_count * (1 + link->kind->extra_lane_weight),
		.is_paged = link->kind->maps_pool,
	};

	if (status == 0)
		status = pool_get(port->id, shape, link->base.node, &link->pool);
	if (status == 0)
		status = setup_start(link);
	if (status == 0)
		status = create_queues(link);
	if (status < 0)
		return status;
	setup_connect_queues(link);
	status = port->started ? port->started(port) : 0;
	if (status < 0 || port->plain)
		return status;
	status = supervisor_start(link);
	if (status < 0 && port->stopping)
		port->stopping(port);
	return status;
}

/* Takes `attached` over, whatever the outcome. */
static int
open_link(struct ethdev_port *port, char *attached, uint32_t least_buffer_mtu,
	  const struct driver_config *config, struct driver_link **opened)
{
	struct port_link *link = aligned_alloc(_Alignof(struct port_link), sizeof(*link));

	if (!link) {
		if (attached)
			device_detach(port->id);
		free(attached);
		port->closed(port);
		return error_set(-ENOMEM, "out of memory");
	}
	memset(link, 0, sizeof(*link));
	link->base.link.ops = &link_ops;
	link->base.close = close_link;
	link->base.open_tap = port_open_tap;
	link->base.status = status_of;
	link->base.device = &link->base;
	link->port = port;
	link->kind = kind_of_port(port->id);
	link->config = *config;
	link->attached = attached;
	pthread_mutex_init(&link->broadcast_lock, NULL);
	rules_init(&link->rules);
	net_taps_init(&link->taps, config->options.workers);
	port->link = link;
	open_ports[port->id] = true;
	if (link->kind->divert_log)
		link->kind->divert_log(true);

	int status = start(link, least_buffer_mtu);

	if (link->kind->divert_log)
		link->kind->divert_log(false);
	if (status < 0)
		destroy(link);
	else
		*opened = &link->base;
	return status;
}

bool
port_is_open(uint16_t port_id)
{
	return open_ports[port_id];
}

int
port_open(struct ethdev_port *port, const struct driver_config *config, struct driver_link **opened)
{
	return open_link(port, NULL, 0, config, opened);
}

static int
attach(const struct device *named, uint32_t mtu, uint16_t *port_id, char **text)
{
	*text = kind_device_string(named, mtu);
	if (!*text)
		return error_set(-ENOMEM, "out of memory");
	return attach_text(*text, port_id);
}

int
port_open_device(struct ethdev_port *port, const struct device *device,
		 const struct driver_config *config, struct driver_link **opened)
{
	uint32_t mtu = config->options.mtu;
	char *attached = NULL;
	int status = 0;

	if (!device_find_port(device, &port->id))
		status = attach(device, mtu, &port->id, &attached);
	else if (port_is_open(port->id))
		status = error_set(-EBUSY, "another link already uses %s", device->name);
	if (status < 0) {
		free(attached);
		port->closed(port);
		return status;
	}
	return open_link(port, attached, kind_pool_shape(device, mtu, 1).mtu, config, opened);
}

static void
free_port(struct ethdev_port *port)
{
	free(port);
}

int
port_open_default(const struct device *device, const struct driver_config *config,
		  struct driver_link **opened)
{
	struct ethdev_port *port = calloc(1, sizeof(*port));

	if (!port)
		return error_set(-ENOMEM, "out of memory");
	port->closed = free_port;
	return port_open_device(port, device, config, opened);
}
