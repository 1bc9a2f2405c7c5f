/* The checks of lib/platform/host, on made-up trees. */
#include <ftw.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "platform/host/host.h"

#define PCI "/sys/bus/pci/devices/"
#define ADDRESS "0000:3b:00.0"
#define NIC PCI ADDRESS
#define SIBLING PCI "0000:3b:00.1"
#define PAGES "/sys/kernel/mm/hugepages/hugepages-2048kB"
#define NODE "/sys/devices/system/node/node"
#define PLUGINS "/lib/pmds-23.0"
#define DDP "/lib/firmware/intel/ice/ddp/"
#define UUID "000d3a6e-4548-000d-3a6e-4548000d3a6e"
#define SYNTHETIC "/sys/bus/vmbus/devices/" UUID
#define BIND "sudo modprobe vfio-pci && sudo dpdk-devbind.py "
#define MIB (UINT64_C(1) << 20)
#define NOBODY 65534

static char root[sizeof("/tmp/weft-host-XXXXXX")];
static const struct host host = { root, PLUGINS };
static struct host_finding found;

/* The path under the root, with its directories made and nothing in its place. */
static const char *
place(const char *name)
{
	static char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s%s", root, name);
	for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0755);
		*slash = '/';
	}
	remove(path);
	return path;
}

static void
put(const char *name, const char *text)
{
	FILE *file = fopen(place(name), "w");

	assert_non_null(file);
	fprintf(file, "%s\n", text);
	fclose(file);
}

static void
point(const char *name, const char *target)
{
	assert_int_equal(symlink(target, place(name)), 0);
}

static void
put_capabilities(const char *mask)
{
	char text[128];

	snprintf(text, sizeof(text), "Uid:\t7\t1000\t7\t7\nGid:\t8\t100\t8\t8\nCapEff:\t%s", mask);
	put("/proc/self/status", text);
}

/* A machine on which an ordinary user can drive an E810 through VFIO. */
static int
make_machine(void **state)
{
	(void)state;
	memcpy(root, "/tmp/weft-host-XXXXXX", sizeof(root));
	assert_non_null(mkdtemp(root));
	put_capabilities("0");
	put("/proc/self/limits",
	    "Max locked memory         unlimited            unlimited   bytes");
	put("/proc/sys/net/core/rmem_max", "8388608");
	put("/proc/sys/net/core/wmem_max", "16777216");
	put("/proc/sys/kernel/osrelease", "6.1");
	put("/lib/modules/6.1/modules.alias", "alias pci:v00008086d00001572sv*sd*bc*sc*i* i40e\n"
					      "alias pci:v00008086d00001592sv*sd*bc*sc*i* ice");
	put("/usr/bin/dpdk-devbind.py", "");
	put(PLUGINS "/librte_mempool_ring.so.23", "");
	put(PLUGINS "/librte_net_ice.so.23", "");
	put(DDP "ice.pkg", "");
	put(PAGES "/nr_hugepages", "100");
	put(PAGES "/free_hugepages", "100");
	put(NODE "0/cpulist", "0-7");
	put("/sys/class/iommu/dmar0", "");
	put(NIC "/class", "0x020000");
	put(NIC "/vendor", "0x8086");
	put(NIC "/modalias", "pci:v00008086d00001592sv00008086sd00000002bc02sc00i00");
	point(NIC "/driver", "../../drivers/vfio-pci");
	point(NIC "/iommu_group", "../../../../kernel/iommu_groups/7");
	put("/sys/kernel/iommu_groups/7/devices/" ADDRESS, "");
	put("/dev/vfio/vfio", "");
	put("/dev/vfio/7", "");
	return 0;
}

static int
remove_one(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
	(void)status, (void)kind, (void)walk;
	return remove(path);
}

