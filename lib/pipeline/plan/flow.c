/* Checks how messages would flow through the stages and FIFOs of a plan. */
#include <string.h>
#include <sys/param.h>

#include "pipeline/file/file_format.h"
#include "pipeline/plan/plan.h"

static struct plan_fifo *
find_fifo(struct plan *plan, const char *name)
{
	for (unsigned i = 0; i < plan->fifo_count; i++)
		if (strcmp(plan->fifos[i].name, name) == 0)
			return &plan->fifos[i];
	return NULL;
}

static int
add_reader(struct plan *plan, struct plan_stage *stage, const char *name, struct json_path path,
	   struct error_text *problem)
{
	const struct plan_fifo *taken = find_fifo(plan, name);

	if (strlen(name) > WEFT_NAME_MAX)
		return problem_at(problem, path, "expected a name of at most %u bytes",
				  WEFT_NAME_MAX);

	if (taken && strcmp(taken->reader->path.text, stage->path.text) != 0)
		return problem_at(problem, path,
				  "%s already reads the FIFO \"%s\"; expected one reader",
				  taken->reader->path.text, name);
	stage->input_fifo = &plan->fifos[plan->fifo_count++];
	*stage->input_fifo = (struct plan_fifo){ .name = name, .reader = stage };
	return 0;
}

static bool
writes_to(const struct plan_stage *stage, const struct plan_fifo *fifo)
{
	for (unsigned i = 0; i < stage->output_count; i++)
		if (stage->output_fifos[i] == fifo)
			return true;
	return false;
}

static int
add_writer(struct plan *plan, struct plan_stage *stage, const char *name, struct json_path path,
	   struct error_text *problem)
{
	struct plan_fifo *fifo = find_fifo(plan, name);

	if (!fifo)
		return problem_at(problem, path,
				  "the FIFO \"%s\" has no reader; expected a dequeue from it",
				  name);
	if (writes_to(stage, fifo))
		return problem_at(problem, path, "expected the FIFO \"%s\" once", name);
	for (; fifo < plan->fifos + plan->fifo_count; fifo++) {
		if (strcmp(fifo->name, name) != 0)
			continue;
		if (stage->output_count == PLAN_BRANCHES_MAX)
			return problem_at(problem, path, "expected at most %u branches",
					  PLAN_BRANCHES_MAX);
		fifo->writer_count++;
		fifo->unchecked_writers++;
		stage->output_fifos[stage->output_count++] = fifo;
	}
	return 0;
}

static int
join_option(struct plan *plan, struct plan_stage *stage, const struct option_spec *spec,
	    bool readers, struct error_text *problem)
{
	struct json_path path = json_path_key(stage->path, spec->name);

	if (spec->type == (readers ? OPTION_INPUT_FIFO : OPTION_OUTPUT_FIFO))
		return (readers ? add_reader : add_writer)(
			plan, stage, option_text(spec, stage->options), path, problem);
	if (readers || spec->type != OPTION_OUTPUT_FIFOS)
		return 0;

	const json_t *names = *(json_t **)((char *)stage->options + spec->offset);

	for (size_t i = 0; i < json_array_size(names); i++)
		if (add_writer(plan, stage, json_string_value(json_array_get(names, i)),
			       json_path_index(path, i), problem))
			return -1;
	return 0;
}

