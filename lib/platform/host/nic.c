/* Which driver has a PCI device, and who would miss it. */
#include <linux/capability.h>
#include <net/if.h>
#include <string.h>
#include <unistd.h>

#include "platform/host/files.h"

#define PCI_BASE_CLASS_NETWORK 0x02
#define BLANKS " \t\n"

static bool
is_uio(const char *driver)
{
	return strcmp(driver, "uio_pci_generic") == 0 || strcmp(driver, "igb_uio") == 0;
}

bool
nic_is_handed_over(const struct host *host, const char *address)
{
	struct files_text driver = files_link(host, HOST_PCI "/%s/driver", address);

	return strcmp(driver.text, "vfio-pci") == 0 || is_uio(driver.text);
}

/* Whether a routing table has a line for the interface whose mask or prefix length is zero. */
static bool
has_default_route(const struct host *host, const char *table, unsigned name_column,
		  unsigned mask_column, const char *interface)
{
	FILE *file = files_open(host, "/proc/net/%s", table);
	bool found = false;
	char line[256];

	while (file && !found && fgets(line, sizeof(line), file)) {
		bool named = false, everywhere = false;
		char *rest = line, *word;

		for (unsigned column = 0; (word = strtok_r(rest, BLANKS, &rest)); column++) {
			named |= column == name_column && strcmp(word, interface) == 0;
			everywhere |= column == mask_column && !word[strspn(word, "0")];
		}
		found = named && everywhere;
	}
	if (file)
		fclose(file);
	return found;
}

/* How an interface is in use, or NULL. */
static const char *
use_of(const struct host *host, const char *path)
{
	if (has_default_route(host, "route", 0, 7, basename(path)) ||
	    has_default_route(host, "ipv6_route", 9, 1, basename(path)))
		return "carries the default route";
	if (*files_link(host, "%s/master", path).text)
		return "is part of a bond or bridge";
	/* Flags that cannot be read count as up. */
	return files_number(host, "%s/flags", path) & IFF_UP ? "is up" : NULL;
}

bool
nic_warn_if_interface_in_use(const struct host *host, const char *path,
			     struct host_finding *finding)
{
	const char *use = use_of(host, path);

	if (use)
		finding_warn(
			finding,
			"%s is in use: it %s, and unbinding it ends every connection through it",
			basename(path), use);
	return use;
}

/* virtio puts a device of its own between the PCI device and its interface. */
static glob_t
list_interfaces(const struct host *host, const char *address)
{
	struct files_text virtio = files_first(host, HOST_PCI "/%s/virtio*", address);

	return files_list(host, HOST_PCI "/%s/%s/net/*", address, virtio.text);
}

static bool
warn_if_in_use(const struct host *host, const char *address, struct host_finding *finding)
{
	struct files_text driver = files_link(host, HOST_PCI "/%s/driver", address);
	glob_t interfaces = list_interfaces(host, address);
	size_t count = interfaces.gl_pathc;
	bool in_use = false;

	for (size_t i = 0; !in_use && i < count; i++)
		in_use = nic_warn_if_interface_in_use(
			host, interfaces.gl_pathv[i] + strlen(host->root), finding);
	globfree(&interfaces);
	if (in_use)
		return true;
	if (files_number(host, HOST_PCI "/%s/sriov_numvfs", address) > 0)
		finding_warn(finding, "%s is in use: unbinding it removes its virtual functions",
			     address);
	else if (*driver.text && count == 0)
		finding_warn(finding,
			     "%s may be in use: it shows no interface here, but may serve another "
			     "network namespace, a program or a disk",
			     address);
	return *finding->caution;
}

void
nic_advise_binding(const struct host *host, const char *address, const char *driver,
		   struct host_finding *finding)
{
	const char *sudo = process_sudo(host);
	bool in_use = warn_if_in_use(host, address, finding);

	if (!files_allow(host, F_OK, "/usr/bin/dpdk-devbind.py") &&
	    !files_allow(host, F_OK, "/usr/local/bin/dpdk-devbind.py"))
		finding_fix(finding, "%sapt-get install dpdk && ", sudo);
	finding_fix(finding, "%smodprobe %s && %sdpdk-devbind.py %s--bind %s %s", sudo, driver,
		    sudo, in_use ? "--force " : "", driver, address);
}

static void
introduce(const struct host *host, const char *address, const char *driver, bool by_kernel,
	  struct host_finding *finding)
{
	glob_t interfaces = list_interfaces(host, address);

	finding_say(finding, "%s", address);
	if (interfaces.gl_pathc)
		finding_say(finding, " (%s)", basename(interfaces.gl_pathv[0]));
	globfree(&interfaces);
	finding_say(finding, " is bound to %s%s", *driver && by_kernel ? "the kernel's " : "",
		    *driver ? driver : "no driver");
}

static bool
ask_for_vfio(const struct host *host, const char *address, struct host_finding *finding)
{
	finding_lack(finding, ", and DPDK needs it bound to vfio-pci");
	if (iommu_can_bind(host, address)) {
		nic_advise_binding(host, address, "vfio-pci", finding);
		return false;
	}
	/* Binding would fail, and leave the device with no driver at all. */
	warn_if_in_use(host, address, finding);
	finding_say(finding, "; ");
	if (iommu_check(host, finding))
		finding_say(finding, ", but does not cover it");
	return false;
}

/* DPDK drives these cards beside the kernel's driver. */
static const char *
shared_driver(const char *dpdk_driver)
{
	if (dpdk_driver && strcmp(dpdk_driver, "net_mlx5") == 0)
		return "mlx5_core";
	return dpdk_driver && strcmp(dpdk_driver, "net_mlx4") == 0 ? "mlx4_core" : NULL;
}

static bool
check_binding(const struct host *host, const char *address, const char *dpdk_driver,
	      struct host_finding *finding)
{
	struct files_text driver = files_link(host, HOST_PCI "/%s/driver", address);
	bool handed_over = nic_is_handed_over(host, address);
	const char *shared = shared_driver(dpdk_driver);

	introduce(host, address, driver.text, !handed_over, finding);
	if (shared && strcmp(driver.text, shared) != 0) {
		nic_advise_binding(host, address, shared, finding);
		return finding_lack(finding, ", and DPDK needs a ConnectX bound to %s", shared);
	}
	if (shared)
		return strcmp(shared, "mlx5_core") != 0 || rdma_check_card(host, address, finding);
	if (!handed_over)
		return ask_for_vfio(host, address, finding);
	/* Physical addresses are shown to no other process. */
	if (is_uio(driver.text))
		return process_check_capabilities(host, ", and so", 1 << CAP_SYS_ADMIN, finding);
	return iommu_check_group(host, address, finding);
}

bool
host_check_nic(const struct host *host, const char *address, struct host_finding *finding)
{
	long class = files_number(host, HOST_PCI "/%s/class", address);

	finding_begin(finding, "nic", address);
	if (class < 0)
		return finding_lack(finding,
				    "there is no PCI device %s; `weft-ctl doctor` lists the NICs",
				    address);
	if (class >> 16 != PCI_BASE_CLASS_NETWORK)
		return finding_lack(finding, "%s is not a NIC; `weft-ctl doctor` lists those",
				    address);

	const char *dpdk_driver = packages_driver_for(host, address);

	return check_binding(host, address, dpdk_driver, finding) &&
	       (!dpdk_driver || (packages_check(host, dpdk_driver, finding) &&
				 firmware_check(host, dpdk_driver, finding)));
}
