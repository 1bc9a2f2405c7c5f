/* What DPDK's mlx5 driver needs of the kernel and of rdma-core. */
#include <linux/capability.h>
#include <string.h>
#include <unistd.h>

#include "platform/host/files.h"

bool
rdma_check_card(const struct host *host, const char *address, struct host_finding *finding)
{
	struct files_text device = files_first(host, HOST_PCI "/%s/infiniband/*", address);
	struct files_text verbs =
		files_first(host, HOST_PCI "/%s/infiniband_verbs/uverbs*", address);
	char path[sizeof("/dev/infiniband/") + sizeof(verbs.text)];

	if (!*device.text || !*verbs.text) {
		finding_fix(finding, "%smodprobe -a mlx5_ib ib_uverbs", process_sudo(host));
		return finding_lack(finding,
				    ", but has no RDMA device, through which DPDK drives it");
	}

	struct files_text layer =
		files_value(host, "", HOST_RDMA "/%s/ports/1/link_layer", device.text);

	if (strcmp(layer.text, "InfiniBand") == 0) {
		finding_warn(finding, "its InfiniBand port is gone after the next boot");
		finding_fix(finding, "%smstconfig -d %s set LINK_TYPE_P%d=ETH", process_sudo(host),
			    address, address[strlen(address) - 1] - '0' + 1);
		return finding_lack(finding, ", but its port is InfiniBand and not Ethernet");
	}
	/* Only a distribution's rdma-core is sure to list its providers here. */
	if (!files_allow(host, F_OK, "/etc/libibverbs.d/mlx5.driver") &&
	    files_allow(host, F_OK, "/etc/debian_version")) {
		finding_fix(finding, "%sapt-get install ibverbs-providers", process_sudo(host));
		return finding_lack(finding, ", but libibverbs has no mlx5 provider");
	}
	snprintf(path, sizeof(path), "/dev/infiniband/%s", verbs.text);
	return process_check_access(host, path, finding) &&
	       process_check_capabilities(host, ", and under DPDK",
					  1 << CAP_NET_RAW | 1 << CAP_NET_ADMIN, finding);
}
