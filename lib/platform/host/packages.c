/* Which of DPDK's drivers a device needs, and whether it is installed. */
#include <ctype.h>
#include <fnmatch.h>
#include <linux/capability.h>
#include <net/if.h>
#include <string.h>
#include <unistd.h>

#include "platform/host/files.h"

#define PLUGINS_PREFIX "pmds-"

/* The kernel knows its module for each PCI id, which spares a table of ids here. */
static const struct {
	const char *module, *driver;
	long vendor; /* if all of its NICs that no module claims are likely to be these */
} nics[] = {
	{ "bnx2x", "net_bnx2x" },
	{ "bnxt_en", "net_bnxt" },
	{ "cxgb4", "net_cxgbe" },
	{ "e1000", "net_e1000" },
	{ "e1000e", "net_e1000" },
	{ "ena", "net_ena", 0x1d0f },
	{ "enic", "net_enic" },
	{ "gve", "net_gve", 0x1ae0 },
	{ "i40e", "net_i40e" },
	{ "iavf", "net_iavf" },
	{ "ice", "net_ice" },
	{ "igb", "net_e1000" },
	{ "igbvf", "net_e1000" },
	{ "ixgbe", "net_ixgbe" },
	{ "ixgbevf", "net_ixgbe" },
	{ "mlx4_core", "net_mlx4" },
	{ "mlx5_core", "net_mlx5", 0x15b3 },
	{ "nfp", "net_nfp" },
	{ "qede", "net_qede" },
	{ "sfc", "net_sfc" },
	{ "virtio_pci", "net_virtio", 0x1af4 },
	{ "vmxnet3", "net_vmxnet3", 0x15ad },
};

static const struct virtual_device {
	const char *prefix, *driver;
	uint64_t capabilities; /* without which it cannot work */
	bool uses_an_interface; /* that exists already */
} virtual_devices[] = {
	{ "net_af_packet", "net_af_packet", 1 << CAP_NET_RAW, true },
	{ "net_af_xdp", "net_af_xdp", 1 << CAP_NET_RAW | 1 << CAP_NET_ADMIN, true },
	{ "net_bonding", "net_bond" },
	{ "net_failsafe", "net_failsafe" },
	{ "net_memif", "net_memif" },
	{ "net_null", "net_null" },
	{ "net_pcap", "net_pcap" },
	{ "net_ring", "net_ring" },
	{ "net_tap", "net_tap", 1 << CAP_NET_ADMIN },
	{ "net_vhost", "net_vhost" },
	{ "net_virtio_user", "net_virtio" },
	{ "virtio_user", "net_virtio" },
};

static const char *
driver_for_module(const char *module)
{
	for (size_t i = 0; i < COUNT_OF(nics); i++)
		if (strcmp(nics[i].module, module) == 0)
			return nics[i].driver;
	return NULL;
}

static const char *
driver_by_alias(const struct host *host, const char *address)
{
	struct files_text alias = files_value(host, "", HOST_PCI "/%s/modalias", address);
	struct files_text release = files_value(host, "", "/proc/sys/kernel/osrelease");
	FILE *file = files_open(host, "/lib/modules/%s/modules.alias", release.text);
	char line[256], pattern[128], module[64];
	const char *driver = NULL;

	while (file && !driver && fgets(line, sizeof(line), file))
		if (sscanf(line, "alias %127s %63s", pattern, module) == 2 &&
		    fnmatch(pattern, alias.text, 0) == 0)
			driver = driver_for_module(module);
	if (file)
		fclose(file);
	return driver;
}

const char *
packages_driver_for(const struct host *host, const char *address)
{
	const char *driver =
		driver_for_module(files_link(host, HOST_PCI "/%s/driver", address).text);
	long vendor = files_number(host, HOST_PCI "/%s/vendor", address);

	if (!driver)
		driver = driver_by_alias(host, address);
	for (size_t i = 0; !driver && i < COUNT_OF(nics); i++)
		if (nics[i].vendor == vendor)
			driver = nics[i].driver;
	return driver;
}

/* Debian's packages are named like librte-net-af-xdp23 and librte-net-e1000-23. */
static void
advise_package(const struct host *host, const char *driver, struct host_finding *finding)
{
	const char *version = strstr(host->driver_directory, PLUGINS_PREFIX);

	if (!version)
		return;
	version += strlen(PLUGINS_PREFIX);
	finding_fix(finding, "%sapt-get install librte-", process_sudo(host));
	for (const char *letter = driver; *letter; letter++)
		finding_fix(finding, "%c", *letter == '_' ? '-' : *letter);
	finding_fix(finding, "%s%.*s", isdigit(driver[strlen(driver) - 1]) ? "-" : "",
		    (int)strcspn(version, "."), version);
}

bool
packages_check(const struct host *host, const char *driver, struct host_finding *finding)
{
	/* Without the directory, DPDK's drivers are linked in or are loaded with -d. */
	if (!files_allow(host, F_OK, "%s", host->driver_directory) ||
	    *files_first(host, "%s/librte_%s.so*", host->driver_directory, driver).text)
		return true;
	advise_package(host, driver, finding);
	return finding_lack(finding, "%sDPDK's %s driver is not installed",
			    *finding->text ? ", but " : "", driver);
}

bool
host_check_driver(const struct host *host, const char *driver, struct host_finding *finding)
{
	finding_begin(finding, "driver", driver);
	if (!packages_check(host, driver, finding))
		return false;
	finding_say(finding, "DPDK's %s driver is installed", driver);
	return true;
}

bool
host_check_virtual_device(const struct host *host, const char *name, const char *interface,
			  struct host_finding *finding)
{
	const struct virtual_device *kind = NULL;

	finding_begin(finding, "driver", name);
	for (size_t i = 0; i < COUNT_OF(virtual_devices); i++)
		if (strncmp(name, virtual_devices[i].prefix, strlen(virtual_devices[i].prefix)) ==
		    0)
			kind = &virtual_devices[i];
	if (!kind)
		return true;
	if (!packages_check(host, kind->driver, finding))
		return false;
	if (kind->uses_an_interface && !interface)
		return finding_lack(finding, "%s needs an interface, as in \"%s,iface=eth1\"", name,
				    name);
	if (kind->uses_an_interface && if_nametoindex(interface) == 0)
		return finding_lack(finding,
				    "there is no interface \"%s\" for %s; `ip link` lists them",
				    interface, name);
	return process_check_capabilities(host, name, kind->capabilities, finding);
}
