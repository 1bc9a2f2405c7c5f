/* From a document to a plan: the top level, pipelines and stages. */
#include "pipeline/plan/plan.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/config/document.h"

struct file_keys {
	json_t *vars;
	json_t *links;
	json_t *pipelines;
	bool busy_poll;
};

const struct option_spec plan_file_options[] = {
	{ "vars", OPTION_OBJECT, offsetof(struct file_keys, vars),
	  .help = "values for ${name}, which --set overrides" },
	{ "links", OPTION_OBJECT, offsetof(struct file_keys, links), .help = "links by name" },
	{ "pipelines", OPTION_ARRAY, offsetof(struct file_keys, pipelines), .required = true,
	  .help = "a list of pipelines" },
	{ "busy_poll", OPTION_FLAG, offsetof(struct file_keys, busy_poll), .fallback = "false",
	  .help = "never yield or sleep, however idle" },
	{ 0 },
};

struct pipeline_keys {
	const char *name;
	json_t *lcore;
	json_t *for_each;
	json_t *stages;
};

const struct option_spec plan_pipeline_options[] = {
	{ "name", OPTION_TEXT, offsetof(struct pipeline_keys, name),
	  .help = "for messages and the report (default its place in the list)" },
	{ "lcore", OPTION_ANY, offsetof(struct pipeline_keys, lcore),
	  .help = "an lcore id, or a list like [2, 3] or \"2,3\" to run a copy on each (default "
		  "the least busy)" },
	{ "for_each", OPTION_TEXTS, offsetof(struct pipeline_keys, for_each),
	  .help = "a list, or words between commas or spaces: the pipeline is repeated for each, "
		  "which is ${each} in its stages" },
	{ "stages", OPTION_ARRAY, offsetof(struct pipeline_keys, stages), .required = true,
	  .help = "a list of a source, any middle stages and a sink" },
	{ 0 },
};

static int
parse_stage_type(const struct catalogue *catalogue, struct plan_stage *stage, json_t *json,
		 struct error_text *problem)
{
	const char *names[CATALOGUE_MAX + 1] = { 0 };
	const struct option_spec spec = { "type", OPTION_CHOICE, .choices = names };
	struct json_path path = json_path_key(stage->path, "type");
	json_t *type = json_object_get(json, "type");
	size_t count = 0;
	uint64_t index = 0;

	for (; count < catalogue->count; count++)
		names[count] = catalogue->types[count]->name;
	if (!json_is_object(json))
		return problem_at(problem, stage->path, "expected an object with a \"type\"");
	if (!type) {
		problem_at(problem, path, "missing");
		return problem_suggest(problem, "", names, count);
	}
	if (option_parse(&spec, type, path, &index, problem))
		return -1;
	stage->type = catalogue->types[index];
	return 0;
}

static int
check_role(const struct catalogue *catalogue, const struct plan_stage *stage, enum stage_role role,
	   struct error_text *problem)
{
	const char *names[CATALOGUE_MAX];
	size_t count = 0;

	if (stage->type->roles & role)
		return 0;
	for (size_t i = 0; i < catalogue->count; i++)
		if (catalogue->types[i]->roles & role)
			names[count++] = catalogue->types[i]->name;
	problem_at(problem, stage->path, "\"%s\" cannot %s", stage->type->name,
		   role == STAGE_SOURCE ? "start a pipeline, which needs a source"
		   : role == STAGE_SINK ? "end a pipeline, which needs a sink"
					: "be in the middle of a pipeline");
	return problem_suggest(problem, "", names, count);
}

static int
resolve_link(const struct plan *plan, struct plan_stage *stage, const struct option_spec *spec,
	     struct error_text *problem)
{
	const char *name = option_text(spec, stage->options);
	struct json_path path = json_path_key(stage->path, spec->name);
	const char *names[PLAN_LINKS_MAX];

	if (name)
		stage->link = plan_find_link(plan, name);
	else if (plan->link_count == 1)
		stage->link = &plan->links[0];
	if (stage->link)
		return 0;

	if (name)
		problem_at(problem, path, "there is no link \"%s\"", name);
	else
		problem_at(problem, path, "missing");
	if (plan->link_count == 0)
		return error_text_append(problem,
					 "; expected a link from \"links\", which has none");
	for (unsigned i = 0; i < plan->link_count; i++)
		names[i] = plan->links[i].name;
	return problem_suggest(problem, name ? name : "", names, plan->link_count);
}

static int
parse_stage(const struct plan *plan, struct plan_stage *stage, json_t *json,
	    struct error_text *problem)
{
	const struct plan_pipeline *pipeline = stage->pipeline;
	bool first = stage == pipeline->stages;
	bool last = plan_stage_is_last(stage);

