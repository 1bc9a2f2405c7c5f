/* Which CPUs the lcores that Weft makes run on. These functions read nothing of the machine. */
#ifndef PLATFORM_EAL_LCORES_SPREAD_H
#define PLATFORM_EAL_LCORES_SPREAD_H

#include <sched.h>

#define TOPOLOGY_NODES_MAX 64

/* The CPUs that the process may use, in all and by NUMA node. */
struct topology {
	cpu_set_t cpus;
	cpu_set_t node_cpus[TOPOLOGY_NODES_MAX];
};

/*
 * Each of `count` lcores gets a share of the CPUs, not one of them, so that the kernel can keep
 * several processes apart. With more lcores than CPUs, they take turns.
 */
void lcores_share(const cpu_set_t *cpus, unsigned rank, unsigned count, cpu_set_t *share);

/*
 * Gives up to RTE_MAX_LCORE lcores their shares. One goes to the node that it wants, unless that
 * is -1, or the node is full while another has a CPU to spare.
 */
void lcores_spread(const struct topology *topology, const int *wanted_nodes, unsigned count,
		   cpu_set_t *shares);

/* The node that has all of `cpus`, or -1. */
int topology_node_of(const struct topology *topology, const cpu_set_t *cpus);

#endif