static int
remove_machine(void **state)
{
	(void)state;
	return nftw(root, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

static void
assert_has(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("\"%s\" is not in \"%s\"", part, text);
}

static void
assert_found(const char *part, const char *fix)
{
	assert_has(found.text, part);
	assert_string_equal(found.fix, fix);
}

static void
assert_nic_lacks(const char *part, const char *fix)
{
	assert_false(host_check_nic(&host, ADDRESS, &found));
	assert_found(part, fix);
}

struct tally {
	const char *check;
	unsigned count[HOST_PROBLEM + 1];
};

static void
count(const struct host_finding *finding, void *context)
{
	struct tally *tally = context;

	tally->count[finding->verdict]++;
	if (strcmp(finding->check, tally->check) == 0)
		found = *finding;
}

/* Keeps the last finding of this check. */
static struct tally
survey(const char *check)
{
	struct tally tally = { check };

	host_survey(&host, count, &tally);
	return tally;
}

static void
give_to_kernel(const char *flags)
{
	point(NIC "/driver", "../../drivers/ice");
	put(NIC "/net/eth1/flags", flags);
}

static void
a_ready_machine_gets_no_advice(void **state)
{
	struct tally tally = survey("nic");

	(void)state;
	assert_int_equal(tally.count[HOST_OK], 8);
	assert_int_equal(tally.count[HOST_ADVICE] + tally.count[HOST_PROBLEM], 0);
	assert_string_equal(found.text, ADDRESS " is bound to vfio-pci");
}

static void
hugepages_are_added_to_those_in_use_and_matter_once_a_nic_is_bound(void **state)
{
	(void)state;
	put(PAGES "/free_hugepages", "40");
	put(PAGES "/resv_hugepages", "30");
	assert_int_equal(survey("hugepages").count[HOST_PROBLEM], 1);
	assert_found("20 of 200 MiB", "echo 228 | sudo tee " PAGES "/nr_hugepages");
	assert_false(host_check_hugepages(&host, 1021 * MIB, &found));
	assert_found("needs 1021 MiB", "echo 601 | sudo tee " PAGES "/nr_hugepages");
	give_to_kernel("0x1002");
	assert_int_equal(survey("hugepages").count[HOST_PROBLEM], 0);
	assert_int_equal(found.verdict, HOST_ADVICE);
	put("/sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages", "1");
	put("/sys/kernel/mm/hugepages/hugepages-1048576kB/free_hugepages", "1");
	assert_true(host_check_hugepages(&host, 1021 * MIB, &found));
}

static void
an_idle_or_driverless_nic_is_bound_without_a_caution(void **state)
{
	(void)state;
	place(NIC "/driver");
	assert_nic_lacks("is bound to no driver", BIND "--bind vfio-pci " ADDRESS);
	assert_string_equal(found.caution, "");
	give_to_kernel("0x1002");
	place("/usr/bin/dpdk-devbind.py");
	assert_nic_lacks("(eth1) is bound to the kernel's ice",
			 "sudo apt-get install dpdk && " BIND "--bind vfio-pci " ADDRESS);
	assert_string_equal(found.caution, "");
}

static void
assert_cautioned(const char *part)
{
	char line[1024];

	assert_nic_lacks("vfio-pci", BIND "--force --bind vfio-pci " ADDRESS);
	assert_has(found.caution, part);
	assert_true(host_finding_format(&found, line, sizeof(line)));
	assert_has(line, part);
	assert_false(host_finding_format(&found, line, strlen(line)));
}

static void
every_kind_of_use_is_named_beside_the_advice_to_unbind(void **state)
{
	(void)state;
	point(NIC "/driver", "../../drivers/ice");
	assert_cautioned("another network namespace");
	give_to_kernel("0x1002");
	put(NIC "/sriov_numvfs", "2");
	assert_cautioned("virtual functions");
	put(NIC "/net/z;\xff\033/flags", "0x1003");
	assert_cautioned("z;?? is in use: it is up");
	point(NIC "/net/eth1/master", "../bond0");
	put("/proc/net/route", "eth10\t00000000\t010012C6\t0003\t0\t0\t0\t00000000\t0\t0\t0\n"
			       "eth1\t000012C6\t00000000\t0001\t0\t0\t0\t00FFFFFF\t0\t0\t0");
	assert_cautioned("eth1 is in use: it is part of a bond");
	put("/proc/net/ipv6_route", "0000 00 0000 00 fe80 00000400 00000001 0 00000003     eth1");
	assert_cautioned("default route");
	place("/proc/net/ipv6_route");
	put("/proc/net/route", "eth1\t00000000\t010012C6\t0003\t0\t0\t0\t00000000\t0\t0\t0");
	assert_cautioned("default route");
}

static void
without_an_iommu_binding_is_not_advised(void **state)
{
	(void)state;
	point(NIC "/driver", "../../drivers/virtio-pci");
	put(NIC "/virtio2/net/eth0/flags", "0x1003");
	place(NIC "/iommu_group");
	place("/sys/class/iommu/dmar0");
	assert_nic_lacks("there is no IOMMU",
			 "sudo modprobe vfio && echo 1 | sudo tee "
			 "/sys/module/vfio/parameters/enable_unsafe_noiommu_mode");
	assert_has(found.caution, "eth0 is in use");
	assert_has(found.caution, "anywhere in memory");
	put("/sys/firmware/acpi/tables/DMAR", "");
	survey("iommu");
	assert_has(found.fix, "intel_iommu=on");
	put("/sys/module/vfio/parameters/enable_unsafe_noiommu_mode", "Y");
	assert_cautioned("eth0 is in use");
}

static void
a_kernel_driver_in_the_group_is_named_unless_it_is_a_bridges(void **state)
{
	(void)state;
	put("/sys/kernel/iommu_groups/7/devices/0000:3b:00.1", "");
	put(SIBLING "/class", "0x060400");
	point(SIBLING "/driver", "../../drivers/pcieport");
	assert_true(host_check_nic(&host, ADDRESS, &found));
	put(SIBLING "/class", "0x010802");
	point(SIBLING "/driver", "../../drivers/nvme");
	assert_nic_lacks("group with 0000:3b:00.1", BIND "--force --bind vfio-pci 0000:3b:00.1");
	assert_has(found.caution, "may be in use");
	assert_false(host_check_nic(&host, "0000:3b:00.1", &found));
	assert_found("is not a NIC", "");
	assert_false(host_check_nic(&host, "0000:3b:00.2", &found));
	assert_found("there is no PCI device 0000:3b:00.2", "");
}

static void
a_group_file_that_is_closed_or_missing_is_named(void **state)
{
	char path[PATH_MAX];
	bool is_root = geteuid() == 0;

	(void)state;
	snprintf(path, sizeof(path), "%s/dev/vfio/vfio", root);
	assert_int_equal(chmod(root, 0755) | chmod(path, 0666), 0);
	snprintf(path, sizeof(path), "%s/dev/vfio/7", root);
	assert_int_equal(chmod(path, 0), 0);
	assert_true(!is_root || seteuid(NOBODY) == 0);
	host_check_nic(&host, ADDRESS, &found);
	assert_true(!is_root || seteuid(0) == 0);
	assert_found("no access to /dev/vfio/7", "sudo chown 1000 /dev/vfio/7");
	put("/sys/kernel/iommu_groups/7/name", "vfio-noiommu");
	assert_nic_lacks("/dev/vfio/noiommu-7 is missing", "");
}

static void
a_missing_driver_is_named_as_debian_packs_it(void **state)
{
	(void)state;
	place(PLUGINS "/librte_net_ice.so.23");
	assert_nic_lacks("net_ice driver is not installed",
			 "sudo apt-get install librte-net-ice23");
	assert_false(host_check_driver(&host, "net_e1000", &found));
	assert_string_equal(found.fix, "sudo apt-get install librte-net-e1000-23");
	assert_false(host_check_virtual_device(&host, "net_af_xdp0", "lo", &found));
	assert_string_equal(found.fix, "sudo apt-get install librte-net-af-xdp23");
	assert_true(host_check_driver(&(struct host){ root, "/linked/in" }, "net_ice", &found));
}

static void
a_connectx_is_led_step_by_step_and_never_to_vfio(void **state)
{
	(void)state;
	put(NIC "/vendor", "0x15b3");
	put(NIC "/modalias", "pci:v000015B3d00001017");
	assert_nic_lacks("needs a ConnectX bound to mlx5_core",
			 "sudo modprobe mlx5_core && sudo dpdk-devbind.py --force --bind "
			 "mlx5_core " ADDRESS);
	point(NIC "/driver", "../../drivers/mlx5_core");
	assert_nic_lacks("no RDMA device", "sudo modprobe -a mlx5_ib ib_uverbs");
	put(NIC "/infiniband/mlx5_0", "");
	put(NIC "/infiniband_verbs/uverbs3", "");
	point("/sys/class/infiniband/mlx5_0/device", "../../../bus/pci/devices/" ADDRESS);
	put("/sys/class/infiniband/mlx5_0/ports/1/link_layer", "InfiniBand");
	assert_nic_lacks("InfiniBand", "sudo mstconfig -d " ADDRESS " set LINK_TYPE_P1=ETH");
	put("/sys/class/infiniband/mlx5_0/ports/1/link_layer", "Ethernet");
	put("/etc/debian_version", "12");
	assert_nic_lacks("no mlx5 provider", "sudo apt-get install ibverbs-providers");
	put("/etc/libibverbs.d/mlx5.driver", "");
	put("/dev/infiniband/uverbs3", "");
	put_capabilities("0000000000001000");
	survey("rdma");
	assert_found("needs CAP_NET_RAW, which",
		     "sudo setpriv --reuid 1000 --regid 100 --init-groups --inh-caps "
		     "+net_admin,+net_raw --ambient-caps +net_admin,+net_raw \"$SHELL\"");
	put_capabilities("0000000000003000");
	assert_nic_lacks("net_mlx5 driver", "sudo apt-get install librte-net-mlx5-23");
	put(PLUGINS "/librte_net_mlx5.so", "");
	assert_int_equal(survey("rdma").count[HOST_ADVICE], 0);
}

static void
a_nics_node_should_have_hugepages_of_its_own(void **state)
{
	(void)state;
	put(NIC "/numa_node", "1");
	put(NODE "1/cpulist", "8-15");
	put(NODE "1/hugepages/hugepages-2048kB/nr_hugepages", "0");
	assert_int_equal(survey("numa").count[HOST_PROBLEM], 0);
	assert_found("node 1, whose CPUs are 8-15",
		     "echo 128 | sudo tee " NODE "1/hugepages/hugepages-2048kB/nr_hugepages");
}

static void
only_limits_that_are_too_low_are_raised(void **state)
{
	(void)state;
	put("/proc/sys/net/core/rmem_max", "212992");
	survey("socket_buffers");
	assert_found("rmem_max is 208 KiB", "sudo sysctl -w net.core.rmem_max=8388608");
	put("/proc/self/limits", "Max locked memory         8388608            unlimited   bytes");
	assert_true(host_check_memlock(&host, 8 * MIB, &found));
	assert_int_equal(survey("memlock").count[HOST_PROBLEM], 1);
	assert_found("limited to 8192 KiB", "sudo prlimit --pid $$ --memlock=unlimited");
	put_capabilities("0000000000004000");
	assert_true(host_check_memlock(&host, 64 * MIB, &found));
}

static void
a_machine_that_shows_nothing_has_no_problem(void **state)
{
	struct tally tally = { "hugepages" };

	(void)state;
	host_survey(&(struct host){ "/nonexistent", PLUGINS }, count, &tally);
	assert_int_equal(tally.count[HOST_PROBLEM], 0);
	assert_found("the kernel offers none", "");
}

static void
ice_needs_a_ddp_package_that_dpdk_can_read(void **state)
{
	(void)state;
	place(DDP "ice.pkg");
	put(DDP "ice-1.3.30.0.pkg", "");
	assert_nic_lacks("ice.pkg is missing", "");
	put(DDP "ice.pkg.zst", "");
	assert_nic_lacks("is compressed",
			 "cd /lib/firmware/intel/ice/ddp && zstd -dc <ice.pkg.zst | "
			 "sudo tee ice.pkg >/dev/null");
	assert_true(host_check_nic(&(struct host){ root, PLUGINS, true }, ADDRESS, &found));
	put("/lib/firmware/updates/intel/ice/ddp/ice-0123456789abcdef.pkg", "");
	assert_true(host_check_nic(&host, ADDRESS, &found));
}

static void
a_vmbus_nic_is_led_to_uio(void **state)
{
	(void)state;
	assert_false(host_check_vmbus_nic(&host, UUID, &found));
	assert_found("there is no VMBus NIC", "");
	put(SYNTHETIC "/class_id", "{f8615163-df3e-46c5-913f-f2d2f965ed0e}");
	put(SYNTHETIC "/net/eth1/flags", "0x1003");
	assert_int_equal(survey("nic").count[HOST_ADVICE], 1);
	assert_found("(eth1)", "sudo driverctl -b vmbus set-override " UUID " uio_hv_generic");
	assert_has(found.caution, "eth1 is in use");
	point(SYNTHETIC "/driver", "../../drivers/uio_hv_generic");
	assert_int_equal(survey("nic").count[HOST_PROBLEM], 1);
	assert_has(found.text, "CAP_SYS_ADMIN");
	put_capabilities("200000");
	assert_false(host_check_vmbus_nic(&host, UUID, &found));
	assert_found("is not installed", "sudo apt-get install librte-net-netvsc23");
	put(PLUGINS "/librte_net_netvsc.so.23", "");
	assert_true(host_check_vmbus_nic(&host, UUID, &found));
}

#define machine_test(test) cmocka_unit_test_setup_teardown(test, make_machine, remove_machine)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		machine_test(a_ready_machine_gets_no_advice),
		machine_test(hugepages_are_added_to_those_in_use_and_matter_once_a_nic_is_bound),
		machine_test(an_idle_or_driverless_nic_is_bound_without_a_caution),
		machine_test(every_kind_of_use_is_named_beside_the_advice_to_unbind),
		machine_test(without_an_iommu_binding_is_not_advised),
		machine_test(a_kernel_driver_in_the_group_is_named_unless_it_is_a_bridges),
		machine_test(a_group_file_that_is_closed_or_missing_is_named),
		machine_test(a_missing_driver_is_named_as_debian_packs_it),
		machine_test(a_connectx_is_led_step_by_step_and_never_to_vfio),
		machine_test(a_nics_node_should_have_hugepages_of_its_own),
		machine_test(only_limits_that_are_too_low_are_raised),
		machine_test(ice_needs_a_ddp_package_that_dpdk_can_read),
		machine_test(a_vmbus_nic_is_led_to_uio),
		cmocka_unit_test(a_machine_that_shows_nothing_has_no_problem),
	};

	umask(022);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
