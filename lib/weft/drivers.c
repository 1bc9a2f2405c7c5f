#include "weft/drivers.h"

#include <errno.h>

#include "crypto/keyring.h"
#include "drivers/ethdev/ethdev.h"
#include "drivers/ring/ring.h"
#include "drivers/socket/socket.h"
#include "net/net.h"
#include "support/error.h"

#define MTU_MIN (LINK_DATAGRAM_MIN + NET_MTU_OVERHEAD_BYTES)
#define MTU_MAX (LINK_DATAGRAM_MAX + NET_MTU_OVERHEAD_BYTES)

#define VLAN_MAX 4094
#define DSCP_EXPEDITED 46

#define DRIVER_NAMES "\"ethdev\", \"ring\" or \"socket\""

static const struct driver *const drivers[] = { &ethdev_driver, &ring_driver, &socket_driver };

static const struct driver *
find_driver(const char *name)
{
	for (size_t i = 0; i < RTE_DIM(drivers); i++)
		if (strcmp(drivers[i]->name, name) == 0)
			return drivers[i];
	return NULL;
}

/* Options that would have no effect on this driver. */
static int
refuse_foreign_options(const struct driver *driver, const struct weft_link_options *options,
		       const char **member)
{
	bool is_ethdev = driver == &ethdev_driver;
	bool is_ring = driver == &ring_driver;
	const struct {
		const char *member, *words;
		bool given, honoured;
	} uses[] = {
		{ "device", "device", options->device, is_ethdev },
		{ "peer", "peer; only a ring link has", options->peer, is_ring },
		{ "gateway", "gateway; the kernel's routes apply", options->gateway,
		  is_ethdev || is_ring },
		{ "vlan", "VLAN; give it the address of a VLAN interface", options->vlan,
		  is_ethdev || is_ring },
		{ "tuning", "tuning; only an mlx5 device has", options->tuning, is_ethdev },
		{ "no_isolation", "isolation to turn off; only an mlx5 device has",
		  options->no_isolation, is_ethdev },
	};

	for (size_t i = 0; i < RTE_DIM(uses); i++) {
		*member = uses[i].member;
		if (uses[i].given && !uses[i].honoured)
			return error_set(-EINVAL, "%s %s link has no %s", is_ethdev ? "an" : "a",
					 driver->name, uses[i].words);
	}
	return 0;
}

static int
read_subnet(struct driver_config *config, const char **member)
{
	const struct weft_link_options *options = &config->options;

	*member = "address";
	/* Then it is for raw frames only. */
	if (!options->address && !options->gateway && !options->vlan)
		return 0;
	if (subnet_parse(options->address ? options->address : "", &config->subnet) < 0)
		return -EINVAL;
	*member = "mtu";
	if (!link_address_is_ipv4(&config->subnet.address) && options->mtu != 0 &&
	    options->mtu < RTE_IPV6_MIN_MTU)
		return error_set(-EINVAL, "expected an MTU of at least %u for IPv6, not %u",
				 RTE_IPV6_MIN_MTU, options->mtu);
	*member = "gateway";
	return subnet_set_gateway(&config->subnet, options->gateway);
}

static int
read_dscp(struct driver_config *config, const char **member)
{
	static const uint8_t defaults[] = { [WEFT_LOW] = 0, [WEFT_HIGH] = DSCP_EXPEDITED };

	*member = "dscp";
	for (size_t priority = 0; priority < RTE_DIM(defaults); priority++) {
		unsigned dscp = config->options.dscp[priority];

		if (dscp > WEFT_DSCP_ZERO)
			return error_set(-EINVAL, "expected a DSCP of at most %u, not %u",
					 WEFT_DSCP_ZERO - 1, dscp);
		config->dscp[priority] = dscp ? dscp % WEFT_DSCP_ZERO : defaults[priority];
	}
	return 0;
}

static int
read_shared_options(struct driver_config *config, const char **member)
{
	struct weft_link_options *options = &config->options;

	*member = "mtu";
	config->mtu_is_default = options->mtu == 0;
	if (config->mtu_is_default)
		options->mtu = RTE_ETHER_MTU;
	if (options->mtu < MTU_MIN || options->mtu > MTU_MAX)
		return error_set(-EINVAL, "expected an MTU from %u to %u, not %u", MTU_MIN, MTU_MAX,
				 options->mtu);

	*member = "workers";
	if (options->workers == 0)
		options->workers = 1;
	if (options->workers > LINK_QUEUES_MAX)
		return error_set(-EINVAL, "expected from 1 to %u workers, not %u", LINK_QUEUES_MAX,
				 options->workers);

	*member = "vlan";
	if (options->vlan > VLAN_MAX)
		return error_set(-EINVAL, "expected a VLAN from 1 to %u, not %u", VLAN_MAX,
				 options->vlan);

	*member = key_file_name_is_key(options->key_file) ? "key_file" : "spare_key_file";
	if (key_file_name_is_key(options->key_file) ||
	    key_file_name_is_key(options->spare_key_file))
		return error_set(
			-EINVAL,
			"this looks like a key; expected the name of a file that holds it");
	if (options->spare_key_file && !options->key_file)
		return error_set(-EINVAL, "a spare key needs a key_file beside it");
	*member = "tuning";
	if (options->tuning && strcmp(options->tuning, "latency") != 0 &&
	    strcmp(options->tuning, "throughput") != 0)
		return error_set(-EINVAL,
				 "expected the tuning \"latency\" or \"throughput\", not \"%s\"",
				 options->tuning);
	return read_dscp(config, member);
}

int
drivers_configure(const struct weft_link_options *options, const struct driver **driver,
		  struct driver_config *config, const char **member)
{
	const char *name = options->driver ? options->driver : "";

	*config = (struct driver_config){ .options = *options };
	*member = "driver";
	*driver = find_driver(name);
	if (!*driver)
		return error_set(-EINVAL, "expected the driver " DRIVER_NAMES ", not \"%s\"", name);

	if (refuse_foreign_options(*driver, options, member) < 0 ||
	    (driver_needs_eal(*driver) && read_subnet(config, member) < 0) ||
	    read_shared_options(config, member) < 0)
		return -EINVAL;
	return (*driver)->check(config, member);
}
