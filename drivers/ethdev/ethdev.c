#include "drivers/ethdev/ethdev.h"

#include <errno.h>
#include <stdlib.h>

#include "drivers/ethdev/device.h"
#include "drivers/ethdev/kind.h"
#include "drivers/ethdev/port.h"
#include "drivers/memif/memif.h"
#include "drivers/mlx5/mlx5.h"
#include "support/error.h"

static int
check(const struct driver_config *config, const char **member)
{
	const struct weft_link_options *options = &config->options;
	struct device device;

	*member = "peer";
	if (options->peer)
		return error_set(-EINVAL, "only a ring link has a peer");
	*member = "device";
	if (!options->device || !device_parse(options->device, &device))
		return error_set(-EINVAL,
				 "expected a device like 0000:3b:00.0 or net_memif0,role=server, "
				 "with a name of at most %u characters",
				 DRIVER_DEVICE_NAME_BYTES - 1);
	if (mlx5_check(&device, config, member) < 0)
		return -EINVAL;
	*member = "device";
	return memif_is(&device) ? memif_check(&device, options->mtu, member)
				 : quirks_check(&device, options->mtu);
}

static void
plan(const struct driver_config *config, struct driver_needs *needs)
{
	struct device device;

	device_parse(config->options.device, &device);
	if (device.pci)
		needs->pci_device = config->options.device;

	uint32_t mtu = mlx5_plan(&device, config, needs);

	needs->memory_bytes =
		pool_memory_bytes(quirks_pool_shape(&device, mtu, config->options.workers));
	if (memif_is(&device))
		memcpy(needs->own_device, device.name, sizeof(needs->own_device));
}

static void
free_port(struct ethdev_port *port)
{
	free(port);
}

static int
open_link(const struct driver_config *config, struct driver_link **link)
{
	struct device device;
	const char *member;
	uint16_t port_id;

	device_parse(config->options.device, &device);
	if (mlx5_is(&device))
		return mlx5_open(&device, config, link);
	if (mlx5_refuse_options(&device, config, &member) < 0)
		return -EINVAL;
	if (memif_is(&device) && !device_find_port(&device, &port_id))
		return memif_open(&device, config, link);

	struct ethdev_port *port = calloc(1, sizeof(*port));

	if (!port)
		return error_set(-ENOMEM, "out of memory");
	port->closed = free_port;
	return port_open_device(port, &device, config, link);
}

const struct driver ethdev_driver = {
	.name = "ethdev",
	.check = check,
	.plan = plan,
	.open = open_link,
};