/* Only a source reads a FIFO, so there are no more FIFOs than pipelines. */
static int
join_fifos(struct plan *plan, bool readers, struct error_text *problem)
{
	for (unsigned i = 0; i < plan->pipeline_count; i++)
		for (unsigned j = 0; j < plan->pipelines[i].stage_count; j++) {
			struct plan_stage *stage = &plan->pipelines[i].stages[j];

			for (const struct option_spec *spec = stage->type->options; spec->name;
			     spec++)
				if (join_option(plan, stage, spec, readers, problem))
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
	fifo->traffic.has_open_listener |= traffic->has_open_listener;
	fifo->traffic.may_be_longer |= traffic->may_be_longer;
	fifo->traffic.contents |= traffic->contents;
	fifo->unchecked_writers--;
}

/* Returns the value of the stage's "format", or NULL if it has no such key. */
static const char *
format_of(const struct plan_stage *stage)
{
	for (const struct option_spec *spec = stage->type->options; spec->name; spec++)
		if (spec->choices == format_names)
			return format_names[*(uint64_t *)((char *)stage->options + spec->offset)];
	return NULL;
}

int
plan_explain_content(const struct plan_stage *stage, enum content content,
		     struct error_text *problem)
{
	unsigned wanted = stage->type->contents(stage->options);
	const char *format = format_of(stage);
	const char *joint = "; expected ";

	error_text_append(problem, "\"%s\" cannot take %s", stage->type->name,
			  content_name(content));
	if (format)
		error_text_append(problem, " in the format \"%s\"", format);
	else
		error_text_append(problem, " with these keys");
	if (format && (content == CONTENT_BYTES || content == CONTENT_RECORDS))
		return error_text_append(
			problem,
			": they were read in the format \"%s\"; expected the same format at "
			"both ends",
			format_names[content == CONTENT_BYTES ? FORMAT_BYTES : FORMAT_RECORDS]);
	for (unsigned other = 0; other < CONTENTS; other++)
		if (wanted & CONTENT_BIT(other)) {
			error_text_append(problem, "%s%s", joint, content_name(other));
			joint = wanted >> (other + 1) & ((wanted >> (other + 1)) - 1) ? ", "
										      : " or ";
		}
	if (content == CONTENT_BYTES)
		error_text_append(problem, ": give \"read\" a \"format\", such as \"lines\"");
	else if (content == CONTENT_PACKETS)
		error_text_append(problem, ": packets need the \"format\" \"pcap\" or \"records\"");
	return -1;
}

int
plan_refuse_lost_replies(const struct plan_stage *stage, struct error_text *problem)
{
	return problem_at(problem, stage->path,
			  "what \"%s\" gets back would be lost; expected a \"reply\" after it, or "
			  "a \"discard\"",
			  stage->type->name);
}

static int
check_contents(const struct plan_stage *stage, unsigned contents, struct error_text *problem)
{
	unsigned refused =
		stage->type->contents ? contents & ~stage->type->contents(stage->options) : 0;

	if (!refused)
		return 0;
	problem_at(problem, stage->path, "%s", "");
	return plan_explain_content(stage, (enum content)__builtin_ctz(refused), problem);
}

static int
check_pipeline(struct plan_pipeline *pipeline, struct error_text *problem)
{
	const struct plan_fifo *input = pipeline->stages[0].input_fifo;
	struct traffic traffic = input ? input->traffic : (struct traffic){ .senders_min = 1 };

	for (unsigned i = 0; i < pipeline->stage_count; i++) {
		struct plan_stage *stage = &pipeline->stages[i];
		unsigned contents = traffic.contents;

		if ((stage->type->check && stage->type->check(stage, &traffic, problem)) ||
		    check_contents(stage, contents, problem))
			return -1;
		for (unsigned j = 0; j < stage->output_count; j++)
			merge_traffic(stage->output_fifos[j], &traffic);
	}
	return 0;
}

/* A FIFO one step upstream that also waits for a writer to be checked. */
static const struct plan_fifo *
unchecked_before(const struct plan *plan, const struct plan_fifo *fifo)
{
	for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));) {
		const struct plan_fifo *input = stage->pipeline->stages[0].input_fifo;

		if (writes_to(stage, fifo) && input && input->unchecked_writers)
			return input;
	}
	return fifo;
}

static int
refuse_cycle(const struct plan *plan, const struct plan_fifo *fifo, struct error_text *problem)
{
	/* The FIFO may only be downstream of the cycle, but this many steps back lead into it. */
	for (unsigned i = 0; i < plan->fifo_count; i++)
		fifo = unchecked_before(plan, fifo);
	return problem_at(problem, fifo->reader->path,
			  "the FIFO \"%s\" is in a cycle; expected its messages to reach a sink",
			  fifo->name);
}

/*
 * A pipeline is checked after all that feed it. What is never ready is in a cycle, or behind one.
 */
static int
check_in_order(struct plan *plan, struct error_text *problem)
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
check_port_unique(const struct plan *plan, const struct plan_stage *stage,
		  struct error_text *problem)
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

static int
check_link_is_served(const struct plan *plan, const struct plan_link *link,
		     struct error_text *problem)
{
	for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));)
		if (stage->serves && stage->link == link)
			return 0;
	return problem_at(problem, json_path_key(link->path, "serve"),
			  "no stage serves the link; expected a pipeline of one \"serve\"");
}

int
plan_check_flow(struct plan *plan, struct error_text *problem)
{
	if (join_fifos(plan, true, problem) || join_fifos(plan, false, problem))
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
	for (unsigned i = 0; i < plan->link_count; i++)
		if (plan->links[i].options.serve &&
		    check_link_is_served(plan, &plan->links[i], problem))
			return -1;
	return 0;
}
