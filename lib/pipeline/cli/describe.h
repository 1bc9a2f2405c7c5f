/* A plan, and the keys that a file may have, for people and for tools. */
#ifndef PIPELINE_CLI_DESCRIBE_H
#define PIPELINE_CLI_DESCRIBE_H

#include "pipeline/plan/plan.h"

/* Links, lcores, stages, memory and the EAL's arguments. Prints nothing if it fails. */
int describe_plan(const struct plan *plan, const struct plan_eal *eal, FILE *out,
		  struct error_text *problem);

/* For Graphviz. */
void describe_graph(const struct plan *plan, FILE *out);

void describe_keys(const struct catalogue *catalogue, FILE *out);

/* A JSON Schema, as a new reference. */
json_t *describe_schema(const struct catalogue *catalogue);

#endif
