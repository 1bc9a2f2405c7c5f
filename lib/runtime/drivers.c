#include "runtime/drivers.h"

#include <errno.h>

#include "base/error.h"
#include "drivers/ethdev/ethdev.h"
#include "drivers/ring/ring.h"
#include "net/net.h"

#define MTU_MIN (LINK_DATAGRAM_MIN + NET_MTU_OVERHEAD_BYTES)
#define MTU_MAX (LINK_DATAGRAM_MAX + NET_MTU_OVERHEAD_BYTES)

#define DRIVER_NAMES "\"ethdev\" or \"ring\""

static const struct driver *const drivers[] = { &ethdev_driver, &ring_driver };

static const struct driver *
find_driver(const char *name)
{
	for (size_t i = 0; i < RTE_DIM(drivers); i++)
		if (strcmp(drivers[i]->name, name) == 0)
			return drivers[i];
	return NULL;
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

	*member = "address";
	if (subnet_parse(options->address ? options->address : "", &config->subnet) < 0)
		return -EINVAL;

	*member = "mtu";
	if (options->mtu == 0)
		config->options.mtu = RTE_ETHER_MTU;
	else if (options->mtu < MTU_MIN || options->mtu > MTU_MAX)
		return error_set(-EINVAL, "expected an MTU from %u to %u, not %u", MTU_MIN, MTU_MAX,
				 options->mtu);
	return (*driver)->check(config, member);
}
