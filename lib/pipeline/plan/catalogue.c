#include <stdlib.h>

#include "pipeline/plan/catalogue.h"

/* A program's stage replaces one of Weft's, so that a later release's new stage breaks nothing. */
int
catalogue_add(struct catalogue *catalogue, const struct stage_type *type,
	      struct error_text *problem)
{
	unsigned index = 0;

	while (index < catalogue->count && strcmp(catalogue->types[index]->name, type->name) != 0)
		index++;
	if (index == CATALOGUE_MAX)
		return error_text_set(problem, "there may be at most %d types of stage",
				      CATALOGUE_MAX);
	catalogue->types[index] = type;
	catalogue->count = MAX(catalogue->count, index + 1);
	return 0;
}

struct catalogue *
catalogue_create(const struct weft_stage_type *const *theirs, struct error_text *problem)
{
	size_t count = 0;
	int result = 0;

	while (theirs && theirs[count])
		count++;

	struct catalogue *catalogue =
		calloc(1, sizeof(*catalogue) + count * sizeof(struct custom_type));

	if (!catalogue) {
		error_text_set(problem, "out of memory");
		return NULL;
	}
	for (const struct stage_type *const *type = stage_types; *type && !result; type++)
		result = catalogue_add(catalogue, *type, problem);
	for (size_t i = 0; i < count && !result; i++)
		result = custom_type_init(&catalogue->customs[i], theirs[i], problem) ||
			 catalogue_add(catalogue, &catalogue->customs[i].type, problem);
	if (!result)
		return catalogue;
	free(catalogue);
	return NULL;
}
