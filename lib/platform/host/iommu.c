/* The IOMMU, and what VFIO asks of a device's group. */
#include <linux/capability.h>
#include <string.h>
#include <unistd.h>

#include "platform/host/files.h"

#define UNSAFE_MODE "/sys/module/vfio/parameters/enable_unsafe_noiommu_mode"
#define PCI_CLASS_BRIDGE 0x0604

static bool
is_in_unsafe_mode(const struct host *host)
{
	return files_value(host, "", UNSAFE_MODE).text[0] == 'Y';
}

static void
advise_boot_option(const struct host *host, const char *option, struct host_finding *finding)
{
	const char *sudo = process_sudo(host);

	finding_fix(finding,
		    "echo 'GRUB_CMDLINE_LINUX=\"$GRUB_CMDLINE_LINUX %s\"' | %stee "
		    "/etc/default/grub.d/iommu.cfg && %supdate-grub",
		    option, sudo, sudo);
}

bool
iommu_check(const struct host *host, struct host_finding *finding)
{
	const char *sudo = process_sudo(host);

	if (*files_first(host, "/sys/class/iommu/*").text) {
		finding_say(finding, "the IOMMU is on");
		return true;
	}
	if (is_in_unsafe_mode(host)) {
		finding_say(finding, "there is no IOMMU, and VFIO does without: a NIC can write "
				     "anywhere in memory");
		return true;
	}
	/* The firmware describes Intel's in one table and AMD's in another. */
	if (files_allow(host, F_OK, "/sys/firmware/acpi/tables/DMAR")) {
		advise_boot_option(host, "intel_iommu=on", finding);
		return finding_lack(finding, "the IOMMU, which VFIO needs, is off until the kernel "
					     "boots with intel_iommu=on");
	}
	if (files_allow(host, F_OK, "/sys/firmware/acpi/tables/IVRS"))
		return finding_lack(finding, "the IOMMU, which VFIO needs, is off until the kernel "
					     "boots without amd_iommu=off or iommu=off");
	finding_warn(finding,
		     "the fix does without an IOMMU, and lets a NIC write anywhere in memory");
	finding_fix(finding, "%smodprobe vfio && echo 1 | %stee " UNSAFE_MODE, sudo, sudo);
	return finding_lack(finding, "there is no IOMMU, which VFIO needs; if this is no virtual "
				     "machine, turn on VT-d or AMD-Vi in the firmware");
}

bool
iommu_can_bind(const struct host *host, const char *address)
{
	return *files_link(host, HOST_PCI "/%s/iommu_group", address).text ||
	       is_in_unsafe_mode(host);
}

static bool
blocks_its_group(const struct host *host, const char *address, const char *driver)
{
	return *driver && !strstr(driver, "vfio") && strcmp(driver, "pci-stub") != 0 &&
	       files_number(host, HOST_PCI "/%s/class", address) >> 8 != PCI_CLASS_BRIDGE;
}

static bool
check_members(const struct host *host, const char *address, struct host_finding *finding)
{
	glob_t members = files_list(host, HOST_PCI "/%s/iommu_group/devices/*", address);
	bool viable = true;

	for (size_t i = 0; viable && i < members.gl_pathc; i++) {
		const char *member = basename(members.gl_pathv[i]);
		struct files_text driver = files_link(host, HOST_PCI "/%s/driver", member);

		if (!blocks_its_group(host, member, driver.text))
			continue;
		viable = finding_lack(finding,
				      ", but shares its IOMMU group with %s, which is bound to the "
				      "kernel's %s",
				      member, driver.text);
		nic_advise_binding(host, member, "vfio-pci", finding);
	}
	globfree(&members);
	return viable;
}

bool
iommu_check_group(const struct host *host, const char *address, struct host_finding *finding)
{
	struct files_text group = files_link(host, HOST_PCI "/%s/iommu_group", address);
	struct files_text name = files_value(host, "", HOST_PCI "/%s/iommu_group/name", address);
	bool unsafe = strcmp(name.text, "vfio-noiommu") == 0;
	char path[sizeof("/dev/vfio/noiommu-") + sizeof(group.text)];

	snprintf(path, sizeof(path), "/dev/vfio/%s%s", unsafe ? "noiommu-" : "", group.text);
	return check_members(host, address, finding) &&
	       process_check_access(host, "/dev/vfio/vfio", finding) &&
	       process_check_access(host, path, finding) &&
	       (!unsafe ||
		process_check_capabilities(host, ", and without an IOMMU",
					   1 << CAP_SYS_RAWIO | 1 << CAP_SYS_ADMIN, finding));
}
