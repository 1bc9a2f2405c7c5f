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
find_site(const struct site *sites, unsigned site_count, unsigned lcore)
{
	unsigned index = 0;

	while (index < site_count && sites[index].lcore != lcore)
		index++;
	return index;
}

static int
refuse_lcore(const struct plan_pipeline *pipeline, const struct site *sites, unsigned site_count,
	     struct error_text *problem)
{
	problem_at(problem, json_path_key(pipeline->path, "lcore"),
		   "the EAL has no lcore %u; expected one of", pipeline->lcore);
	for (unsigned i = 0; i < site_count; i++)
		error_text_append(problem, "%s %u", i ? "," : "", sites[i].lcore);
	return -1;
}

enum distance {
	DISTANCE_LOCAL,
	DISTANCE_VARYING,
	DISTANCE_REMOTE,
};

static enum distance
distance(const struct site *site, int node)
{
	if (node < 0 || site->node == node || (site->movable && site->node < 0))
		return DISTANCE_LOCAL;
	return site->node < 0 ? DISTANCE_VARYING : DISTANCE_REMOTE;
}

/* The least busy of the nearest. */
static unsigned
best_site(const struct site *sites, const unsigned *loads, unsigned site_count, int node)
{
	unsigned best = 0;

	for (unsigned i = 1; i < site_count; i++) {
		enum distance ours = distance(&sites[i], node);
		enum distance theirs = distance(&sites[best], node);

		if (ours < theirs || (ours == theirs && loads[i] < loads[best]))
			best = i;
	}
	return best;
}

/* Returns how many pipelines that was. */
static unsigned
settle(struct plan *plan, unsigned group, struct site *site)
{
	unsigned count = 0;

	if (site->movable && site->node < 0)
		site->node = node_of_group(plan, group);
	for (unsigned i = 0; i < plan->pipeline_count; i++)
		if (plan->pipelines[i].group == group) {
			plan->pipelines[i].lcore = site->lcore;
			count++;
		}
	return count;
}

int
plan_place(struct plan *plan, struct site *sites, unsigned site_count, struct error_text *problem)
{
	unsigned loads[PLAN_LCORES_MAX] = { 0 };

	find_nodes(plan);
	for (unsigned group = 0; group < plan->pipeline_count; group++) {
		const struct plan_pipeline *anchor = anchor_of(plan, group);

		if (!anchor)
			continue;

		unsigned index = find_site(sites, site_count, anchor->lcore);

		if (index == site_count)
			return refuse_lcore(anchor, sites, site_count, problem);
		loads[index] += settle(plan, group, &sites[index]);
	}
	/* Those with a node choose first, as any lcore suits the others. */
	for (int choosy = 1; choosy >= 0; choosy--)
		for (unsigned group = 0; group < plan->pipeline_count; group++) {
			int node = node_of_group(plan, group);

			if (anchor_of(plan, group) || (node >= 0) != choosy)
				continue;

			unsigned index = best_site(sites, loads, site_count, node);

			loads[index] += settle(plan, group, &sites[index]);
		}
	return 0;
}

void
plan_warn_of_remote_links(const struct plan *plan, const struct site *sites, unsigned site_count,
			  void (*log)(void *context, const char *line), void *context)
{
	for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));) {
		unsigned index = find_site(sites, site_count, stage->pipeline->lcore);
		struct error_text line;

		if (!stage->link || distance(&sites[index], stage->link->node) != DISTANCE_REMOTE)
			continue;
		error_text_set(
			&line,
			"warning: %s: lcore %u is on NUMA node %d, but the link \"%s\" is on node "
			"%d, which is slower",
			stage->pipeline->name, sites[index].lcore, sites[index].node,
			stage->link->name, stage->link->node);
		log(context, line.text);
	}
}

/* The lcores that the file names, and more while there are CPUs left for them. */
static unsigned
imagine_sites(const struct plan *plan, struct site *sites)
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
			sites[count++] = (struct site){ lcore, -1 };
	return count;
}

int
plan_place_on_cpus(struct plan *plan, struct error_text *problem)
{
	struct site sites[PLAN_LCORES_MAX] = { 0 };

	for (unsigned i = 0; i < plan->pipeline_count; i++)
		plan->pipelines[i].group = i;
	for (unsigned i = 0; i < plan->link_count; i++)
		group_users(plan, &plan->links[i]);
	if (plan_place(plan, sites, imagine_sites(plan, sites), problem))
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
