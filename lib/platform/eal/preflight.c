#include "platform/eal/preflight.h"

#include <errno.h>
#include <numa.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "platform/eal/demands.h"
#include "platform/eal/lcores.h"
#include "platform/host/host.h"
#include "support/error.h"
#include "support/util.h"

/* Besides the lcores: for interrupts, secondary processes and telemetry. */
#define THREADS 4
#define THREADS_MAX (THREADS + RTE_MAX_LCORE)
#define DESCRIPTORS 24
#define LCORE_DESCRIPTORS 4
#define DESCRIPTORS_MAX (DESCRIPTORS + LCORE_DESCRIPTORS * RTE_MAX_LCORE)

/* Of address space: for DPDK's drivers, for a thread's stack and heap, and for 2 MiB pages. */
#define DRIVERS_BYTES (256 * MIB)
#define THREAD_BYTES (72 * MIB)
#define HUGEPAGES_BYTES (64 * GIB)

static unsigned long long
limit_of(int resource)
{
	struct rlimit limit = { RLIM_INFINITY };

	getrlimit(resource, &limit);
	return limit.rlim_cur;
}

/* The three checks below take what the EAL will take, and give it back. */

static int
check_descriptors(unsigned count)
{
	int descriptors[DESCRIPTORS_MAX];
	unsigned taken = 0;

	while (taken < count && (descriptors[taken] = eventfd(0, EFD_CLOEXEC)) >= 0)
		taken++;
	for (unsigned i = 0; i < taken; i++)
		close(descriptors[i]);
	if (taken == count)
		return 0;
	return error_set(
		-EMFILE,
		"the EAL needs %u descriptors, and the limit of %llu open files leaves %u; "
		"raise it with `ulimit -n`",
		count, limit_of(RLIMIT_NOFILE), taken);
}

static int
check_memory(int resource, uint64_t bytes)
{
	bool is_data = resource == RLIMIT_DATA;

	if (limit_of(resource) == RLIM_INFINITY)
		return 0;

	void *memory = mmap(NULL, bytes, is_data ? PROT_WRITE : PROT_NONE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory != MAP_FAILED)
		return munmap(memory, bytes);
	return error_set(-ENOMEM,
			 "the EAL needs %llu MiB more %s than this process has, and the limit is "
			 "%llu MiB; raise it with `ulimit -%c`",
			 (unsigned long long)(bytes / MIB), is_data ? "data" : "address space",
			 (unsigned long long)(limit_of(resource) / MIB), is_data ? 'd' : 'v');
}

static void *
pass_gate(void *gate)
{
	pthread_mutex_lock(gate);
	pthread_mutex_unlock(gate);
	return NULL;
}

static int
check_threads(unsigned count)
{
	pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
	pthread_t threads[THREADS_MAX];
	unsigned started = 0;
	sigset_t signals;

	pthread_mutex_lock(&gate);
	lcores_block_signals(&signals);
	while (started < count && pthread_create(&threads[started], NULL, pass_gate, &gate) == 0)
		started++;
	pthread_sigmask(SIG_SETMASK, &signals, NULL);
	pthread_mutex_unlock(&gate);
	for (unsigned i = 0; i < started; i++)
		pthread_join(threads[i], NULL);
	if (started == count)
		return 0;
	return error_set(-EAGAIN,
			 "the EAL needs %u threads, and only %u would start; raise the limit on "
			 "processes with `ulimit -u`, or the service's or container's",
			 count, started);
}

cpu_set_t
eal_cpus_with_hugepages(const cpu_set_t *cpus)
{
	struct host_finding finding;
	cpu_set_t chosen = *cpus;

	if (numa_available() < 0 || numa_max_node() == 0)
		return chosen;
	for (int node = 0; node <= numa_max_node(); node++) {
		if (host_check_node_hugepages(&host_here, node, 1, &finding))
			continue;
		for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
			if (CPU_ISSET(cpu, cpus) && numa_node_of_cpu(cpu) == node)
				CPU_CLR(cpu, &chosen);
	}
	return chosen;
}

/* DPDK puts its list of ports on the main lcore's node, unless that lcore spans several. */
static int
check_main_node(const struct eal_demands *demands)
{
	struct host_finding finding;
	char line[sizeof(finding)];
	int node = lcores_node_of_cpus(&demands->main_cpus);

	/* With no hugepages anywhere, the EAL fails by itself. */
	if (node < 0 || numa_max_node() == 0 || !host_check_hugepages(&host_here, 1, &finding) ||
	    host_check_node_hugepages(&host_here, node, 1, &finding))
		return 0;
	host_finding_format(&finding, line, sizeof(line));
	return error_set(-ENOMEM,
			 "the main lcore must run on a NUMA node that has hugepages: give it other "
			 "CPUs. On its node, %d, %s",
			 node, line);
}

int
eal_preflight(const struct eal_arguments *arguments)
{
	const struct eal_demands demands = eal_demands_of(&arguments->command);
	unsigned threads = THREADS + demands.lcore_count;
	uint64_t own_bytes = DRIVERS_BYTES + threads * THREAD_BYTES;
	int status = check_descriptors(DESCRIPTORS + LCORE_DESCRIPTORS * demands.lcore_count);

	if (status == 0)
		status = check_memory(RLIMIT_AS,
				      own_bytes + (arguments->hugepages ? HUGEPAGES_BYTES
									: demands.memory_bytes));
	if (status == 0)
		status = check_memory(RLIMIT_DATA, own_bytes);
	if (status == 0)
		status = check_threads(threads);
	return status == 0 && arguments->hugepages ? check_main_node(&demands) : status;
}
