/* What the checks share with each other. */
#ifndef PLATFORM_HOST_CHECKS_H
#define PLATFORM_HOST_CHECKS_H

#include "platform/host/host.h"
#include "support/count_of.h"

#define HOST_PCI "/sys/bus/pci/devices"
#define HOST_VMBUS "/sys/bus/vmbus/devices"
#define HOST_NODES "/sys/devices/system/node"
#define HOST_RDMA "/sys/class/infiniband"

#define HOST_FORMAT(position) __attribute__((format(printf, position, position + 1)))

void finding_begin(struct host_finding *finding, const char *check, const char *subject);
/* Each of these appends to one of the finding's texts. */
void finding_say(struct host_finding *finding, const char *format, ...) HOST_FORMAT(2);
void finding_warn(struct host_finding *finding, const char *format, ...) HOST_FORMAT(2);
void finding_fix(struct host_finding *finding, const char *format, ...) HOST_FORMAT(2);
/* Says what is missing, and returns false. */
bool finding_lack(struct host_finding *finding, const char *format, ...) HOST_FORMAT(2);

/* "sudo " or "". */
const char *process_sudo(const struct host *host);
long process_user(const struct host *host);
bool process_is_capable(const struct host *host, unsigned capability);
/* `wanted` has a bit for each capability that `who` needs. */
bool process_check_capabilities(const struct host *host, const char *who, uint64_t wanted,
				struct host_finding *finding);
bool process_check_access(const struct host *host, const char *path, struct host_finding *finding);
bool process_check_socket_buffers(const struct host *host, struct host_finding *finding);

bool hugepages_check_node(const struct host *host, long node, uint64_t needed_bytes,
			  struct host_finding *finding);

/* These three add to a finding that has been begun. */
bool iommu_check(const struct host *host, struct host_finding *finding);
bool iommu_check_group(const struct host *host, const char *address, struct host_finding *finding);
bool rdma_check_card(const struct host *host, const char *address, struct host_finding *finding);
bool iommu_can_bind(const struct host *host, const char *address);

/* Whether a user has taken the device from the kernel. */
bool nic_is_handed_over(const struct host *host, const char *address);
/* Advises a change of driver, with a caution if the device is or may be in use. */
void nic_advise_binding(const struct host *host, const char *address, const char *driver,
			struct host_finding *finding);
/* `path` is the interface's in sysfs. Returns whether it has added a caution. */
bool nic_warn_if_interface_in_use(const struct host *host, const char *path,
				  struct host_finding *finding);

bool vmbus_is_nic(const struct host *host, const char *uuid);
bool vmbus_is_handed_over(const struct host *host, const char *uuid);

/* DPDK's driver for a PCI device, like "net_ice", or NULL if that is not known. */
const char *packages_driver_for(const struct host *host, const char *address);
/* These add to a finding that has been begun. */
bool firmware_check(const struct host *host, const char *driver, struct host_finding *finding);
bool packages_check(const struct host *host, const char *driver, struct host_finding *finding);

#endif
