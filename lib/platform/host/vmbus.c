/* The synthetic NICs of Hyper-V and Azure. */
#include <linux/capability.h>
#include <string.h>

#include "platform/host/files.h"

#define NIC_CLASS "f8615163-df3e-46c5-913f-f2d2f965ed0e"
#define DRIVER "uio_hv_generic"

bool
vmbus_is_nic(const struct host *host, const char *uuid)
{
	return strstr(files_value(host, "", HOST_VMBUS "/%s/class_id", uuid).text, NIC_CLASS);
}

bool
vmbus_is_handed_over(const struct host *host, const char *uuid)
{
	return strcmp(files_link(host, HOST_VMBUS "/%s/driver", uuid).text, DRIVER) == 0;
}

bool
host_check_vmbus_nic(const struct host *host, const char *uuid, struct host_finding *finding)
{
	finding_begin(finding, "nic", uuid);
	if (!vmbus_is_nic(host, uuid))
		return finding_lack(finding,
				    "there is no VMBus NIC %s; `weft-ctl doctor` lists the NICs",
				    uuid);

	struct files_text interface = files_first(host, HOST_VMBUS "/%s/net/*", uuid);
	char path[sizeof(HOST_VMBUS "//net/") + sizeof(finding->subject) + sizeof(interface)];

	finding_say(finding, "%s", uuid);
	if (vmbus_is_handed_over(host, uuid)) {
		finding_say(finding, " is bound to " DRIVER);
		/* Physical addresses are shown to no other process. */
		return process_check_capabilities(host, ", and so", 1 << CAP_SYS_ADMIN, finding) &&
		       packages_check(host, "net_netvsc", finding);
	}
	if (*interface.text) {
		finding_say(finding, " (%s)", interface.text);
		snprintf(path, sizeof(path), HOST_VMBUS "/%s/net/%s", uuid, interface.text);
		nic_warn_if_interface_in_use(host, path, finding);
	}
	finding_fix(finding, "%sdriverctl -b vmbus set-override %s " DRIVER, process_sudo(host),
		    uuid);
	return finding_lack(finding, " is the kernel's, and DPDK needs it bound to " DRIVER);
}
