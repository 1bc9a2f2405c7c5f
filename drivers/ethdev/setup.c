#include "drivers/ethdev/setup.h"

#include <errno.h>

#include <rte_bus.h>
#include <rte_errno.h>
#include <rte_ethdev.h>

#include "drivers/ethdev/checksum.h"
#include "drivers/ethdev/port_link.h"
#include "drivers/ethdev/queue.h"
#include "net/groups.h"
#include "support/error.h"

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
inspect(const struct ethdev_port *port, struct rte_eth_dev_info *info)
{
	int status = rte_eth_dev_info_get(port->id, info);

	return status < 0 ? device_error(port->id, status, "inspect") : 0;
}

static int
prepare(struct port_link *link, uint32_t *mtu)
{
	struct ethdev_port *port = link->port;
	int status = port->configuring && !link->setup.prepared ? port->configuring(port, mtu) : 0;

	link->setup.prepared = status == 0;
	return status;
}

static int
choose_mtu(struct port_link *link, const struct rte_eth_dev_info *info)
{
	struct setup *setup = &link->setup;
	unsigned least =
		setup->ipv6 ? RTE_IPV6_MIN_MTU : LINK_DATAGRAM_MIN + NET_MTU_OVERHEAD_BYTES;

	setup->mtu = link->config.options.mtu;

	int status = prepare(link, &setup->mtu);

	if (status < 0 || setup->mtu <= info->max_mtu || link->kind->understates_mtu)
		return status;
	if (!link->config.mtu_is_default || info->max_mtu < least)
		return error_set(-EINVAL, "%s carries an MTU of at most %u, not %u",
				 rte_dev_name(info->device), info->max_mtu, setup->mtu);
	setup->mtu = info->max_mtu;
	return 0;
}

/* Never MBUF_FAST_FREE, which ignores references and pools. */
static void
choose_offloads(struct setup *setup, const struct rte_eth_dev_info *info)
{
	setup->receive_offloads = info->rx_offload_capa &
				  (RTE_ETH_RX_OFFLOAD_IPV4_CKSUM | RTE_ETH_RX_OFFLOAD_UDP_CKSUM);
	setup->transmit_offloads = info->tx_offload_capa & RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
}

int
setup_choose(struct port_link *link)
{
	const struct weft_link_options *options = &link->config.options;
	struct setup *setup = &link->setup;
	struct rte_eth_dev_info info;
	int status = inspect(link->port, &info);

	setup->ipv6 = !link_address_is_ipv4(&link->config.subnet.address);
	if (status == 0)
		status = choose_mtu(link, &info);
	if (status < 0)
		return status;

	unsigned wanted = link->kind->queue_count_key ? LINK_QUEUES_MAX : options->workers;
	unsigned offered = RTE_MIN(info.max_rx_queues, info.max_tx_queues);

	setup->is_virtual = strcmp(rte_bus_name(rte_dev_bus(info.device)), "vdev") == 0;
	setup->lane_count = link->port->plain ? 1 : RTE_MAX(RTE_MIN(wanted, offered), 1u);
	setup->interrupts = !link->port->plain && !link->kind->slow_with_interrupts;
	if (!options->no_offloads)
		choose_offloads(setup, &info);
	link->base.node = setup->is_virtual ? -1 : rte_eth_dev_socket_id(link->port->id);
	return 0;
}

static int
configure(struct port_link *link, const struct rte_eth_dev_info *info)
{
	struct setup *setup = &link->setup;
	uint16_t port_id = link->port->id;
	uint32_t mtu = link->kind->understates_mtu ? RTE_ETHER_MTU : setup->mtu;
	uint64_t hashed = info->flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP);
	struct rte_eth_conf conf = {
		.rxmode = { .mtu = mtu, .offloads = setup->receive_offloads },
		.txmode.offloads = setup->transmit_offloads,
		.intr_conf.rxq = setup->interrupts,
		.intr_conf.rmv = !!(*info->dev_flags & RTE_ETH_DEV_INTR_RMV),
	};
	uint32_t settled_mtu = setup->mtu;
	int status = prepare(link, &settled_mtu);

	if (status < 0)
		return status;
	if (setup->lane_count > 1 && hashed) {
		conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
		conf.rx_adv_conf.rss_conf.rss_hf = hashed;
	}
	setup->prepared = false;
	status = rte_eth_dev_configure(port_id, setup->lane_count, setup->lane_count, &conf);
	if (status < 0)
		return device_error(port_id, status, "configure");
	/* Some devices, ENA always, take no notice of the MTU in the configuration. */
	if (!link->port->configuring && (mtu > RTE_ETHER_MTU || link->kind->has_watchdog))
		status = rte_eth_dev_set_mtu(port_id, mtu);
	return status < 0 && status != -ENOTSUP ? device_error(port_id, status, "set the MTU of")
						: 0;
}

