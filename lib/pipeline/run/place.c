/* Puts a run's pipelines, lcores and memory on the NUMA nodes of its NICs. */
#include <numa.h>
#include <numaif.h>
#include <weft_eal.h>

#include "pipeline/run/run.h"

int
run_place(struct run *run, struct error_text *problem)
{
	unsigned lcores[PLAN_LCORES_MAX];
	struct lcore_slot slots[PLAN_LCORES_MAX];
	unsigned count = weft_eal_lcores(lcores, PLAN_LCORES_MAX);

	if (count > PLAN_LCORES_MAX || lcores[count - 1] >= PLAN_LCORES_MAX)
		return error_text_set(problem, "expected the EAL's lcore ids to be under %u",
				      PLAN_LCORES_MAX);
	for (unsigned i = 0; i < run->plan->link_count && run->links[i]; i++)
		run->plan->links[i].node = weft_link_node(run->links[i]);
	for (unsigned i = 0; i < count; i++) {
		bool movable = weft_eal_lcore_move(lcores[i], -1) == 0;

		slots[i] = (struct lcore_slot){ lcores[i],
						movable ? -1 : weft_eal_lcore_node(lcores[i]),
						movable };
	}
	if (plan_place(run->plan, slots, count, problem))
		return -1;
	for (unsigned i = 0; i < count; i++)
		if (slots[i].movable)
			weft_eal_lcore_move(lcores[i], slots[i].node);
	for (unsigned i = 0; i < count; i++)
		slots[i].node = weft_eal_lcore_node(lcores[i]);
	plan_warn_of_remote_links(run->plan, slots, count, run->options.log,
				  run->options.log_context);
	return 0;
}

int
run_memory_node(const struct run *run, unsigned lcore)
{
	for (unsigned i = 0; i < run->plan->pipeline_count; i++)
		if (run->plan->pipelines[i].lcore == lcore && run->plan->pipelines[i].node >= 0)
			return run->plan->pipelines[i].node;
	return -1;
}

/* A container may deny these calls. libnuma's wrappers would print that, so they are bare. */
bool
memory_policy_is_default(void)
{
	int mode;

	return get_mempolicy(&mode, NULL, 0, NULL, 0) == 0 && mode == MPOL_DEFAULT;
}

void
run_prefer_node(const struct run *run, int node)
{
	nodemask_t words;
	struct bitmask nodes = { .size = NUMA_NUM_NODES, .maskp = words.n };

	if (!run->places_memory)
		return;
	numa_bitmask_clearall(&nodes);
	if (node >= 0)
		numa_bitmask_setbit(&nodes, (unsigned)node);
	/* The kernel reads one bit fewer than it is told. */
	(void)set_mempolicy(node >= 0 ? MPOL_PREFERRED : MPOL_DEFAULT, nodes.maskp, nodes.size + 1);
}
