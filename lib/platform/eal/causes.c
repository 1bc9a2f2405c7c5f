#include "platform/eal/causes.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include <rte_eal.h>
#include <rte_kvargs.h>

#include "drivers/ethdev/device.h"
#include "platform/eal/demands.h"
#include "platform/eal/options.h"
#include "platform/host/host.h"
#include "support/error.h"
#include "support/util.h"

/* Leaves room in the last error for what callers put before it. */
#define CAUSES_BYTES 900
#define SEPARATOR ". Also, "

struct causes {
	char text[CAUSES_BYTES];
	struct host_finding finding;
	uint64_t memory_bytes;
	bool has_bus_device;
};

/* A cause that does not fit whole is left out: half a command could do harm. */
static void
note(struct causes *causes, bool is_well)
{
	size_t used = strlen(causes->text);
	size_t start = used ? used + strlen(SEPARATOR) : 0;

	if (is_well || start >= CAUSES_BYTES)
		return;
	if (host_finding_format(&causes->finding, causes->text + start, CAUSES_BYTES - start))
		memcpy(causes->text + used, SEPARATOR, start - used);
}

static bool
conclude(const struct causes *causes)
{
	if (*causes->text)
		error_set(0, "%s", causes->text);
	return *causes->text;
}

static void
examine_virtual_device(struct causes *causes, const struct device *device)
{
	struct rte_kvargs *arguments = rte_kvargs_parse(device->arguments, NULL);

	/* DPDK says best what is wrong with arguments that it cannot parse. */
	if (arguments)
		note(causes, host_check_virtual_device(&host_here, device->name,
						       rte_kvargs_get(arguments, "iface"),
						       &causes->finding));
	rte_kvargs_free(arguments);
}

static void
examine_nic(struct causes *causes, const struct device *device)
{
	note(causes, (device->vmbus ? host_check_vmbus_nic
				    : host_check_nic)(&host_here, device->name, &causes->finding));
}

static void
examine_option(const struct eal_option *option, void *context)
{
	struct causes *causes = context;
	struct device device;

	if (option->topic == EAL_VDEV && device_parse(option->value, &device)) {
		examine_virtual_device(causes, &device);
	} else if (option->topic == EAL_ALLOW && device_parse(option->value, &device) &&
		   (device.pci || device.vmbus) && strcmp(device.name, DRIVER_NO_PCI_DEVICE) != 0) {
		causes->has_bus_device = true;
		examine_nic(causes, &device);
	}
}

static void
examine_hugepages(struct causes *causes)
{
	bool suffice =
		host_check_hugepages(&host_here, MAX(causes->memory_bytes, 1), &causes->finding);
	char *text = causes->finding.text;

	if (!causes->has_bus_device)
		snprintf(text + strlen(text), sizeof(causes->finding.text) - strlen(text),
			 " unless it is given --no-huge");
	note(causes, suffice);
}

bool
eal_causes_of_start(const struct eal_arguments *arguments, int cause)
{
	struct causes causes = { .memory_bytes = eal_demands_of(&arguments->command).memory_bytes };

	eal_options_scan((const char *const *)arguments->command.words + 1,
			 arguments->command.count - 1, examine_option, &causes);
	/* If it failed later, it still holds the pages that it got. */
	if (arguments->hugepages && (cause == EACCES || cause == ENOMEM))
		examine_hugepages(&causes);
	if (causes.has_bus_device)
		note(&causes, host_check_memlock(&host_here, causes.memory_bytes, &causes.finding));
	return conclude(&causes);
}

static void
examine_nic_link(struct causes *causes, const struct driver_needs *needs, int status)
{
	struct device device;

	if (!device_parse(needs->bus_device, &device) || (device.pci && !rte_eal_has_pci()))
		return;
	if (status == -ENODEV)
		examine_nic(causes, &device);
	if (status == -ENOMEM || (status == -ENODEV && !*causes->text))
		note(causes, host_check_memlock(&host_here, needs->memory_bytes, &causes->finding));
}

static void
examine_other_link(struct causes *causes, const struct device *device, int status)
{
	uint16_t port_id;

	/* A port that the EAL still has took its arguments from elsewhere. */
	if (device_find_port(device, &port_id))
		return;
	/* The names of virtual devices, and of those on other buses, have one of these. */
	if (strpbrk(device->name, "_:-."))
		examine_virtual_device(causes, device);
	else if (status == -ENODEV)
		snprintf(causes->text, sizeof(causes->text),
			 "there is no device %s: it is no PCI address, ConnectX interface, virtual "
			 "device or port of the EAL; `weft-ctl doctor` lists the NICs",
			 device->name);
}

bool
eal_causes_of_link(const struct driver *driver, const struct driver_config *config, int status)
{
	struct driver_needs needs = { 0 };
	struct causes causes = { 0 };
	struct device device;

	driver->plan(config, &needs);
	if (needs.bus_device)
		examine_nic_link(&causes, &needs, status);
	else if (config->options.device && device_parse(config->options.device, &device))
		examine_other_link(&causes, &device, status);
	if (status == -ENOMEM)
		note(&causes, host_check_driver(&host_here, "mempool_ring", &causes.finding));
	if (status == -ENOMEM && rte_eal_has_hugepages())
		note(&causes,
		     host_check_hugepages(&host_here, needs.memory_bytes, &causes.finding));
	return conclude(&causes);
}
