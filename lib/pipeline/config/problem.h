/* What went wrong, as one line for the user. */
#ifndef PIPELINE_CONFIG_PROBLEM_H
#define PIPELINE_CONFIG_PROBLEM_H

#include <stdarg.h>
#include <stddef.h>

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define PROBLEM_BYTES 1024

struct problem {
	char text[PROBLEM_BYTES];
};

/* Each returns -1. A long text is cut short, and control characters become '?'. */
int problem_set(struct problem *problem, const char *format, ...) PRINTF_LIKE(2);
int problem_vset(struct problem *problem, const char *format, va_list arguments)
	__attribute__((format(printf, 2, 0)));
int problem_append(struct problem *problem, const char *format, ...) PRINTF_LIKE(2);

/* A place in the pipeline file, such as pipelines[0].stages[1].to. The top level is empty. */
struct json_path {
	char text[128];
};

struct json_path json_path_key(struct json_path parent, const char *key);
struct json_path json_path_index(struct json_path parent, size_t index);

/* "PATH: what". Returns -1. */
int problem_at(struct problem *problem, struct json_path path, const char *format, ...)
	PRINTF_LIKE(3);

/*
 * Appends the one of `count` names that `given` probably is a slip for, or else lists them.
 * Returns -1.
 */
int problem_suggest(struct problem *problem, const char *given, const char *const *names,
		    size_t count);

#endif
