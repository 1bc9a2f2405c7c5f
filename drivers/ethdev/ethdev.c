#include "drivers/ethdev/ethdev.h"

#include <errno.h>
#include <stdlib.h>

#include "base/error.h"
#include "drivers/ethdev/device.h"
#include "drivers/ethdev/memif.h"
#include "drivers/ethdev/pool.h"
#include "drivers/ethdev/port.h"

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
	return memif_is(&device) ? memif_check(&device, options->mtu, member) : 0;
}

static void
plan(const struct driver_config *config, struct driver_needs *needs)
{
	struct device device;

	device_parse(config->options.device, &device);
	needs->memory_bytes = pool_memory_bytes(config->options.mtu);
	if (device.pci)
		needs->pci_device = config->options.device;
	if (memif_is(&device))
		memcpy(needs->own_device, device.name, sizeof(needs->own_device));
}

/* The port outlives the link, and its queues may still refer to the pool. */
static void
leave_known_port(struct port *port)
{
	free(port);
}

static void
detach_port(struct port *port)
{
	device_detach(port->id);
	pool_free(port->id);
	free(port);
}

static int
open_link(const struct driver_config *config, struct driver_link **link)
{
	struct device device;
	uint16_t port_id;

	device_parse(config->options.device, &device);

	bool known = device_find_port(&device, &port_id);

	if (known && port_is_open(port_id))
		return error_set(-EBUSY, "another link already uses %s", device.name);
	if (!known && memif_is(&device))
		return memif_open(&device, config, link);

	struct port *port = calloc(1, sizeof(*port));

	if (!port)
		return error_set(-ENOMEM, "out of memory");

	int status = known ? 0 : device_attach(&device, &port_id);

	if (status < 0) {
		free(port);
		return status;
	}
	port->id = port_id;
	port->closed = known ? leave_known_port : detach_port;
	return port_open(port, config, link);
}

const struct driver ethdev_driver = {
	.name = "ethdev",
	.check = check,
	.plan = plan,
	.open = open_link,
};