	if (parse_stage_type(plan->catalogue, stage, json, problem))
		return -1;
	stage->options = calloc(1, stage->type->options_bytes + 1);
	if (!stage->options)
		return error_text_set(problem, "out of memory");
	if (options_parse(stage->type->options, json, "type", stage->path, stage->options,
			  problem) ||
	    (first && check_role(plan->catalogue, stage, STAGE_SOURCE, problem)) ||
	    (last && check_role(plan->catalogue, stage, STAGE_SINK, problem)) ||
	    (!first && !last && check_role(plan->catalogue, stage, STAGE_MIDDLE, problem)))
		return -1;
	for (const struct option_spec *spec = stage->type->options; spec->name; spec++) {
		bool is_path = spec->type == OPTION_INPUT_PATH || spec->type == OPTION_OUTPUT_PATH;

		if (pipeline->copies > 1 &&
		    (is_path || spec->type == OPTION_COMMAND || spec->type == OPTION_INPUT_FIFO))
			return problem_at(problem, json_path_key(pipeline->path, "lcore"),
					  "expected one lcore, as \"%s\" cannot run in copies",
					  stage->type->name);
		if (spec->type == OPTION_LINK && resolve_link(plan, stage, spec, problem))
			return -1;
	}
	return 0;
}

static int
parse_stages(const struct plan *plan, struct plan_pipeline *pipeline, json_t *stages,
	     struct error_text *problem)
{
	struct json_path path = json_path_key(pipeline->path, "stages");
	size_t count = json_array_size(stages);

	if (count == 0 || count > PLAN_STAGES_MAX)
		return problem_at(problem, path,
				  "expected a source, a sink and at most %u stages in all, not %zu",
				  PLAN_STAGES_MAX, count);
	pipeline->stages = calloc(count, sizeof(*pipeline->stages));
	if (!pipeline->stages)
		return error_text_set(problem, "out of memory");
	pipeline->stage_count = (unsigned)count;
	for (size_t i = 0; i < count; i++) {
		struct plan_stage *stage = &pipeline->stages[i];

		stage->pipeline = pipeline;
		stage->path = json_path_index(path, i);
		if (parse_stage(plan, stage, json_array_get(stages, i), problem))
			return -1;
	}
	return 0;
}

static int
parse_lcore(const struct plan *plan, struct plan_pipeline *pipeline, json_t *json, size_t copy,
	    struct error_text *problem)
{
	static const struct option_spec spec = { "lcore", OPTION_COUNT,
						 .max = PLAN_LCORES_MAX - 1 };
	struct json_path path = json_path_key(pipeline->path, "lcore");
	uint64_t lcore = 0;

	if (json_is_array(json)) {
		if (json_array_size(json) == 0)
			return problem_at(problem, path, "expected at least one lcore");
		path = json_path_index(path, copy);
		json = json_array_get(json, copy);
	}
	if (option_parse(&spec, json, path, &lcore, problem))
		return -1;
	pipeline->pinned = true;
	pipeline->lcore = (unsigned)lcore;
	for (size_t i = 1; i <= copy; i++)
		if (plan->pipelines[plan->pipeline_count - 1 - i].lcore == lcore)
			return problem_at(problem, path, "expected each lcore once");
	return 0;
}

/* As much as fits. A name must be UTF-8, which ASCII is wherever it is cut. */
static void
append_word(char *name, size_t capacity, const char *word)
{
	size_t length = strlen(name);

	snprintf(name + length, capacity - length, "%s%s", length ? " " : "", word);
	for (char *next = name + length; *next; next++)
		if (*next & 0x80)
			*next = '?';
}

static int
name_pipeline(const struct plan *plan, struct plan_pipeline *pipeline, const char *name,
	      struct error_text *problem)
{
	struct json_path path = json_path_key(pipeline->path, "name");

	if (!name)
		name = pipeline->each ? "" : pipeline->path.text;
	if (strlen(name) >= sizeof(pipeline->name))
		return problem_at(problem, path, "expected under %zu bytes",
				  sizeof(pipeline->name));
	memcpy(pipeline->name, name, strlen(name) + 1);
	if (pipeline->each)
		append_word(pipeline->name, sizeof(pipeline->name), pipeline->each);
	for (const struct plan_pipeline *other = plan->pipelines; other < pipeline; other++)
		if (strcmp(other->name, pipeline->name) == 0 &&
		    strcmp(other->path.text, pipeline->path.text) != 0)
			return problem_at(problem, path,
					  "%s is also called \"%s\"; expected a name of its own",
					  other->path.text, pipeline->name);
	return 0;
}

/* A variable can give only text, so "2,3" stands for a list. Returns NULL for lack of memory. */
static json_t *
split_at_commas(const char *text)
{
	json_t *list = json_array();

	for (size_t length = 0; list; text += length + 1) {
		text += strspn(text, " ");
		length = strcspn(text, ",");
		if (json_array_append_new(list, json_stringn_nocheck(text, length))) {
			json_decref(list);
			return NULL;
		}
		if (!text[length])
			break;
	}
	return list;
}

