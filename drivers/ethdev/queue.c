#include "drivers/ethdev/queue.h"

#include <errno.h>

#include "drivers/ethdev/node.h"
#include "support/error.h"

/* The kernel may have a port that no queue has. */
#define FREE_PORT_TRIES 64

static void
broadcast_neighbour(void *context, const struct neighbour_update *update)
{
	struct queue *queue = context;

	queue_broadcast_neighbour(queue->link, queue, update);
}

static void
find_neighbour(void *context, const struct link_address *neighbour)
{
	struct ethdev_port *port = ((struct queue *)context)->link->port;

	port->ask_neighbour(port, neighbour);
}

static int
try_to_bind(struct queue *queue, uint16_t wanted)
{
	int port = net_bind(&queue->net, wanted);

	if (port < 0)
		return port;

	int status = rules_bind(queue->link, queue->base.id, port);

	if (status < 0)
		net_unbind(&queue->net, port);
	return status < 0 ? status : port;
}

static int
bind_port(struct link_queue *base, uint16_t wanted, bool may_wait __rte_unused)
{
	int port = -EADDRINUSE;

	for (unsigned i = 0; i < (wanted ? 1 : FREE_PORT_TRIES) && port == -EADDRINUSE; i++)
		port = try_to_bind((struct queue *)base, wanted);
	return port;
}

static void
unbind_port(struct link_queue *base, uint16_t port)
{
	struct queue *queue = (struct queue *)base;

	rules_unbind(queue->link, base->id, port);
	net_unbind(&queue->net, port);
}

static const struct link_queue_ops queue_ops = {
	.receive = queue_receive,
	.transmit = queue_transmit,
	.bind = bind_port,
	.unbind = unbind_port,
	.prepare_sleep = queue_prepare_sleep,
};

static void
init_net(struct queue *queue)
{
	struct port_link *link = queue->link;
	const struct driver_config *config = &link->config;
	struct net_config net_config = {
		.mac = link->setup.mac,
		.subnet = config->subnet,
		.vlan = config->options.vlan,
		.mtu = link->setup.mtu,
		.dscp = { config->dscp[0], config->dscp[1] },
		.offloads_udp_checksum = queue->offload_flags != 0,
		.port_seed = config->port_seed,
		.ports = &link->ports,
		.taps = &link->taps.hooks,
		.counters = queue->counters,
		.send = queue_send_copy,
		.share = config->options.workers > 1 ? broadcast_neighbour : NULL,
		.find_neighbour = link->port->ask_neighbour ? find_neighbour : NULL,
		.context = queue,
	};

	net_init(&queue->net, &net_config);
}

/* The ring of neighbour updates follows the queue. */
static size_t
queue_bytes(void)
{
	return sizeof(struct queue) +
	       rte_ring_get_memsize_elem(sizeof(struct queued_update), QUEUE_NEIGHBOUR_UPDATES);
}

int
queue_create(struct port_link *link, unsigned id, struct queue **created)
{
	struct queue *queue = node_map(queue_bytes(), link->base.node);

	if (!queue)
		return error_set(-ENOMEM, "out of memory");
	queue->link = link;
	queue->pool = link->pool;
	queue->wake_event = -1;
	if (!link->config.options.no_offloads)
		queue->checksum_good = RTE_MBUF_F_RX_L4_CKSUM_GOOD;
	if (link->setup.transmit_offloads)
		queue->offload_flags = checksum_flags(link->setup.ipv6);
	queue->neighbour_updates = (struct rte_ring *)(queue + 1);
	rte_ring_init(queue->neighbour_updates, "neighbour_updates", QUEUE_NEIGHBOUR_UPDATES,
		      RING_F_SP_ENQ | RING_F_SC_DEQ);
	pool_users_init(&queue->users, link->config.may_register_threads);
	init_net(queue);
	queue->base = (struct link_queue){
		.ops = &queue_ops,
		.slots = queue->slots,
		.slot_capacity = QUEUE_BURST,
		.must_poll = true,
		.descriptor = -1,
		.id = id,
		.datagram_bytes = queue->net.datagram_bytes,
		.counters = queue->counters,
	};

	int status = link->port->plain ? 0 : queue_open_descriptor(queue);

	if (status < 0)
		queue_destroy(queue);
	else
		*created = queue;
	return status;
}

void
queue_destroy(struct queue *queue)
{
	queue_close_descriptor(queue);
	node_unmap(queue, queue_bytes());
}
