#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "platform/host/files.h"

/* The EAL has no use for Arm's smaller ones. */
#define PAGE_KIB_MIN 2048
/* Enough for a few links or processes, so that the advice is needed only once. */
#define ADDED_MIB_MIN 256

struct pages {
	unsigned long long free_mib, total_mib; /* of all sizes */
	long smallest_kib; /* or 0 if the kernel has none */
	long smallest_count;
};

static struct pages
count_pages(const struct host *host, const char *directory)
{
	glob_t sizes = files_list(host, "%s/hugepages-*kB", directory);
	struct pages pages = { 0 };

	for (size_t i = 0; i < sizes.gl_pathc; i++) {
		const char *name = basename(sizes.gl_pathv[i]);
		long kib = strtol(name + strlen("hugepages-"), NULL, 10);
		long total = files_number(host, "%s/%s/nr_hugepages", directory, name);
		long unused = files_number(host, "%s/%s/free_hugepages", directory, name);
		long promised = files_number(host, "%s/%s/resv_hugepages", directory, name);

		if (kib < PAGE_KIB_MIN || total < 0)
			continue;
		pages.total_mib += total * (kib >> 10);
		pages.free_mib += MAX(unused - MAX(promised, 0), 0) * (kib >> 10);
		if (!pages.smallest_kib || kib < pages.smallest_kib) {
			pages.smallest_kib = kib;
			pages.smallest_count = total;
		}
	}
	globfree(&sizes);
	return pages;
}

static bool
check_pool(const struct host *host, const char *directory, uint64_t needed_bytes,
	   struct host_finding *finding)
{
	struct pages pages = count_pages(host, directory);
	unsigned long long needed_mib = howmany(needed_bytes, 1 << 20);

	if (!pages.smallest_kib)
		return finding_lack(finding, "no hugepages exist: the kernel offers none");
	if (pages.total_mib == 0)
		finding_say(finding, "no hugepages are reserved");
	else
		finding_say(finding, "%llu of %llu MiB of hugepages are free", pages.free_mib,
			    pages.total_mib);
	if (pages.free_mib >= needed_mib)
		return true;

	unsigned long long added_mib = MAX(needed_mib - pages.free_mib, ADDED_MIB_MIN);

	finding_fix(finding, "echo %llu | %stee %s/hugepages-%ldkB/nr_hugepages",
		    pages.smallest_count + howmany(added_mib << 10, pages.smallest_kib),
		    process_sudo(host), directory, pages.smallest_kib);
	return finding_lack(finding, ", and DPDK needs %llu MiB", needed_mib);
}

bool
host_check_hugepages(const struct host *host, uint64_t needed_bytes, struct host_finding *finding)
{
	finding_begin(finding, "hugepages", "");
	return check_pool(host, "/sys/kernel/mm/hugepages", needed_bytes, finding);
}

bool
host_check_node_hugepages(const struct host *host, long node, uint64_t needed_bytes,
			  struct host_finding *finding)
{
	finding_begin(finding, "numa", "");
	return hugepages_check_node(host, node, needed_bytes, finding);
}

bool
hugepages_check_node(const struct host *host, long node, uint64_t needed_bytes,
		     struct host_finding *finding)
{
	char directory[sizeof(HOST_NODES "/node/hugepages") + 20];

	snprintf(directory, sizeof(directory), HOST_NODES "/node%ld/hugepages", node);
	return check_pool(host, directory, needed_bytes, finding);
}
