#include "drivers/mlx5/mlx5.h"

#include <errno.h>
#include <stdlib.h>

#include <rte_ethdev.h>
#include <rte_flow.h>

#include "drivers/ethdev/port.h"
#include "drivers/mlx5/devargs.h"
#include "drivers/mlx5/discovery.h"
#include "drivers/mlx5/isolation.h"
#include "drivers/mlx5/kernel_neighbours.h"
#include "net/net.h"
#include "support/error.h"

struct mlx5_port {
	struct ethdev_port base;
	bool isolated;
	uint32_t wanted_mtu; /* or 0 for the interface's, whatever it is */
	struct interface interface; /* read when the port is first configured */
	struct isolation isolation;
	struct kernel_neighbours *neighbours;
	char device_text[DRIVER_DEVICE_TEXT_BYTES];
};

/* Only this kind is named by a kernel interface, so it claims them all, and `check` judges them. */
static bool
matches(const struct device *device)
{
	struct rte_eth_dev_info info;
	struct mlx5_card card;
	uint16_t port_id;

	if (device_is_virtual(device))
		return false;
	if (!device_find_port(device, &port_id))
		return mlx5_discover(device->name, &card) ||
		       (!device->pci && if_nametoindex(device->name) != 0);
	/* The driver is "mlx5_pci" or "mlx5_auxiliary", by the bus. */
	return rte_eth_dev_info_get(port_id, &info) == 0 && strstr(info.driver_name, "mlx5");
}

/* Configuring the port would set the MTU of the kernel's interface too. */
static int
check_mtu(const char *interface, uint32_t mtu, uint32_t wanted_mtu,
	  const struct link_address *address)
{
	uint32_t least = link_address_is_ipv4(address) ? LINK_DATAGRAM_MIN + NET_MTU_OVERHEAD_BYTES
						       : RTE_IPV6_MIN_MTU;

	if (wanted_mtu && wanted_mtu != mtu)
		return error_set(
			-EINVAL,
			"the link keeps the MTU of %s, which is %u and not %u; leave it out, "
			"or change the interface's with `ip link set`",
			interface, mtu, wanted_mtu);
	if (mtu < least)
		return error_set(-EINVAL, "the MTU of %s is %u, and the link needs at least %u",
				 interface, mtu, least);
	return 0;
}

static uint32_t
wanted_mtu(const struct driver_config *config)
{
	return config->mtu_is_default ? 0 : config->options.mtu;
}

static int
check_card(const struct mlx5_card *card, const struct device *device,
	   const struct driver_config *config, const char **member)
{
	char text[DRIVER_DEVICE_TEXT_BYTES];

	*member = "device";
	if (mlx5_compose_device(card->pci_address, config->options.tuning, device->arguments,
				text) < 0)
		return -EINVAL;
	*member = "mtu";
	return check_mtu(card->interface, card->mtu, wanted_mtu(config), &config->subnet.address);
}

static int
check(const struct device *device, const struct driver_config *config, const char **member)
{
	struct mlx5_card card;
	uint16_t port_id;

	if (mlx5_discover(device->name, &card))
		return check_card(&card, device, config, member);
	if (device_find_port(device, &port_id))
		return 0;
	*member = "device";
	return error_set(-EINVAL,
			 "%s is not a ConnectX Ethernet port that libibverbs lists (for one, load "
			 "mlx5_ib); for any other interface use \"net_af_xdp0,iface=%s\"",
			 device->name, device->name);
}

static uint32_t
plan(const struct device *device, const struct driver_config *config, struct driver_needs *needs)
{
	struct mlx5_card card;

	if (!mlx5_discover(device->name, &card))
		return config->options.mtu;
	mlx5_compose_device(card.pci_address, config->options.tuning, device->arguments,
			    needs->device_text);
	needs->bus_device = needs->device_text;
	return card.mtu;
}

static int
read_interface(struct mlx5_port *port, uint32_t *mtu)
{
	struct interface *interface = &port->interface;
	struct isolation *isolation = &port->isolation;
	struct rte_eth_dev_info info;
	int status = rte_eth_dev_info_get(port->base.id, &info);

	if (status < 0)
		return error_set(status, "the device does not answer: %s", strerror(-status));
	status = interface_read(info.if_index, interface);
	if (status == 0)
		status = check_mtu(interface->name, interface->mtu, port->wanted_mtu,
				   &isolation->address);
	if (status == 0 && port->isolated)
		status = interface_find_owner(interface, isolation->vlan, &isolation->address,
					      &isolation->owner);
	*mtu = interface->mtu;
	return status;
}

