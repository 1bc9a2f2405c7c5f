#include "drivers/ethdev/ethdev.h"

#include <errno.h>

#include "drivers/ethdev/kind.h"
#include "drivers/ethdev/options.h"
#include "drivers/ethdev/port.h"
#include "support/error.h"

static int
refuse_options_of_other_kinds(const struct device *device, const struct device_kind *own,
			      const struct driver_config *config, const char **member)
{
	for (const struct device_kind *const *kind = device_kinds; *kind; kind++) {
		const struct driver_option *const *option = *kind == own ? NULL : (*kind)->options;

		for (; option && *option; option++) {
			if (!driver_option_is_given(*option, &config->options))
				continue;
			*member = (*option)->key.member;
			return error_set(-EINVAL, "%s is not %s, so it has no %s", device->name,
					 (*kind)->title, (*option)->noun);
		}
	}
	return 0;
}

static int
check(struct driver_config *config, const char **member)
{
	struct device device;

	if (port_read_subnet(config, member) < 0)
		return -EINVAL;
	*member = "device";
	if (!config->options.device || !device_parse(config->options.device, &device))
		return error_set(-EINVAL,
				 "expected a device like 0000:3b:00.0 or net_memif0,role=server, "
				 "with a name of at most %u characters",
				 DRIVER_DEVICE_NAME_BYTES - 1);

	const struct device_kind *kind = kind_of_device(&device);

	/* Any other name may mean a device of another machine, so opening judges its options. */
	if (device_is_virtual(&device) &&
	    refuse_options_of_other_kinds(&device, kind, config, member) < 0)
		return -EINVAL;
	return kind->check ? kind->check(&device, config, member) : 0;
}

static void
plan(const struct driver_config *config, struct driver_needs *needs)
{
	struct device device;

	device_parse(config->options.device, &device);
	if (device.pci)
		needs->bus_device = config->options.device;

	const struct device_kind *kind = kind_of_device(&device);
	uint32_t mtu = kind->plan ? kind->plan(&device, config, needs) : config->options.mtu;

	needs->memory_bytes =
		pool_memory_bytes(kind_pool_shape(&device, mtu, config->options.workers));
}

static int
open_link(const struct driver_config *config, struct driver_link **link)
{
	struct device device;
	const char *member;

	device_parse(config->options.device, &device);

	const struct device_kind *kind = kind_of_device(&device);

	if (refuse_options_of_other_kinds(&device, kind, config, &member) < 0)
		return -EINVAL;
	return (kind->open ? kind->open : port_open_default)(&device, config, link);
}

static const struct driver_option *const ethdev_options[] = {
	&driver_device_option,
	&port_gateway_option,
	&port_vlan_option,
	&serve_option,
	&serve_mode_option,
	&serve_group_option,
	NULL,
};

const struct driver ethdev_driver = {
	.name = "ethdev",
	.options = ethdev_options,
	.kinds = device_kinds,
	.check = check,
	.check_peer = port_check_peer,
	.resolve_peer = port_resolve_peer,
	.check_tap = port_check_tap,
	.plan = plan,
	.open = open_link,
};