static int
set_up_lanes(struct port_link *link)
{
	uint16_t port_id = link->port->id;
	uint16_t receive_descriptors = POOL_DESCRIPTORS;
	uint16_t transmit_descriptors = POOL_DESCRIPTORS;
	int status = rte_eth_dev_adjust_nb_rx_tx_desc(port_id, &receive_descriptors,
						      &transmit_descriptors);

	for (unsigned lane = 0; lane < link->setup.lane_count && status == 0; lane++) {
		int node = link->pool->socket_id;

		status = rte_eth_rx_queue_setup(port_id, lane, receive_descriptors, node, NULL,
						link->pool);
		if (status == 0)
			status = rte_eth_tx_queue_setup(port_id, lane, transmit_descriptors, node,
							NULL);
	}
	return status < 0 ? device_error(port_id, status, "set up the queues of") : 0;
}

/* The bound is for a busy interface, whose ring never empties: strays are at its head. */
static void
discard_strays(const struct port_link *link)
{
	struct rte_mbuf *frames[QUEUE_BURST];

	for (uint16_t lane = 0; lane < link->setup.lane_count; lane++) {
		unsigned total = 0;

		for (unsigned count = 1; count && total <= UINT16_MAX; total += count) {
			count = rte_eth_rx_burst(link->port->id, lane, frames, QUEUE_BURST);
			rte_pktmbuf_free_bulk(frames, count);
		}
	}
}

static int
try_to_start(struct port_link *link, const struct rte_eth_dev_info *info)
{
	int status = configure(link, info);

	if (status == 0)
		status = set_up_lanes(link);
	if (status < 0)
		return status;
	status = rte_eth_dev_start(link->port->id);
	if (status < 0)
		return device_error(link->port->id, status, "start");
	if (link->kind->starts_with_strays)
		discard_strays(link);
	return 0;
}

/* A port without an address, such as a ring's, gets a local one made from its IP address. */
static struct rte_ether_addr
choose_mac(uint16_t port_id, const struct link_address *address)
{
	struct rte_ether_addr mac;

	if (rte_eth_macaddr_get(port_id, &mac) == 0 && rte_is_valid_assigned_ether_addr(&mac))
		return mac;

	uint32_t tail = link_address_ipv4(address);

	mac = (struct rte_ether_addr){ { RTE_ETHER_LOCAL_ADMIN_ADDR } };
	memcpy(mac.addr_bytes + RTE_ETHER_ADDR_LEN - sizeof(tail), &tail, sizeof(tail));
	return mac;
}

/* What a device may need before it starts, from the cheapest. */
enum concession {
	/* A buffer holds a whole frame, but a device may be unable to use one so large. */
	ALLOW_SCATTER = 1,
	NO_INTERRUPTS = 2,
	ONE_LANE = 4,
};

static unsigned
possible_concessions(const struct port_link *link, const struct rte_eth_dev_info *info)
{
	const struct setup *setup = &link->setup;
	bool may_scatter =
		setup->mtu > RTE_ETHER_MTU && info->rx_offload_capa & RTE_ETH_RX_OFFLOAD_SCATTER;

	return (may_scatter ? ALLOW_SCATTER : 0) | (setup->interrupts ? NO_INTERRUPTS : 0) |
	       (setup->lane_count > 1 && !link->kind->queue_count_key ? ONE_LANE : 0);
}

