#include "platform/eal/lcores.h"

#include <errno.h>
#include <numa.h>
#include <pthread.h>
#include <semaphore.h>

#include <rte_common.h>
#include <rte_launch.h>
#include <rte_lcore.h>

#include "platform/eal/eal.h"
#include "platform/eal/lcores_spread.h"
#include "support/error.h"

/* The lcores that Weft chose, in rising order. None if the user or the application did. */
static struct {
	bool are_threads;
	unsigned count;
	unsigned ids[RTE_MAX_LCORE];
	int wanted_nodes[RTE_MAX_LCORE];
	cpu_set_t shares[RTE_MAX_LCORE];
	struct topology topology;
} own;

struct job {
	void (*function)(unsigned lcore, void *argument);
	void *argument;
	sem_t finished; /* by an lcore of the EAL */
	pthread_mutex_t gate; /* holds plain threads back until it is known that all exist */
	bool cancelled;
};

struct thread {
	pthread_t id;
	unsigned lcore;
	struct job *job;
};

static void
read_topology(const cpu_set_t *cpus, struct topology *topology)
{
	*topology = (struct topology){ .cpus = *cpus };
	if (numa_available() < 0)
		return;
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		int node = CPU_ISSET(cpu, cpus) ? numa_node_of_cpu(cpu) : -1;

		if (node >= 0 && node < TOPOLOGY_NODES_MAX)
			CPU_SET(cpu, &topology->node_cpus[node]);
	}
}

static void
place_own(const cpu_set_t *cpus)
{
	read_topology(cpus, &own.topology);
	for (unsigned i = 0; i < own.count; i++)
		own.wanted_nodes[i] = -1;
	lcores_spread(&own.topology, own.wanted_nodes, own.count, own.shares);
}

void
lcores_make_threads(const bool *wanted, const cpu_set_t *cpus)
{
	own.are_threads = true;
	for (unsigned lcore = 0; lcore < RTE_MAX_LCORE; lcore++)
		if (wanted[lcore])
			own.ids[own.count++] = lcore;
	place_own(cpus);
}

bool
lcores_are_threads(void)
{
	return own.are_threads;
}

void
lcores_adopt(const cpu_set_t *cpus)
{
	own.count = lcores_list(own.ids, RTE_MAX_LCORE);
	place_own(cpus);
}

void
lcores_forget(void)
{
	own.are_threads = false;
	own.count = 0;
}

void
lcores_block_signals(sigset_t *before)
{
	static const int faults[] = { SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP, SIGPROF };
	sigset_t blocked;

	sigfillset(&blocked);
	for (size_t i = 0; i < RTE_DIM(faults); i++)
		sigdelset(&blocked, faults[i]);
	pthread_sigmask(SIG_BLOCK, &blocked, before);
}

static int
own_index(unsigned lcore)
{
	for (unsigned i = 0; i < own.count; i++)
		if (own.ids[i] == lcore)
			return (int)i;
	return -1;
}

static bool
exists(unsigned lcore)
{
	return own.count ? own_index(lcore) >= 0 : eal_is_running() && rte_lcore_is_enabled(lcore);
}

static cpu_set_t
cpus_of(unsigned lcore)
{
	int index = own_index(lcore);

	return index >= 0 ? own.shares[index] : rte_lcore_cpuset(lcore);
}

unsigned
lcores_list(unsigned *lcores, unsigned capacity)
{
	unsigned count = 0;

	for (unsigned lcore = 0; lcore < RTE_MAX_LCORE; lcore++) {
		if (!exists(lcore))
			continue;
		if (count < capacity)
			lcores[count] = lcore;
		count++;
	}
	return count;
}

int
lcores_node_of_cpus(const cpu_set_t *cpus)
{
	struct topology topology;

	read_topology(cpus, &topology);
	return topology_node_of(&topology, cpus);
}

/* DPDK's own answer is that of the CPU with the lcore's number, wherever the lcore runs. */
int
lcores_node(unsigned lcore)
{
	if (!exists(lcore))
		return -1;

	cpu_set_t cpus = cpus_of(lcore);

	return lcores_node_of_cpus(&cpus);
}

int
lcores_move(unsigned lcore, int node)
{
	int index = own_index(lcore);

	if (!exists(lcore))
		return error_set(-ENOENT, "there is no lcore %u", lcore);
	if (index < 0)
		return error_set(-EPERM, "the EAL's arguments chose the CPUs of lcore %u", lcore);
	if (own.wanted_nodes[index] != node) {
		own.wanted_nodes[index] = node;
		lcores_spread(&own.topology, own.wanted_nodes, own.count, own.shares);
	}
	return 0;
}

static void
run_as(unsigned lcore, const struct job *job)
{
	cpu_set_t cpus = cpus_of(lcore);
	cpu_set_t before;
	bool moved = sched_getaffinity(0, sizeof(before), &before) == 0 &&
		     sched_setaffinity(0, sizeof(cpus), &cpus) == 0;

	job->function(lcore, job->argument);
	if (moved)
		sched_setaffinity(0, sizeof(before), &before);
}

static int
run_on_eal_lcore(void *argument)
{
	struct job *job = argument;

	run_as(rte_lcore_id(), job);
	sem_post(&job->finished);
	return 0;
}

static int
run_on_eal(struct job *job)
{
	unsigned lcore;

	sem_init(&job->finished, 0, 0);
	if (rte_eal_mp_remote_launch(run_on_eal_lcore, job, SKIP_MAIN) < 0) {
		sem_destroy(&job->finished);
		return error_set(-EBUSY, "an lcore is already running something else");
	}
	run_as(rte_get_main_lcore(), job);
	/* DPDK's wait spins, on a CPU that the other lcores may need. */
	RTE_LCORE_FOREACH_WORKER(lcore)
		while (sem_wait(&job->finished) < 0)
			continue;
	rte_eal_mp_wait_lcore();
	sem_destroy(&job->finished);
	return 0;
}

static void *
run_on_thread(void *argument)
{
	const struct thread *thread = argument;

	pthread_mutex_lock(&thread->job->gate);
	pthread_mutex_unlock(&thread->job->gate);
	if (!thread->job->cancelled)
		run_as(thread->lcore, thread->job);
	return NULL;
}

/* On all or on none, as the lcores may wait for one another. The caller is the first. */
static int
run_on_threads(struct job *job)
{
	struct thread threads[RTE_MAX_LCORE];
	unsigned started = 1;
	sigset_t signals;
	int error = 0;

	pthread_mutex_lock(&job->gate);
	lcores_block_signals(&signals);
	while (started < own.count && !error) {
		struct thread *thread = &threads[started];

		*thread = (struct thread){ .lcore = own.ids[started], .job = job };
		error = pthread_create(&thread->id, NULL, run_on_thread, thread);
		started += !error;
	}
	pthread_sigmask(SIG_SETMASK, &signals, NULL);
	job->cancelled = error != 0;
	pthread_mutex_unlock(&job->gate);
	if (!error)
		run_as(own.ids[0], job);
	while (--started)
		pthread_join(threads[started].id, NULL);
	return error ? error_set(-error, "cannot start a thread: %s", strerror(error)) : 0;
}

int
lcores_run(void (*function)(unsigned lcore, void *argument), void *argument)
{
	struct job job = { function, argument, .gate = PTHREAD_MUTEX_INITIALIZER };

	if (own.are_threads)
		return run_on_threads(&job);
	return eal_is_running() ? run_on_eal(&job) : error_set(-ENODEV, "no EAL is running");
}
