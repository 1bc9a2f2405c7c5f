#include "drivers/netvsc/netvsc.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#define PCI_DEVICES "/sys/bus/pci/devices/"

static bool
matches(const struct device *device)
{
	return device->vmbus;
}

/*
 * Hyper-V passes a virtual function through the VMBus. While the kernel has its synthetic NIC, that
 * is the master of its interface.
 */
static bool
is_free_function(const char *interface)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/master", interface);
	return access(path, F_OK) != 0 && realpath(interface, path) && strstr(path, "VMBUS:");
}

/*
 * DPDK's driver sends through the probed function that has its own MAC address. That address is
 * unknown until the EAL runs, so every function that the kernel has let go of is allowed.
 */
static void
allow_functions(struct driver_needs *needs)
{
	glob_t interfaces = { 0 };
	unsigned count = 0;

	snprintf(needs->companions[0], sizeof(needs->companions[0]), DRIVER_NO_PCI_DEVICE);
	glob(PCI_DEVICES "*/net/*", 0, NULL, &interfaces);
	for (size_t i = 0; i < interfaces.gl_pathc && count < DRIVER_COMPANIONS_MAX; i++) {
		const char *address = interfaces.gl_pathv[i] + strlen(PCI_DEVICES);

		if (is_free_function(interfaces.gl_pathv[i]))
			snprintf(needs->companions[count++], sizeof(needs->companions[0]), "%.*s",
				 (int)strcspn(address, "/"), address);
	}
	globfree(&interfaces);
}

static uint32_t
plan(const struct device *device, const struct driver_config *config, struct driver_needs *needs)
{
	snprintf(needs->device_text, sizeof(needs->device_text), "vmbus:%s%s%s", device->name,
		 *device->arguments ? "," : "", device->arguments);
	needs->bus_device = needs->device_text;
	needs->physical_addresses = true;
	allow_functions(needs);
	return config->options.mtu;
}

const struct device_kind netvsc_kind = { .matches = matches, .plan = plan };
