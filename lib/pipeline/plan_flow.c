/* Checks how messages would flow through the stages and FIFOs of a plan. */
#include <string.h>
#include <sys/param.h>

#include "pipeline/plan.h"

static struct plan_fifo *
find_fifo(struct plan *plan, const char *name)
{
	for (unsigned i = 0; i < plan->fifo_count; i++)
		if (strcmp(plan->fifos[i].name, name) == 0)
			return &plan->fifos[i];
	return NULL;
}

static int
add_reader(struct plan *plan, struct plan_stage *stage, const struct option_spec *spec,
	   struct problem *problem)
{
	const char *name = option_text(spec, stage->options);
	const struct plan_fifo *taken = find_fifo(plan, name);

	if (taken)
		return problem_at(problem, json_path_key(stage->path, spec->name),
				  "%s already reads the FIFO \"%s\"; expected one reader",
				  taken->reader->path.text, name);
	stage->input_fifo = &plan->fifos[plan->fifo_count++];
	*stage->input_fifo = (struct plan_fifo){ .name = name, .reader = stage };
	return 0;
}

static int
add_writer(struct plan *plan, struct plan_stage *stage, const struct option_spec *spec,
	   struct problem *problem)
{
	const char *name = option_text(spec, stage->options);
	struct plan_fifo *fifo = find_fifo(plan, name);

	if (!fifo)
		return problem_at(problem, json_path_key(stage->path, spec->name),
				  "the FIFO \"%s\" has no reader; expected a dequeue from it",
				  name);
	fifo->writer_count++;
	fifo->unchecked_writers++;
	stage->output_fifo = fifo;
	return 0;
}

/* Only a source reads a FIFO, so there are no more FIFOs than pipelines. */
static int
join_fifos(struct plan *plan, enum option_type type, struct problem *problem)
{
	for (unsigned i = 0; i < plan->pipeline_count; i++)
		for (unsigned j = 0; j < plan->pipelines[i].stage_count; j++) {
			struct plan_stage *stage = &plan->pipelines[i].stages[j];

			for (const struct option_spec *spec = stage->type->options; spec->name;
			     spec++)
				if (spec->type == type &&
				    (type == OPTION_INPUT_FIFO ? add_reader : add_writer)(
					    plan, stage, spec, problem))
					return -1;
		}
	return 0;
}

static void
merge_traffic(struct plan_fifo *fifo, const struct traffic *traffic)
{
	fifo->traffic.senders_min += traffic->senders_min;
	fifo->traffic.message_bytes_max =
		MAX(fifo->traffic.message_bytes_max, traffic->message_bytes_max);
	fifo->traffic.may_be_longer |= traffic->may_be_longer;
	fifo->unchecked_writers--;
}

static int
check_pipeline(struct plan_pipeline *pipeline, struct problem *problem)
{
	const struct plan_fifo *input = pipeline->stages[0].input_fifo;
	struct traffic traffic = input ? input->traffic : (struct traffic){ .senders_min = 1 };

	for (unsigned i = 0; i < pipeline->stage_count; i++) {
		struct plan_stage *stage = &pipeline->stages[i];

		if (stage->type->check && stage->type->check(stage, &traffic, problem))
			return -1;
		if (stage->output_fifo)
			merge_traffic(stage->output_fifo, &traffic);
	}
	return 0;
}

/* A FIFO one step upstream that also waits for a writer to be checked. */
static const struct plan_fifo *
unchecked_before(const struct plan *plan, const struct plan_fifo *fifo)
{
	for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));) {
		const struct plan_fifo *input = stage->pipeline->stages[0].input_fifo;

		if (stage->output_fifo == fifo && input && input->unchecked_writers)
			return input;
	}
	return fifo;
}

static int
refuse_cycle(const struct plan *plan, const struct plan_fifo *fifo, struct problem *problem)
{
	/* It may only lie downstream of the cycle, but this many steps back are inside it. */
	for (unsigned i = 0; i < plan->fifo_count; i++)
		fifo = unchecked_before(plan, fifo);
	return problem_at(problem, fifo->reader->path,
			  "the FIFO \"%s\" is in a cycle; expected its messages to reach a sink",
			  fifo->name);
}

/* A pipeline is checked after all that feed it. What is never ready is in a cycle, or behind one.
 */
static int
check_in_order(struct plan *plan, struct problem *problem)
{
	bool checked[PLAN_PIPELINES_MAX] = { false };

	for (bool progress = true; progress;) {
		progress = false;
		for (unsigned i = 0; i < plan->pipeline_count; i++) {
			const struct plan_fifo *input = plan->pipelines[i].stages[0].input_fifo;

			if (checked[i] || (input && input->unchecked_writers))
				continue;
			if (check_pipeline(&plan->pipelines[i], problem))
				return -1;
			checked[i] = progress = true;
		}
	}
	for (unsigned i = 0; i < plan->fifo_count; i++)
		if (plan->fifos[i].unchecked_writers)
			return refuse_cycle(plan, &plan->fifos[i], problem);
	return 0;
}

static int
check_port_unique(const struct plan *plan, const struct plan_stage *stage, struct problem *problem)
{
	for (const struct plan_stage *other = NULL;
	     (other = plan_next_stage(plan, other)) != stage;)
		if (other->link == stage->link && other->listen_port == stage->listen_port &&
		    other->pipeline < stage->pipeline - stage->pipeline->copy)
			return problem_at(problem, json_path_key(stage->path, "port"),
					  "%s already listens on port %u; expected a free one",
					  other->path.text, stage->listen_port);
	return 0;
}

int
plan_check_flow(struct plan *plan, struct problem *problem)
{
	if (join_fifos(plan, OPTION_INPUT_FIFO, problem) ||
	    join_fifos(plan, OPTION_OUTPUT_FIFO, problem))
		return -1;
	for (unsigned i = 0; i < plan->fifo_count; i++)
		if (plan->fifos[i].writer_count == 0)
			return problem_at(
				problem, json_path_key(plan->fifos[i].reader->path, "fifo"),
				"the FIFO \"%s\" has no writer; expected an enqueue to it",
				plan->fifos[i].name);
	if (check_in_order(plan, problem))
		return -1;
	for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));)
		if (stage->listen_port && check_port_unique(plan, stage, problem))
			return -1;
	return 0;
}
