#include "runtime/lcores.h"

#include <errno.h>
#include <numa.h>
#include <pthread.h>
#include <semaphore.h>

#include <rte_launch.h>
#include <rte_lcore.h>

#include "base/error.h"
#include "runtime/eal.h"

struct job {
	void (*function)(unsigned lcore, void *argument);
	void *argument;
	sem_t finished;
};

unsigned
lcores_list(unsigned *lcores, unsigned capacity)
{
	unsigned count = 0;
	unsigned lcore;

	if (!eal_is_running())
		return 0;
	RTE_LCORE_FOREACH(lcore) {
		if (count < capacity)
			lcores[count] = lcore;
		count++;
	}
	return count;
}

/* DPDK's own answer is that of the CPU with the lcore's number, wherever the lcore runs. */
int
lcores_node(unsigned lcore)
{
	int node = -1;

	if (!eal_is_running() || !rte_lcore_is_enabled(lcore) || numa_available() < 0)
		return -1;

	rte_cpuset_t cpus = rte_lcore_cpuset(lcore);

	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &cpus))
			continue;
		if (node >= 0 && node != numa_node_of_cpu(cpu))
			return -1;
		node = numa_node_of_cpu(cpu);
	}
	return node;
}

static int
run_on_worker(void *argument)
{
	struct job *job = argument;

	job->function(rte_lcore_id(), job->argument);
	sem_post(&job->finished);
	return 0;
}

static void
run_as_main(const struct job *job)
{
	rte_cpuset_t main_cpus = rte_lcore_cpuset(rte_get_main_lcore());
	cpu_set_t own_cpus;
	bool moved = sched_getaffinity(0, sizeof(own_cpus), &own_cpus) == 0 &&
		     sched_setaffinity(0, sizeof(main_cpus), &main_cpus) == 0;

	job->function(rte_get_main_lcore(), job->argument);
	if (moved)
		sched_setaffinity(0, sizeof(own_cpus), &own_cpus);
}

int
lcores_run(void (*function)(unsigned lcore, void *argument), void *argument)
{
	struct job job = { .function = function, .argument = argument };
	unsigned lcore;

	if (!eal_is_running())
		return error_set(-ENODEV, "no EAL is running");
	sem_init(&job.finished, 0, 0);
	if (rte_eal_mp_remote_launch(run_on_worker, &job, SKIP_MAIN) < 0) {
		sem_destroy(&job.finished);
		return error_set(-EBUSY, "an lcore is already running something else");
	}
	run_as_main(&job);
	/* DPDK's wait spins, on a CPU that the other lcores may need. */
	RTE_LCORE_FOREACH_WORKER(lcore)
		while (sem_wait(&job.finished) < 0)
			continue;
	rte_eal_mp_wait_lcore();
	sem_destroy(&job.finished);
	return 0;
}
