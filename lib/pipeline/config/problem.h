/* Mistakes in a pipeline file: where they are, and what may have been meant. */
#ifndef PIPELINE_CONFIG_PROBLEM_H
#define PIPELINE_CONFIG_PROBLEM_H

#include <stddef.h>

#include "support/error_text.h"
#include "support/units.h"

/* A place in the pipeline file, such as pipelines[0].stages[1].to. The top level is empty. */
struct json_path {
	char text[128];
};

struct json_path json_path_key(struct json_path parent, const char *key);
struct json_path json_path_index(struct json_path parent, size_t index);

/* "PATH: what". Returns -1. */
int problem_at(struct error_text *problem, struct json_path path, const char *format, ...)
	PRINTF_LIKE(3);

/*
 * Appends the one of `count` names that `given` probably is a slip for, or else lists them.
 * Returns -1.
 */
int problem_suggest(struct error_text *problem, const char *given, const char *const *names,
		    size_t count);

#endif
