/* Chooses an lcore for each pipeline. */
#include <sched.h>
#include <sys/param.h>

#include "pipeline/plan/plan.h"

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

/* Does nothing if the file has put the two on different lcores. */
static void
join(struct plan *plan, const struct plan_pipeline *one, const struct plan_pipeline *other)
{
	const struct plan_pipeline *ours = anchor_of(plan, one->group);
	const struct plan_pipeline *theirs = anchor_of(plan, other->group);

	if (!ours || !theirs || ours->lcore == theirs->lcore)
		merge_groups(plan, one->group, other->group);
}

/*
 * A link's packets may have to be passed between its workers, so it has several only where the file
 * asks for them. Their number is then known however the groups are placed.
 */
static void
group_users(struct plan *plan, struct plan_link *link)
{
	const struct plan_pipeline *first = NULL;

	for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));) {
		if (stage->link != link)
			continue;
		first = first ? first : stage->pipeline;
		join(plan, first, stage->pipeline);
	}
}

static void
count_workers(struct plan *plan, struct plan_link *link)
{
	bool seen[PLAN_LCORES_MAX] = { false };

	link->options.workers = 0;
	for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));)
		if (stage->link == link && !seen[stage->pipeline->lcore]) {
			seen[stage->pipeline->lcore] = true;
			link->options.workers++;
		}
}

static bool
inherit_node(struct plan_pipeline *heir, int node)
{
	if (heir->node >= 0 || node < 0)
		return false;
	heir->node = node;
	return true;
}

static void
find_nodes(struct plan *plan)
{
	for (unsigned i = 0; i < plan->pipeline_count; i++)
		plan->pipelines[i].node = -1;
	for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));)
		if (stage->link)
			inherit_node(stage->pipeline, stage->link->node);
	for (bool spreading = true; spreading;) {
		spreading = false;
		for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));)
			for (unsigned i = 0; i < stage->output_count; i++) {
				struct plan_pipeline *reader =
					stage->output_fifos[i]->reader->pipeline;

				spreading |= inherit_node(reader, stage->pipeline->node) ||
					     inherit_node(stage->pipeline, reader->node);
			}
	}
}

static int
node_of_group(const struct plan *plan, unsigned group)
{
	for (unsigned i = 0; i < plan->pipeline_count; i++)
		if (plan->pipelines[i].group == group && plan->pipelines[i].node >= 0)
			return plan->pipelines[i].node;
	return -1;
}

static unsigned
find_slot(const struct lcore_slot *slots, unsigned slot_count, unsigned lcore)
{
	unsigned index = 0;

	while (index < slot_count && slots[index].lcore != lcore)
		index++;
	return index;
}

static int
refuse_lcore(const struct plan_pipeline *pipeline, const struct lcore_slot *slots,
	     unsigned slot_count, struct error_text *problem)
{
	problem_at(problem, json_path_key(pipeline->path, "lcore"),
		   "the EAL has no lcore %u; expected one of", pipeline->lcore);
	for (unsigned i = 0; i < slot_count; i++)
		error_text_append(problem, "%s %u", i ? "," : "", slots[i].lcore);
	return -1;
}

enum distance {
	DISTANCE_LOCAL,
	DISTANCE_VARYING,
	DISTANCE_REMOTE,
};

static enum distance
distance(const struct lcore_slot *slot, int node)
{
	if (node < 0 || slot->node == node || (slot->movable && slot->node < 0))
		return DISTANCE_LOCAL;
	return slot->node < 0 ? DISTANCE_VARYING : DISTANCE_REMOTE;
}

/* The least busy of the nearest. */
static unsigned
best_slot(const struct lcore_slot *slots, const unsigned *loads, unsigned slot_count, int node)
{
	unsigned best = 0;

	for (unsigned i = 1; i < slot_count; i++) {
		enum distance ours = distance(&slots[i], node);
		enum distance theirs = distance(&slots[best], node);

		if (ours < theirs || (ours == theirs && loads[i] < loads[best]))
			best = i;
	}
	return best;
}

