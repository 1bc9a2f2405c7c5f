/* Chooses an lcore for each pipeline. */
#include <sched.h>
#include <sys/param.h>

#include "pipeline/plan.h"

static void
merge_groups(struct plan *plan, unsigned one, unsigned other)
{
	for (unsigned i = 0; i < plan->pipeline_count; i++)
		if (plan->pipelines[i].group == MAX(one, other))
			plan->pipelines[i].group = MIN(one, other);
}

/* The first pipeline of a group whose lcore the file chose, or NULL. */
static const struct plan_pipeline *
anchor_of(const struct plan *plan, unsigned group)
{
	for (unsigned i = 0; i < plan->pipeline_count; i++)
		if (plan->pipelines[i].group == group && plan->pipelines[i].pinned)
			return &plan->pipelines[i];
	return NULL;
}

/* A link serves one worker, so the pipelines that share one share an lcore. */
int
plan_group(struct plan *plan, struct problem *problem)
{
	const struct plan_pipeline *first_users[PLAN_LINKS_MAX] = { 0 };

	for (unsigned i = 0; i < plan->pipeline_count; i++)
		plan->pipelines[i].group = i;
	for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));) {
		if (!stage->link)
			continue;

		const struct plan_pipeline **first = &first_users[stage->link - plan->links];

		if (!*first)
			*first = stage->pipeline;

		const struct plan_pipeline *theirs = anchor_of(plan, (*first)->group);
		const struct plan_pipeline *ours = anchor_of(plan, stage->pipeline->group);

		if (ours && theirs && ours->lcore != theirs->lcore)
			return problem_at(problem, json_path_key(ours->path, "lcore"),
					  "the link \"%s\" would be used on lcores %u and %u; "
					  "expected one lcore for each link",
					  stage->link->name, theirs->lcore, ours->lcore);
		merge_groups(plan, (*first)->group, stage->pipeline->group);
	}
	return 0;
}

static int
refuse_lcore(const struct plan_pipeline *pipeline, const unsigned *lcores, unsigned lcore_count,
	     struct problem *problem)
{
	problem_at(problem, json_path_key(pipeline->path, "lcore"),
		   "the EAL has no lcore %u; expected one of", pipeline->lcore);
	for (unsigned i = 0; i < lcore_count; i++)
		problem_append(problem, "%s %u", i ? "," : "", lcores[i]);
	return -1;
}

int
plan_place(struct plan *plan, const unsigned *lcores, unsigned lcore_count, struct problem *problem)
{
	unsigned loads[PLAN_LCORES_MAX] = { 0 };

	for (unsigned i = 0; i < plan->pipeline_count; i++) {
		struct plan_pipeline *pipeline = &plan->pipelines[i];
		const struct plan_pipeline *anchor = anchor_of(plan, pipeline->group);
		unsigned index = 0;

		if (!anchor)
			continue;
		while (index < lcore_count && lcores[index] != anchor->lcore)
			index++;
		if (index == lcore_count)
			return refuse_lcore(anchor, lcores, lcore_count, problem);
		pipeline->lcore = anchor->lcore;
		loads[index]++;
	}
	for (unsigned group = 0; group < plan->pipeline_count; group++) {
		unsigned least = 0;

		if (anchor_of(plan, group))
			continue;
		for (unsigned i = 1; i < lcore_count; i++)
			if (loads[i] < loads[least])
				least = i;
		for (unsigned i = 0; i < plan->pipeline_count; i++)
			if (plan->pipelines[i].group == group) {
				plan->pipelines[i].lcore = lcores[least];
				loads[least]++;
			}
	}
	return 0;
}

static unsigned
list_lcores(const bool *used, unsigned *lcores)
{
	unsigned count = 0;

	for (unsigned lcore = 0; lcore < PLAN_LCORES_MAX; lcore++)
		if (used[lcore])
			lcores[count++] = lcore;
	return count;
}

/* On the lcores that the file names, and on more while there are CPUs left for them. */
int
plan_place_on_cpus(struct plan *plan, struct problem *problem)
{
	bool used[PLAN_LCORES_MAX] = { false };
	unsigned lcores[PLAN_LCORES_MAX] = { 0 };
	cpu_set_t cpus;
	int spare = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : 1;

	for (unsigned i = 0; i < plan->pipeline_count; i++)
		if (plan->pipelines[i].pinned && !used[plan->pipelines[i].lcore]) {
			used[plan->pipelines[i].lcore] = true;
			spare--;
		}
	for (unsigned lcore = 0; lcore < PLAN_LCORES_MAX && spare > 0; lcore++)
		if (!used[lcore]) {
			used[lcore] = true;
			spare--;
		}
	return plan_place(plan, lcores, list_lcores(used, lcores), problem);
}

unsigned
plan_lcores(const struct plan *plan, unsigned *lcores)
{
	bool used[PLAN_LCORES_MAX] = { false };

	for (unsigned i = 0; i < plan->pipeline_count; i++)
		used[plan->pipelines[i].lcore] = true;
	return list_lcores(used, lcores);
}