static int
parse_pipeline(struct plan *plan, json_t *json, struct json_path path, struct error_text *problem)
{
	struct pipeline_keys keys = { 0 };

	if (options_parse(plan_pipeline_options, json, NULL, path, &keys, problem))
		return -1;
	if (json_is_string(keys.lcore) && strchr(json_string_value(keys.lcore), '-'))
		return problem_at(
			problem, json_path_key(path, "lcore"),
			"expected a whole number, or each lcore of a list, as in \"0,1,2\"");
	if (json_is_string(keys.lcore) && strchr(json_string_value(keys.lcore), ',')) {
		keys.lcore = split_at_commas(json_string_value(keys.lcore));
		if (json_object_set_new(json, "lcore", keys.lcore))
			return error_text_set(problem, "out of memory");
	}

	size_t copies = json_array_size(keys.lcore) ? json_array_size(keys.lcore) : 1;

	for (size_t i = 0; i < copies * MAX(json_array_size(keys.for_each), 1); i++) {
		size_t item = i / copies, copy = i % copies;

		if (plan->pipeline_count == PLAN_PIPELINES_MAX)
			return problem_at(problem, path,
					  "expected at most %u pipelines, counting each copy",
					  PLAN_PIPELINES_MAX);

		struct plan_pipeline *pipeline = &plan->pipelines[plan->pipeline_count++];

		pipeline->plan = plan;
		pipeline->path = path;
		pipeline->copies = (unsigned)copies;
		pipeline->copy = (unsigned)copy;
		pipeline->each = json_string_value(json_array_get(keys.for_each, item));
		if (name_pipeline(plan, pipeline, keys.name, problem) ||
		    (keys.lcore && parse_lcore(plan, pipeline, keys.lcore, copy, problem)) ||
		    parse_stages(plan, pipeline,
				 pipeline->each ? json_array_get(keys.stages, item) : keys.stages,
				 problem))
			return -1;
	}
	return 0;
}

static int
parse_document(struct plan *plan, struct error_text *problem)
{
	struct json_path path = { "pipelines" };
	struct file_keys keys = { 0 };
	size_t index;
	json_t *json;

	if (options_parse(plan_file_options, plan->document, "$schema", (struct json_path){ "" },
			  &keys, problem) ||
	    plan_parse_links(plan, keys.links, problem))
		return -1;
	plan->busy_poll = keys.busy_poll;
	json_array_foreach(keys.pipelines, index, json)
		if (parse_pipeline(plan, json, json_path_index(path, index), problem))
			return -1;
	return plan->pipeline_count ? 0 : problem_at(problem, path, "expected at least one");
}

struct plan *
plan_create(const struct catalogue *catalogue, json_t *document, json_t *blanks,
	    struct error_text *problem)
{
	struct plan *plan = calloc(1, sizeof(*plan));

	if (!plan) {
		error_text_set(problem, "out of memory");
		return NULL;
	}
	plan->catalogue = catalogue;
	plan->document = json_incref(document);
	plan->blanks = json_incref(blanks);
	if (parse_document(plan, problem) || plan_check_flow(plan, problem) ||
	    plan_place_on_cpus(plan, problem)) {
		plan_free(plan);
		return NULL;
	}
	return plan;
}

struct plan *
plan_load(const struct catalogue *catalogue, const char *path, const char *const *settings,
	  unsigned setting_count, struct error_text *problem)
{
	json_t *blanks = NULL;
	json_t *document = document_load(path, settings, setting_count, &blanks, problem);
	struct plan *plan = document ? plan_create(catalogue, document, blanks, problem) : NULL;

	json_decref(document);
	json_decref(blanks);
	return plan;
}

void
plan_free(struct plan *plan)
{
	if (!plan)
		return;
	for (unsigned i = 0; i < plan->pipeline_count; i++) {
		for (unsigned j = 0; j < plan->pipelines[i].stage_count; j++)
			free(plan->pipelines[i].stages[j].options);
		free(plan->pipelines[i].stages);
	}
	json_decref(plan->document);
	json_decref(plan->blanks);
	free(plan);
}

int
plan_refuse_blank(const struct plan_stage *stage, struct json_path path, struct error_text *problem)
{
	const char *name =
		json_string_value(json_object_get(stage->pipeline->plan->blanks, path.text));

	if (!name)
		return 0;
	return problem_at(problem, path,
			  "--set %s is empty, which would let in everything; expected a value",
			  name);
}

const struct plan_stage *
plan_next_stage(const struct plan *plan, const struct plan_stage *stage)
{
	if (!stage)
		return plan->pipelines[0].stages;

	const struct plan_pipeline *pipeline = stage->pipeline;

	if (!plan_stage_is_last(stage))
		return stage + 1;
	return pipeline + 1 < plan->pipelines + plan->pipeline_count ? pipeline[1].stages : NULL;
}

uint64_t
plan_longest_delay_ns(const struct plan *plan)
{
	uint64_t delay_ns = 0;

	for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));)
		delay_ns = MAX(delay_ns, stage->delay_ns);
	return delay_ns;
}

void
plan_eal(const struct plan *plan, const char *const *arguments, unsigned argument_count,
	 struct plan_eal *eal)
{
	eal->options = (struct weft_eal_options){
		.size = sizeof(eal->options),
		.arguments = arguments,
		.argument_count = argument_count,
		.link_count = plan->link_count,
		.links = eal->links,
		.lcores = eal->lcores,
		.lcore_count = plan_lcores(plan, eal->lcores),
	};
	for (unsigned i = 0; i < plan->link_count; i++)
		eal->links[i] = &plan->links[i].options;
}