/* No device says beforehand which of them it needs, so the only way is to try. */
static int
start_first(struct port_link *link, const struct rte_eth_dev_info *info)
{
	struct setup *setup = &link->setup;
	const struct setup wanted = *setup;
	unsigned possible = possible_concessions(link, info);
	int status = -1;

	for (unsigned made = 0; status < 0 && made <= possible; made++) {
		if (made & ~possible)
			continue;
		setup->receive_offloads = wanted.receive_offloads |
					  (made & ALLOW_SCATTER ? RTE_ETH_RX_OFFLOAD_SCATTER : 0);
		setup->interrupts = wanted.interrupts && !(made & NO_INTERRUPTS);
		setup->lane_count = made & ONE_LANE ? 1 : wanted.lane_count;
		status = try_to_start(link, info);
	}
	if (status < 0)
		return status;
	setup->mac = choose_mac(link->port->id, &link->config.subnet.address);
	if (setup->transmit_offloads &&
	    !checksum_is_offloadable(link->port->id, link->pool, setup->ipv6))
		setup->transmit_offloads = 0;
	return 0;
}

int
setup_start(struct port_link *link)
{
	struct rte_eth_dev_info info;
	int status = inspect(link->port, &info);

	if (status == 0)
		status = rte_is_zero_ether_addr(&link->setup.mac) ? start_first(link, &info)
								  : try_to_start(link, &info);
	link->setup.started = status == 0;
	return status;
}

/* Returns how many groups the device must let in. Some devices refuse a list with a repeat. */
static unsigned
list_groups(struct port_link *link, struct rte_ether_addr *groups, bool *everything)
{
	const struct setup *setup = &link->setup;
	struct link_address everyone = group_of_everyone(&link->config.subnet.address);
	unsigned count = net_taps_filter(&link->taps, groups, everything);
	unsigned distinct = 0;

	/* Queries go there. */
	if (count > 0)
		groups[count++] = group_mac(&everyone);
	for (unsigned i = 0; i < setup->group_count; i++)
		groups[count++] = setup->groups[i];
	for (unsigned i = 0; i < count; i++) {
		unsigned twin = 0;

		while (twin < distinct && !rte_is_same_ether_addr(&groups[twin], &groups[i]))
			twin++;
		if (twin == distinct)
			groups[distinct++] = groups[i];
	}
	return distinct;
}

static int
open_filters(struct port_link *link)
{
	struct setup *setup = &link->setup;
	uint16_t port_id = link->port->id;
	struct rte_ether_addr mac, groups[NET_GROUPS_MAX + NET_TAP_GROUPS_MAX + 1];
	bool everything;
	unsigned group_count = list_groups(link, groups, &everything);
	/* A virtual function may come out of a reset with another address. */
	bool hears_own = rte_eth_macaddr_get(port_id, &mac) == 0 &&
			 rte_is_same_ether_addr(&mac, &setup->mac);
	bool hears_groups = group_count == 0 ||
			    rte_eth_dev_set_mc_addr_list(port_id, groups, group_count) == 0 ||
			    rte_eth_allmulticast_enable(port_id) == 0;
	int status = 0;

	if (hears_own && hears_groups && !everything) {
		if (setup->made_promiscuous)
			rte_eth_promiscuous_disable(port_id);
		setup->made_promiscuous = false;
	} else if (rte_eth_promiscuous_get(port_id) == 0) {
		status = rte_eth_promiscuous_enable(port_id);
		setup->made_promiscuous = status == 0;
	}
	/* A device without the setting has no filter. */
	return status == -ENOTSUP || (hears_groups && !everything) ? 0 : status;
}

int
setup_refilter(struct port_link *link)
{
	pthread_mutex_lock(&link->rules.lock);

	int status = link->rules.paused || link->port->ask_neighbour ? 0 : open_filters(link);

	pthread_mutex_unlock(&link->rules.lock);
	return status;
}

void
setup_connect_queues(struct port_link *link)
{
	/* Where the kernel speaks for the address, the filters are the kernel's too. */
	if (!link->port->ask_neighbour)
		open_filters(link);
	link->misses.same_device = false;
	for (unsigned lane = 0; link->setup.interrupts && lane < link->setup.lane_count; lane++)
		queue_watch_interrupt(link->queues[lane % link->queue_count], lane);
}

void
setup_stop(struct port_link *link)
{
	struct setup *setup = &link->setup;

	if (setup->made_promiscuous)
		rte_eth_promiscuous_disable(link->port->id);
	if (setup->started)
		rte_eth_dev_stop(link->port->id);
	setup->made_promiscuous = false;
	setup->started = false;
}
