#include "weft/drivers.h"

#include <errno.h>
#include <string.h>

#include "crypto/keyring.h"
#include "drivers/af_packet/af_packet.h"
#include "drivers/af_xdp/af_xdp.h"
#include "drivers/ethdev/ethdev.h"
#include "drivers/memif/memif.h"
#include "drivers/mlx5/mlx5.h"
#include "drivers/netvsc/netvsc.h"
#include "drivers/ring/ring.h"
#include "drivers/shared/shared.h"
#include "drivers/shm/shm.h"
#include "drivers/socket/socket.h"
#include "net/net.h"
#include "support/error.h"

#define MTU_MIN (LINK_DATAGRAM_MIN + NET_MTU_OVERHEAD_BYTES)
#define MTU_MAX (LINK_DATAGRAM_MAX + NET_MTU_OVERHEAD_BYTES)

#define DSCP_EXPEDITED 46

/* The lists of drivers and of device kinds. */
static const struct driver *const drivers[] = { &ethdev_driver, &ring_driver, &shared_driver,
						&shm_driver, &socket_driver };

const struct device_kind *const device_kinds[] = {
	&af_packet_kind, &af_xdp_kind, &ena_kind,   &i40e_kind, &memif_kind,
	&mlx5_kind,	 &netvsc_kind, &vhost_kind, NULL,
};

static const struct driver *
find_driver(const char *name)
{
	for (size_t i = 0; i < RTE_DIM(drivers); i++)
		if (strcmp(drivers[i]->name, name) == 0)
			return drivers[i];
	return NULL;
}

const char *
weft_link_driver(unsigned index)
{
	return index < RTE_DIM(drivers) ? drivers[index]->name : NULL;
}

static int
refuse_driver(const char *name)
{
	error_set(-EINVAL, "expected the driver \"%s\"", drivers[0]->name);
	for (size_t i = 1; i < RTE_DIM(drivers); i++)
		error_set(-EINVAL, "%s%s \"%s\"", error_last(),
			  i + 1 < RTE_DIM(drivers) ? "," : " or", drivers[i]->name);
	return error_set(-EINVAL, "%s, not \"%s\"", error_last(), name);
}

/* The driver's options in turn, then those of its device kinds, and then NULL. */
static const struct driver_option *
option_at(const struct driver *driver, unsigned index)
{
	const struct driver_option *const *list = driver->options;

	for (unsigned kind = 0;; list = driver->kinds[kind++]->options) {
		for (; list && *list; list++)
			if (index-- == 0)
				return *list;
		if (!driver->kinds || !driver->kinds[kind])
			return NULL;
	}
}

static bool
takes(const struct driver *driver, const struct driver_option *wanted)
{
	const struct driver_option *option;

	for (unsigned i = 0; (option = option_at(driver, i)); i++)
		if (option == wanted)
			return true;
	return false;
}

/* Every driver's options in turn. One that several drivers take is listed with the last of them. */
static const struct driver_option *
any_option_at(unsigned index)
{
	const struct driver_option *option;

	for (size_t owner = 0; owner < RTE_DIM(drivers); owner++) {
		for (unsigned i = 0; (option = option_at(drivers[owner], i)); i++) {
			bool comes_again = false;

			for (size_t later = owner + 1; later < RTE_DIM(drivers); later++)
				comes_again |= takes(drivers[later], option);
			if (!comes_again && index-- == 0)
				return option;
		}
	}
	return NULL;
}

const struct weft_link_key *
weft_link_key_at(unsigned index)
{
	const struct driver_option *option = any_option_at(index);

	return option ? &option->key : NULL;
}

/* An option of another driver's would have no effect, so it is refused. */
static int
check_driver_options(const struct driver *driver, const struct weft_link_options *options,
		     const char **member)
{
	const struct driver_option *option;

	for (unsigned i = 0; (option = any_option_at(i)); i++) {
		if (!driver_option_is_given(option, options))
			continue;
		*member = option->key.member;
		if (!takes(driver, option))
			return error_set(-EINVAL, "%s %s link has no %s%s%s",
					 strchr("aeiou", driver->name[0]) ? "an" : "a",
					 driver->name, option->noun, option->hint ? "; " : "",
					 option->hint ? option->hint : "");
		if (option->check && option->check(options) < 0)
			return -EINVAL;
	}
	return 0;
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

	*member = key_file_name_is_key(options->key_file) ? "key_file" : "spare_key_file";
	if (key_file_name_is_key(options->key_file) ||
	    key_file_name_is_key(options->spare_key_file))
		return error_set(
			-EINVAL,
			"this looks like a key; expected the name of a file that holds it");
	if (options->spare_key_file && !options->key_file)
		return error_set(-EINVAL, "a spare key needs a key_file beside it");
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
		return refuse_driver(name);
	if (check_driver_options(*driver, options, member) < 0 ||
	    read_shared_options(config, member) < 0)
		return -EINVAL;
	return (*driver)->check(config, member);
}
