/* The types of stage that a file may use: Weft's own, then the program's. */
#ifndef PIPELINE_PLAN_CATALOGUE_H
#define PIPELINE_PLAN_CATALOGUE_H

#include "pipeline/stages/shared/custom.h"

#define CATALOGUE_MAX 128

struct catalogue {
	unsigned count;
	const struct stage_type *types[CATALOGUE_MAX];
	struct custom_type customs[];
};

/* `theirs` ends with NULL, or is NULL. The caller frees the result. */
struct catalogue *catalogue_create(const struct weft_stage_type *const *theirs,
				   struct error_text *problem);

/* In place of any type of the same name. */
int catalogue_add(struct catalogue *catalogue, const struct stage_type *type,
		  struct error_text *problem);

#endif
