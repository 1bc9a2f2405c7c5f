#include "drivers/ethdev/port.h"

#include <errno.h>
#include <stdlib.h>

#include <rte_errno.h>
#include <rte_ethdev.h>

#include "base/error.h"
#include "drivers/ethdev/queue.h"

struct port_link {
	struct driver_link base;
	struct port *port;
	atomic_bool claimed;
	struct queue queue;
};

static bool open_ports[RTE_MAX_ETHPORTS];

static int
claim(struct weft_link *base, link_steer *steer __rte_unused, struct link_queue **queue)
{
	struct port_link *link = (struct port_link *)base;

	if (atomic_exchange(&link->claimed, true))
		return error_set(-EBUSY, "another worker uses the link");
	queue_start(&link->queue);
	*queue = &link->queue.base;
	return 0;
}

static void
release(struct weft_link *base, struct link_queue *queue)
{
	struct port_link *link = (struct port_link *)base;

	queue_stop((struct queue *)queue);
	atomic_store(&link->claimed, false);
}

static int
resolve(struct weft_link *base, const char *text, struct link_address *peer)
{
	return subnet_resolve(&((struct port_link *)base)->queue.net.config.subnet, text, peer);
}

static const struct link_ops link_ops = { .claim = claim, .release = release, .resolve = resolve };

static int
close_link(struct driver_link *base)
{
	struct port_link *link = (struct port_link *)base;
	struct port *port = link->port;

	if (atomic_load(&link->claimed))
		return error_set(-EBUSY, "a worker still uses the link");
	if (port->stopping)
		port->stopping(port);
	rte_eth_dev_stop(port->id);
	open_ports[port->id] = false;
	port->closed(port);
	free(link);
	return 0;
}

static int
device_error(uint16_t port_id, int status, const char *step)
{
	char name[RTE_ETH_NAME_MAX_LEN] = "the port";

	rte_eth_dev_get_name_by_port(port_id, name);
	/* Many devices answer -1 to everything, which would read as a lack of permission. */
	if (status == -1)
		return error_set(-EIO, "cannot %s %s", step, name);
	return error_set(status, "cannot %s %s: %s", step, name, rte_strerror(-status));
}

static int
configure(uint16_t port_id, uint32_t mtu, struct rte_mempool *pool)
{
	struct rte_eth_conf conf = { .rxmode.mtu = mtu };
	uint16_t receive_descriptors = POOL_DESCRIPTORS;
	uint16_t transmit_descriptors = POOL_DESCRIPTORS;
	int node = rte_eth_dev_socket_id(port_id);
	int status = rte_eth_dev_configure(port_id, 1, 1, &conf);

	if (status < 0)
		return device_error(port_id, status, "configure");
	status = rte_eth_dev_adjust_nb_rx_tx_desc(port_id, &receive_descriptors,
						  &transmit_descriptors);
	if (status == 0)
		status = rte_eth_rx_queue_setup(port_id, 0, receive_descriptors, node, NULL, pool);
	if (status == 0)
		status = rte_eth_tx_queue_setup(port_id, 0, transmit_descriptors, node, NULL);
	return status < 0 ? device_error(port_id, status, "set up the queues of") : 0;
}

/* A port without an address, such as a ring's, gets a local one made from its IP address. */
static struct rte_ether_addr
choose_mac(uint16_t port_id, uint32_t ip)
{
	struct rte_ether_addr mac;

	if (rte_eth_macaddr_get(port_id, &mac) == 0 && rte_is_valid_assigned_ether_addr(&mac))
		return mac;
	mac = (struct rte_ether_addr){ { RTE_ETHER_LOCAL_ADMIN_ADDR } };
	memcpy(mac.addr_bytes + RTE_ETHER_ADDR_LEN - sizeof(ip), &ip, sizeof(ip));
	rte_eth_promiscuous_enable(port_id);
	return mac;
}

static int
start(struct port_link *link, const struct driver_config *config)
{
	struct port *port = link->port;
	struct rte_mempool *pool;
	int status = pool_get(port->id, config->options.mtu, &pool);

	if (status == 0)
		status = configure(port->id, config->options.mtu, pool);
	if (status < 0)
		return status;
	status = rte_eth_dev_start(port->id);
	if (status < 0)
		return device_error(port->id, status, "start");
	queue_init(&link->queue, port, pool, choose_mac(port->id, config->subnet.ip), config);
	status = port->started ? port->started(port) : 0;
	if (status < 0)
		rte_eth_dev_stop(port->id);
	return status;
}

bool
port_is_open(uint16_t port_id)
{
	return open_ports[port_id];
}

int
port_open(struct port *port, const struct driver_config *config, struct driver_link **opened)
{
	struct port_link *link = aligned_alloc(_Alignof(struct port_link), sizeof(*link));

	if (!link) {
		port->closed(port);
		return error_set(-ENOMEM, "out of memory");
	}
	link->base = (struct driver_link){
		.link.ops = &link_ops,
		.close = close_link,
		.node = -1,
		.counters = { link->queue.counters },
	};
	link->port = port;
	atomic_init(&link->claimed, false);

	int status = start(link, config);

	if (status < 0) {
		port->closed(port);
		free(link);
		return status;
	}
	open_ports[port->id] = true;
	*opened = &link->base;
	return 0;
}
