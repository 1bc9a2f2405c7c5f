#include "drivers/mlx5/discovery.h"

#include <dirent.h>
#include <limits.h>
#include <net/if_arp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <infiniband/verbs.h>
#include <rte_string_fns.h>

#define VALUE_BYTES 128

/* What follows `key` on the first line of a file that starts with it, or "". */
static const char *
read_value(const char *directory, const char *name, const char *key, char line[VALUE_BYTES])
{
	char path[PATH_MAX];
	bool found = false;

	snprintf(path, sizeof(path), "%s/%s", directory, name);

	FILE *file = fopen(path, "re");

	if (!file)
		return "";
	while (!found && fgets(line, VALUE_BYTES, file))
		found = strncmp(line, key, strlen(key)) == 0;
	fclose(file);
	if (!found)
		return "";
	line[strcspn(line, "\n")] = '\0';
	return line + strlen(key);
}

static long
read_number(const char *directory, const char *name)
{
	char line[VALUE_BYTES];
	const char *value = read_value(directory, name, "", line);

	return *value ? strtol(value, NULL, 10) : -1;
}

/* The card's own port is "p0" or nameless; representors are "pf0vf1", "c1pf0sf2" or just "1". */
static bool
is_own_ethernet_port(const char *interface_path)
{
	char line[VALUE_BYTES];
	const char *name = read_value(interface_path, "phys_port_name", "", line);

	return read_number(interface_path, "type") == ARPHRD_ETHER &&
	       (name[0] == '\0' || (name[0] == 'p' && name[1] != 'f'));
}

/* With no `wanted` name, any port of the device will do. */
static bool
find_interface(const struct ibv_device *device, const char *wanted, struct mlx5_card *card)
{
	char path[IBV_SYSFS_PATH_MAX + sizeof("/device/net/") + NAME_MAX];
	const struct dirent *entry;
	bool found = false;

	snprintf(path, sizeof(path), "%s/device/net", device->ibdev_path);

	DIR *directory = opendir(path);

	if (!directory)
		return false;
	while (!found && (entry = readdir(directory))) {
		snprintf(path, sizeof(path), "%s/device/net/%s", device->ibdev_path, entry->d_name);
		found = (!wanted || strcmp(wanted, entry->d_name) == 0) &&
			is_own_ethernet_port(path);
		if (found) {
			rte_strscpy(card->interface, entry->d_name, sizeof(card->interface));
			card->mtu = read_number(path, "mtu");
		}
	}
	closedir(directory);
	return found;
}

static bool
examine(const struct ibv_device *device, const char *name, struct mlx5_card *card)
{
	const char *path = device->ibdev_path;
	char line[VALUE_BYTES];

	/* The verbs device's own name says nothing: udev renames it. */
	if (strcmp(read_value(path, "device/uevent", "DRIVER=", line), "mlx5_core") != 0)
		return false;
	rte_strscpy(card->pci_address, read_value(path, "device/uevent", "PCI_SLOT_NAME=", line),
		    sizeof(card->pci_address));
	card->node = read_number(path, "device/numa_node");
	return find_interface(device, strcmp(name, card->pci_address) == 0 ? NULL : name, card);
}

bool
mlx5_discover(const char *name, struct mlx5_card *card)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	bool found = false;

	if (!devices)
		return false;
	for (struct ibv_device **device = devices; *device && !found; device++)
		found = examine(*device, name, card);
	ibv_free_device_list(devices);
	return found;
}
