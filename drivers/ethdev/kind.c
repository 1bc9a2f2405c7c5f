#include "drivers/ethdev/kind.h"

#include <stdlib.h>

#include <rte_ethdev.h>

const struct device_kind ena_kind = { .prefix = "net_ena", .has_watchdog = true };
const struct device_kind i40e_kind = { .prefix = "net_i40e", .slow_with_interrupts = true };
const struct device_kind vhost_kind = { .prefix = "net_vhost", .queue_count_key = "queues" };

static const struct device_kind other_kind;

static const struct device_kind *
kind_of_name(const char *name)
{
	for (const struct device_kind *const *kind = device_kinds; *kind; kind++)
		if ((*kind)->prefix && strncmp(name, (*kind)->prefix, strlen((*kind)->prefix)) == 0)
			return *kind;
	return &other_kind;
}

const struct device_kind *
kind_of_device(const struct device *device)
{
	for (const struct device_kind *const *kind = device_kinds; *kind; kind++)
		if ((*kind)->matches && (*kind)->matches(device))
			return *kind;
	return kind_of_name(device->name);
}

const struct device_kind *
kind_of_port(uint16_t port_id)
{
	struct rte_eth_dev_info info;

	return rte_eth_dev_info_get(port_id, &info) == 0 ? kind_of_name(info.driver_name)
							 : &other_kind;
}

struct pool_shape
kind_pool_shape(const struct device *device, uint32_t mtu, unsigned workers)
{
	const struct device_kind *kind = kind_of_device(device);
	const char *key = kind->queue_count_key;
	unsigned lanes = key ? RTE_MAX(device_number_argument(device, key), 1u) : workers;

	return (struct pool_shape){
		.mtu = kind->buffer_mtu ? kind->buffer_mtu(device, mtu) : mtu,
		.workers = workers,
		.lanes = RTE_MIN(lanes, (unsigned)LINK_QUEUES_MAX) * (1 + kind->extra_lane_weight),
		.is_paged = kind->maps_pool,
	};
}

char *
kind_device_string(const struct device *device, uint32_t mtu)
{
	const struct device_kind *kind = kind_of_device(device);
	char *text = NULL;
	size_t bytes;
	FILE *stream = open_memstream(&text, &bytes);

	if (!stream)
		return NULL;
	fprintf(stream, "%s%s%s", device->name, *device->arguments ? "," : "", device->arguments);
	if (kind->add_arguments)
		kind->add_arguments(device, mtu, stream);

	bool failed = ferror(stream);

	if (fclose(stream) == 0 && !failed)
		return text;
	free(text);
	return NULL;
}
