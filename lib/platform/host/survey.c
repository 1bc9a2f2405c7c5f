/* Every check in turn, for a machine on which no link has been named yet. */
#include <string.h>

#include "platform/host/config.h"
#include "platform/host/files.h"

/* The memory for one link at the usual MTU, with the EAL's own share and room to spare. */
#define LINK_BYTES (64 << 20)
#define PCI_CLASS_ETHERNET 0x0200

const struct host host_here = { .root = "",
				.driver_directory = HOST_DRIVER_DIRECTORY,
				.unpacks_firmware = HOST_UNPACKS_FIRMWARE };

struct survey {
	const struct host *host;
	void (*report)(const struct host_finding *, void *);
	void *context;
	glob_t devices, vmbus_devices;
	struct host_finding finding;
};

/* What is lacking becomes a problem once a user has shown that it is wanted. */
static void
report_finding(struct survey *survey, bool wanted)
{
	if (wanted && survey->finding.verdict == HOST_ADVICE)
		survey->finding.verdict = HOST_PROBLEM;
	survey->report(&survey->finding, survey->context);
}

static void
report_none(struct survey *survey, const char *check, const char *text)
{
	finding_begin(&survey->finding, check, "");
	finding_say(&survey->finding, "%s", text);
	report_finding(survey, false);
}

/* The address of the next Ethernet device, or NULL. `cursor` starts at 0. */
static const char *
next_nic(const struct survey *survey, size_t *cursor)
{
	while (*cursor < survey->devices.gl_pathc) {
		const char *address = basename(survey->devices.gl_pathv[(*cursor)++]);

		if (files_number(survey->host, HOST_PCI "/%s/class", address) >> 8 ==
		    PCI_CLASS_ETHERNET)
			return address;
	}
	return NULL;
}

static bool
any_nic_is_handed_over(const struct survey *survey)
{
	const char *address;

	for (size_t cursor = 0; (address = next_nic(survey, &cursor));)
		if (nic_is_handed_over(survey->host, address))
			return true;
	for (size_t i = 0; i < survey->vmbus_devices.gl_pathc; i++)
		if (vmbus_is_handed_over(survey->host, basename(survey->vmbus_devices.gl_pathv[i])))
			return true;
	return false;
}

static void
survey_nics(struct survey *survey)
{
	const char *address;
	unsigned count = 0;

	for (size_t cursor = 0; (address = next_nic(survey, &cursor)); count++) {
		host_check_nic(survey->host, address, &survey->finding);
		report_finding(survey, nic_is_handed_over(survey->host, address));
	}
	for (size_t i = 0; i < survey->vmbus_devices.gl_pathc; i++) {
		const char *uuid = basename(survey->vmbus_devices.gl_pathv[i]);

		if (!vmbus_is_nic(survey->host, uuid))
			continue;
		host_check_vmbus_nic(survey->host, uuid, &survey->finding);
		report_finding(survey, vmbus_is_handed_over(survey->host, uuid));
		count++;
	}
	if (count == 0)
		report_none(survey, "nic", "there is no Ethernet device on PCI");
}

static void
survey_rdma(struct survey *survey)
{
	const struct host *host = survey->host;
	struct host_finding *finding = &survey->finding;
	glob_t devices = files_list(host, HOST_RDMA "/*");

	for (size_t i = 0; i < devices.gl_pathc; i++) {
		const char *name = basename(devices.gl_pathv[i]);
		struct files_text address = files_link(host, HOST_RDMA "/%s/device", name);
		struct files_text driver = files_link(host, HOST_RDMA "/%s/device/driver", name);

		finding_begin(finding, "rdma", name);
		if (strcmp(driver.text, "mlx5_core") == 0) {
			finding_say(finding, "%s is the ConnectX at %s", name, address.text);
			rdma_check_card(host, address.text, finding);
		} else {
			finding_say(finding, "%s is no mlx5 card, so Weft does not use it", name);
		}
		report_finding(survey, false);
	}
	if (devices.gl_pathc == 0)
		report_none(survey, "rdma", "there is no RDMA device; only an mlx5 link needs one");
	globfree(&devices);
}

static void
survey_node_of(struct survey *survey, const char *address)
{
	const struct host *host = survey->host;
	long node = files_number(host, HOST_PCI "/%s/numa_node", address);

	if (node < 0)
		return;
	finding_begin(&survey->finding, "numa", address);
	finding_say(&survey->finding, "%s is on node %ld, whose CPUs are %s; there, ", address,
		    node, files_value(host, "", HOST_NODES "/node%ld/cpulist", node).text);
	hugepages_check_node(host, node, LINK_BYTES, &survey->finding);
	/* Another node's memory is slower, but works. */
	report_finding(survey, false);
}

static void
survey_numa(struct survey *survey)
{
	glob_t nodes = files_list(survey->host, HOST_NODES "/node[0-9]*");
	size_t count = nodes.gl_pathc;
	const char *address;

	globfree(&nodes);
	if (count <= 1) {
		report_none(survey, "numa", "there is one NUMA node, so any CPU suits any NIC");
		return;
	}
	finding_begin(&survey->finding, "numa", "");
	finding_say(&survey->finding,
		    "there are %zu NUMA nodes; give the EAL's -l the CPUs of the NIC's", count);
	report_finding(survey, false);
	for (size_t cursor = 0; (address = next_nic(survey, &cursor));)
		survey_node_of(survey, address);
}

void
host_survey(const struct host *host, void (*report)(const struct host_finding *, void *),
	    void *context)
{
	struct survey survey = { host, report, context, files_list(host, HOST_PCI "/*"),
				 files_list(host, HOST_VMBUS "/*") };
	bool wanted = any_nic_is_handed_over(&survey);

	host_check_hugepages(host, LINK_BYTES, &survey.finding);
	report_finding(&survey, wanted);
	/* A NIC that lacks it has a finding of its own. */
	finding_begin(&survey.finding, "iommu", "");
	iommu_check(host, &survey.finding);
	report_finding(&survey, false);
	survey_nics(&survey);
	host_check_driver(host, "mempool_ring", &survey.finding);
	report_finding(&survey, wanted);
	survey_rdma(&survey);
	survey_numa(&survey);
	host_check_memlock(host, LINK_BYTES, &survey.finding);
	report_finding(&survey, wanted);
	process_check_socket_buffers(host, &survey.finding);
	report_finding(&survey, false);
	globfree(&survey.devices);
	globfree(&survey.vmbus_devices);
}