/* Returns how many pipelines that was. */
static unsigned
settle(struct plan *plan, unsigned group, struct lcore_slot *slot)
{
	unsigned count = 0;

	if (slot->movable && slot->node < 0)
		slot->node = node_of_group(plan, group);
	for (unsigned i = 0; i < plan->pipeline_count; i++)
		if (plan->pipelines[i].group == group) {
			plan->pipelines[i].lcore = slot->lcore;
			count++;
		}
	return count;
}

int
plan_place(struct plan *plan, struct lcore_slot *slots, unsigned slot_count,
	   struct error_text *problem)
{
	unsigned loads[PLAN_LCORES_MAX] = { 0 };

	find_nodes(plan);
	for (unsigned group = 0; group < plan->pipeline_count; group++) {
		const struct plan_pipeline *anchor = anchor_of(plan, group);

		if (!anchor)
			continue;

		unsigned index = find_slot(slots, slot_count, anchor->lcore);

		if (index == slot_count)
			return refuse_lcore(anchor, slots, slot_count, problem);
		loads[index] += settle(plan, group, &slots[index]);
	}
	/* Pipelines that have a NUMA node choose first, as any lcore suits the others. */
	for (int choosy = 1; choosy >= 0; choosy--)
		for (unsigned group = 0; group < plan->pipeline_count; group++) {
			int node = node_of_group(plan, group);

			if (anchor_of(plan, group) || (node >= 0) != choosy)
				continue;

			unsigned index = best_slot(slots, loads, slot_count, node);

			loads[index] += settle(plan, group, &slots[index]);
		}
	return 0;
}

void
plan_warn_of_remote_links(const struct plan *plan, const struct lcore_slot *slots,
			  unsigned slot_count, void (*log)(void *context, const char *line),
			  void *context)
{
	for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));) {
		unsigned index = find_slot(slots, slot_count, stage->pipeline->lcore);
		struct error_text line;

		if (!stage->link || distance(&slots[index], stage->link->node) != DISTANCE_REMOTE)
			continue;
		error_text_set(
			&line,
			"warning: %s: lcore %u is on NUMA node %d, but the link \"%s\" is on node "
			"%d, which is slower",
			stage->pipeline->name, slots[index].lcore, slots[index].node,
			stage->link->name, stage->link->node);
		log(context, line.text);
	}
}

/* The lcores that the file names, and more while there are CPUs left for them. */
static unsigned
imagine_slots(const struct plan *plan, struct lcore_slot *slots)
{
	bool named[PLAN_LCORES_MAX] = { false };
	unsigned count = 0;
	cpu_set_t cpus;
	int spare = sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus) : 1;

	for (unsigned i = 0; i < plan->pipeline_count; i++)
		if (plan->pipelines[i].pinned && !named[plan->pipelines[i].lcore]) {
			named[plan->pipelines[i].lcore] = true;
			spare--;
		}
	for (unsigned lcore = 0; lcore < PLAN_LCORES_MAX; lcore++)
		if (named[lcore] || spare-- > 0)
			slots[count++] = (struct lcore_slot){ lcore, -1 };
	return count;
}

int
plan_place_on_cpus(struct plan *plan, struct error_text *problem)
{
	struct lcore_slot slots[PLAN_LCORES_MAX] = { 0 };

	for (unsigned i = 0; i < plan->pipeline_count; i++)
		plan->pipelines[i].group = i;
	for (unsigned i = 0; i < plan->link_count; i++)
		group_users(plan, &plan->links[i]);
	if (plan_place(plan, slots, imagine_slots(plan, slots), problem))
		return -1;
	for (unsigned i = 0; i < plan->link_count; i++)
		count_workers(plan, &plan->links[i]);
	return 0;
}

unsigned
plan_lcores(const struct plan *plan, unsigned *lcores)
{
	bool used[PLAN_LCORES_MAX] = { false };
	unsigned count = 0;

	for (unsigned i = 0; i < plan->pipeline_count; i++)
		used[plan->pipelines[i].lcore] = true;
	for (unsigned lcore = 0; lcore < PLAN_LCORES_MAX; lcore++)
		if (used[lcore])
			lcores[count++] = lcore;
	return count;
}