/* A port of the application's may have been left isolated, so the mode is set either way. */
static int
configuring(struct ethdev_port *base, uint32_t *mtu)
{
	struct mlx5_port *port = (struct mlx5_port *)base;
	struct rte_flow_error error = { 0 };
	int status = port->interface.index == 0 ? read_interface(port, mtu) : 0;

	if (status < 0)
		return status;
	status = rte_flow_isolate(base->id, port->isolated, &error);
	if (status < 0)
		return error_set(status, "cannot %s %s: %s",
				 port->isolated ? "isolate" : "end the isolation of",
				 port->interface.name,
				 error.message ? error.message : strerror(-status));
	return 0;
}

static int
steer(struct ethdev_port *base, uint16_t udp_port, const uint16_t *queues, unsigned count,
      bool restarting)
{
	return isolation_steer(&((struct mlx5_port *)base)->isolation, base->id, udp_port, queues,
			       count, restarting);
}

static void
ask_neighbour(struct ethdev_port *base, const struct link_address *neighbour)
{
	kernel_neighbours_ask(((struct mlx5_port *)base)->neighbours, neighbour);
}

static void
on_update(void *base, const struct link_address *neighbour, const struct rte_ether_addr *mac)
{
	port_broadcast_neighbour(base, neighbour, mac);
}

static int
started(struct ethdev_port *base)
{
	struct mlx5_port *port = (struct mlx5_port *)base;

	return kernel_neighbours_start(port->isolation.owner.index, on_update, base,
				       &port->neighbours);
}

static void
stopping(struct ethdev_port *base)
{
	struct mlx5_port *port = (struct mlx5_port *)base;

	kernel_neighbours_stop(port->neighbours);
	isolation_clear(&port->isolation, base->id);
}

static void
closed(struct ethdev_port *base)
{
	free(base);
}

static int
open_link(const struct device *named, const struct driver_config *config, struct driver_link **link)
{
	if (!config->options.no_isolation && !config->options.address)
		return error_set(-EINVAL, "an mlx5 link needs an address, or its isolation off");

	struct mlx5_port *port = calloc(1, sizeof(*port));
	struct device device = *named;
	struct mlx5_card card = { .node = -1 };

	if (!port)
		return error_set(-ENOMEM, "out of memory");
	port->isolated = !config->options.no_isolation;
	port->wanted_mtu = wanted_mtu(config);
	port->isolation.address = config->subnet.address;
	port->isolation.vlan = config->options.vlan;
	port->base.configuring = configuring;
	port->base.closed = closed;
	if (port->isolated) {
		port->base.steer = steer;
		port->base.ask_neighbour = ask_neighbour;
		port->base.started = started;
		port->base.stopping = stopping;
	}
	if (mlx5_discover(named->name, &card)) {
		mlx5_compose_device(card.pci_address, config->options.tuning, named->arguments,
				    port->device_text);
		device_parse(port->device_text, &device);
	}

	int status = port_open_device(&port->base, &device, config, link);

	if (status == 0 && card.node >= 0)
		(*link)->node = card.node;
	return status;
}

static int
check_tuning(const struct weft_link_options *options)
{
	if (strcmp(options->tuning, "latency") != 0 && strcmp(options->tuning, "throughput") != 0)
		return error_set(-EINVAL,
				 "expected the tuning \"latency\" or \"throughput\", not \"%s\"",
				 options->tuning);
	return 0;
}

static const struct driver_option isolate_option = {
	.key = { "isolate", "no_isolation", "mlx5: leave all other traffic to the kernel",
		 offsetof(struct weft_link_options, no_isolation), WEFT_LINK_KEY_NEGATED_FLAG,
		 .for_devices = true },
	.noun = "isolation to turn off",
	.hint = "only an mlx5 device has",
};

static const struct driver_option tuning_option = {
	.key = { "tuning", "tuning",
		 "mlx5: latency or throughput (default the device's own settings)",
		 offsetof(struct weft_link_options, tuning), WEFT_LINK_KEY_TEXT,
		 .for_devices = true },
	.noun = "tuning",
	.hint = "only an mlx5 device has",
	.check = check_tuning,
};

static const struct driver_option *const mlx5_options[] = { &isolate_option, &tuning_option, NULL };

const struct device_kind mlx5_kind = {
	.matches = matches,
	.options = mlx5_options,
	.title = "a ConnectX (mlx5) device",
	.check = check,
	.plan = plan,
	.open = open_link,
};
