#include <inttypes.h>
#include <stdlib.h>

#include "pipeline/cli/describe.h"
#include "support/units.h"

static void
print_memory(const struct plan *plan, FILE *out)
{
	bool has_link[PLAN_LCORES_MAX] = { false };
	uint64_t buffer_bytes = 0;
	uint64_t arena_bytes = 0;
	unsigned workers = 0;

	for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));) {
		buffer_bytes += stage->buffer_bytes;
		arena_bytes += stage->arena_bytes;
		workers += stage->link && !has_link[stage->pipeline->lcore];
		has_link[stage->pipeline->lcore] |= stage->link != NULL;
	}
	fprintf(out,
		"memory: %" PRIu64 " MiB of FIFOs and buffers, %" PRIu64
		" MiB of arenas, and as needed up to %" PRIu64 " MiB of received data\n",
		howmany(buffer_bytes, MIB), howmany(arena_bytes, MIB),
		workers * (WEFT_BUDGET_DEFAULT / MIB));
}

int
describe_plan(const struct plan *plan, const struct plan_eal *eal, FILE *out,
	      struct error_text *problem)
{
	char *arguments;

	if (weft_eal_describe(&eal->options, &arguments))
		return error_text_set(problem, "%s", weft_last_error());
	plan_print_links(plan, out);
	for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));) {
		if (stage == stage->pipeline->stages)
			fprintf(out, "pipeline %s: lcore %u\n", stage->pipeline->name,
				stage->pipeline->lcore);
		fprintf(out, "  %s", stage->type->name);
		options_print(stage->type->options, stage->options, out);
		fputc('\n', out);
	}
	print_memory(plan, out);
	fprintf(out, "EAL: %s\n", arguments[0] ? arguments : "none; the lcores are plain threads");
	free(arguments);
	return 0;
}

/* Inside a quoted string of Graphviz's, which also reads entities. */
static void
print_label(const char *text, FILE *out)
{
	for (; *text; text++)
		if (*text == '&')
			fputs("&amp;", out);
		else if (*text == '"' || *text == '\\')
			fprintf(out, "\\%c", *text);
		else
			fputc(*text, out);
}

static void
print_node(const struct plan *plan, const struct plan_stage *stage, FILE *out)
{
	fprintf(out, "stage_%td_%td", stage->pipeline - plan->pipelines,
		stage - stage->pipeline->stages);
}

static void
print_cluster(const struct plan *plan, const struct plan_pipeline *pipeline, FILE *out)
{
	fprintf(out, "\tsubgraph cluster_%td {\n\t\tlabel=\"", pipeline - plan->pipelines);
	print_label(pipeline->name, out);
	fprintf(out, " (lcore %u)\";\n", pipeline->lcore);
	for (const struct plan_stage *stage = pipeline->stages;
	     stage < pipeline->stages + pipeline->stage_count; stage++) {
		fputs("\t\t", out);
		print_node(plan, stage, out);
		fputs(" [label=\"", out);
		print_label(stage->type->name, out);
		for (const struct option_spec *spec = stage->type->options; spec->name; spec++)
			if ((spec->type == OPTION_TEXT || spec->type == OPTION_INPUT_PATH ||
			     spec->type == OPTION_OUTPUT_PATH) &&
			    option_text(spec, stage->options)) {
				fputs("\\n", out);
				print_label(option_text(spec, stage->options), out);
			}
		if (stage->destination) {
			fputs("\\n", out);
			print_label(stage->destination, out);
		}
		if (stage->listen_port)
			fprintf(out, "\\nport %u", stage->listen_port);
		fputs("\"];\n", out);
	}
	fputs("\t}\n", out);
}

static void
print_edge(const struct plan *plan, const struct plan_stage *from, const struct plan_stage *to,
	   const char *label, FILE *out)
{
	fputc('\t', out);
	print_node(plan, from, out);
	fputs(" -> ", out);
	print_node(plan, to, out);
	fputs(" [label=\"", out);
	print_label(label, out);
	fputs("\"];\n", out);
}

static void
print_edges(const struct plan *plan, const struct plan_stage *stage, FILE *out)
{
	bool is_source = stage == stage->pipeline->stages;

	if (!is_source)
		print_edge(plan, stage - 1, stage, "", out);
	for (unsigned i = 0; i < stage->output_count; i++)
		print_edge(plan, stage, stage->output_fifos[i]->reader,
			   stage->output_fifos[i]->name, out);
	if (!stage->link)
		return;
	fputc('\t', out);
	if (is_source)
		fprintf(out, "link_%td -> ", stage->link - plan->links);
	print_node(plan, stage, out);
	if (!is_source)
		fprintf(out, " -> link_%td", stage->link - plan->links);
	fputs(" [style=dashed];\n", out);
}

void
describe_graph(const struct plan *plan, FILE *out)
{
	fputs("digraph weft {\n\trankdir=LR;\n\tnode [shape=box];\n", out);
	for (unsigned i = 0; i < plan->link_count; i++) {
		fprintf(out, "\tlink_%u [shape=ellipse, label=\"", i);
		print_label(plan->links[i].name, out);
		fprintf(out, "\\n%s\"];\n", plan->links[i].options.driver);
	}
	for (unsigned i = 0; i < plan->pipeline_count; i++)
		print_cluster(plan, &plan->pipelines[i], out);
	for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));)
		print_edges(plan, stage, out);
	fputs("}\n", out);
}

void
describe_keys(const struct catalogue *catalogue, FILE *out)
{
	fputs("Keys of a pipeline file:\n  the top level\n", out);
	options_print_help(plan_file_options, out);
	fputs("  a link\n", out);
	options_print_help(plan_link_options(), out);
	for (const struct option_spec *spec = plan_link_options(); spec->name; spec++)
		if (spec->members) {
			fprintf(out, "  a link's %s\n", spec->name);
			options_print_help(spec->members, out);
		}
	fputs("  a pipeline\n", out);
	options_print_help(plan_pipeline_options, out);
	fputs("\nStages, by \"type\":\n", out);
	for (unsigned i = 0; i < catalogue->count; i++) {
		fprintf(out, "  %s: %s\n", catalogue->types[i]->name, catalogue->types[i]->help);
		options_print_help(catalogue->types[i]->options, out);
	}
}
