#include "drivers/ethdev/device.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_dev.h>
#include <rte_eal.h>
#include <rte_ethdev.h>
#include <rte_kvargs.h>
#include <rte_pci.h>
#include <rte_uuid.h>

#include "drivers/ethdev/kind.h"
#include "support/error.h"

/* A supervisor may replace its device while the application opens another link. */
static pthread_mutex_t hotplug_lock = PTHREAD_MUTEX_INITIALIZER;

static const char *
skip_prefix(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : text;
}

bool
device_parse(const char *text, struct device *device)
{
	struct rte_pci_addr address;
	rte_uuid_t uuid;

	text = skip_prefix(skip_prefix(skip_prefix(text, "pci:"), "vdev:"), "vmbus:");

	size_t name_length = strcspn(text, ",");

	if (name_length == 0 || name_length >= sizeof(device->name))
		return false;
	memcpy(device->name, text, name_length);
	device->name[name_length] = '\0';
	device->arguments = skip_prefix(text + name_length, ",");
	device->pci = rte_pci_addr_parse(device->name, &address) == 0;
	if (device->pci)
		rte_pci_device_name(&address, device->name, sizeof(device->name));
	device->vmbus = rte_uuid_parse(device->name, uuid) == 0;
	if (device->vmbus)
		rte_uuid_unparse(uuid, device->name, sizeof(device->name));
	return true;
}

bool
device_is_virtual(const struct device *device)
{
	static const char *const prefixes[] = { "net_", "virtio_user" };

	for (size_t i = 0; i < RTE_DIM(prefixes); i++)
		if (strncmp(device->name, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	return false;
}

unsigned
device_number_argument(const struct device *device, const char *key)
{
	struct rte_kvargs *arguments = rte_kvargs_parse(device->arguments, NULL);
	const char *value = rte_kvargs_get(arguments, key);
	unsigned long number = value ? strtoul(value, NULL, 10) : 0;

	rte_kvargs_free(arguments);
	return RTE_MIN(number, (unsigned long)INT32_MAX);
}

bool
device_find_port(const struct device *device, uint16_t *port_id)
{
	struct rte_eth_dev_info info;
	char number[sizeof("65535")];
	uint16_t id;

	if (rte_eth_dev_get_port_by_name(device->name, port_id) == 0)
		return true;
	RTE_ETH_FOREACH_DEV(id) {
		snprintf(number, sizeof(number), "%u", id);
		if (strcmp(device->name, number) == 0 ||
		    (rte_eth_dev_info_get(id, &info) == 0 &&
		     strcmp(device->name, rte_dev_name(info.device)) == 0)) {
			*port_id = id;
			return true;
		}
	}
	return false;
}

int
device_attach(const struct device *device, uint16_t *port_id)
{
	char *text;

	if (device->pci && !rte_eal_has_pci())
		return error_set(-ENODEV,
				 "cannot attach %s: the EAL runs with --no-pci; name every link "
				 "when starting it",
				 device->name);
	if (asprintf(&text, "%s,%s", device->name, device->arguments) < 0)
		return error_set(-ENOMEM, "out of memory");

	pthread_mutex_lock(&hotplug_lock);

	int status = rte_dev_probe(text);

	pthread_mutex_unlock(&hotplug_lock);
	free(text);
	if (status < 0)
		return error_set(-ENODEV,
				 "%s is not a port that the EAL knows, and cannot be attached%s",
				 device->name,
				 device->pci ? "; another process may have it, or no installed "
					       "driver of DPDK's supports it"
					     : "");
	if (!device_find_port(device, port_id))
		return error_set(-ENODEV, "%s is not an Ethernet device", device->name);
	return 0;
}

void
device_detach(uint16_t port_id)
{
	struct rte_eth_dev_info info;
	bool known = rte_eth_dev_info_get(port_id, &info) == 0;
	const struct device_kind *kind = kind_of_port(port_id);

	if (kind->divert_log)
		kind->divert_log(true);
	pthread_mutex_lock(&hotplug_lock);
	rte_eth_dev_close(port_id);
	if (known)
		rte_dev_remove(info.device);
	pthread_mutex_unlock(&hotplug_lock);
	if (kind->divert_log)
		kind->divert_log(false);
}
