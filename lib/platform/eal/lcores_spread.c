#include "platform/eal/lcores_spread.h"

#include <stdbool.h>

#include <rte_config.h>

void
lcores_share(const cpu_set_t *cpus, unsigned rank, unsigned count, cpu_set_t *share)
{
	unsigned cpu_count = (unsigned)CPU_COUNT(cpus);

	CPU_ZERO(share);
	if (cpu_count == 0)
		return;

	bool crowded = count > cpu_count;
	unsigned first = crowded ? rank % cpu_count : rank * cpu_count / count;
	unsigned end = crowded ? first + 1 : (rank + 1) * cpu_count / count;

	for (unsigned cpu = 0, place = 0; place < end; cpu++)
		if (CPU_ISSET(cpu, cpus) && place++ >= first)
			CPU_SET(cpu, share);
}

static int
cpus_on(const struct topology *topology, int node)
{
	return node >= 0 && node < TOPOLOGY_NODES_MAX ? CPU_COUNT(&topology->node_cpus[node]) : 0;
}

static int
roomiest_node(const struct topology *topology, const int *spare)
{
	int best = -1;

	for (int node = 0; node < TOPOLOGY_NODES_MAX; node++)
		if (cpus_on(topology, node) && (best < 0 || spare[node] > spare[best]))
			best = node;
	return best;
}

/* Returns false if no lcore wants a node that it can have. */
static bool
choose_nodes(const struct topology *topology, const int *wanted, unsigned count, int *nodes)
{
	int spare[TOPOLOGY_NODES_MAX];
	bool any = false;

	for (int node = 0; node < TOPOLOGY_NODES_MAX; node++)
		spare[node] = cpus_on(topology, node);
	for (unsigned i = 0; i < count; i++) {
		bool fits = cpus_on(topology, wanted[i]) && spare[wanted[i]] > 0;

		nodes[i] = fits ? wanted[i] : -1;
		if (fits)
			spare[nodes[i]]--;
		any |= fits;
	}
	for (unsigned i = 0; any && i < count; i++) {
		if (nodes[i] >= 0)
			continue;
		nodes[i] = roomiest_node(topology, spare);
		if (spare[nodes[i]] <= 0 && cpus_on(topology, wanted[i]))
			nodes[i] = wanted[i];
		spare[nodes[i]]--;
	}
	return any;
}

void
lcores_spread(const struct topology *topology, const int *wanted_nodes, unsigned count,
	      cpu_set_t *shares)
{
	int nodes[RTE_MAX_LCORE];
	bool by_node = choose_nodes(topology, wanted_nodes, count, nodes);

	for (unsigned i = 0; i < count; i++) {
		unsigned rank = 0;
		unsigned neighbours = 1;

		for (unsigned j = 0; j < count; j++) {
			rank += j < i && nodes[j] == nodes[i];
			neighbours += j != i && nodes[j] == nodes[i];
		}
		lcores_share(by_node ? &topology->node_cpus[nodes[i]] : &topology->cpus, rank,
			     neighbours, &shares[i]);
	}
}

int
topology_node_of(const struct topology *topology, const cpu_set_t *cpus)
{
	for (int node = 0; node < TOPOLOGY_NODES_MAX; node++) {
		cpu_set_t common;

		CPU_AND(&common, cpus, &topology->node_cpus[node]);
		if (CPU_COUNT(cpus) && CPU_EQUAL(&common, cpus))
			return node;
	}
	return -1;
}
