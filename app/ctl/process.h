/* Finding the processes that run Weft, and reading their counters. */
#ifndef CTL_PROCESS_H
#define CTL_PROCESS_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include <jansson.h>

enum part {
	PART_STATS = 1,
	PART_ENDPOINTS = 2,
};

/*
 * An array with an object for each process, or only for the one with this id if that is not 0.
 * Those that do not answer have an "error", of which the user has been told.
 */
json_t *processes_read(unsigned pid, unsigned parts);

/* Members of a process or a row. What is missing is "" or 0. */
const char *text_of(const json_t *object, const char *key);
uint64_t number_of(const json_t *object, const char *key);

/* A row's total or level. */
uint64_t counter_of(const json_t *row, const char *name);

static inline bool
is_kind(const json_t *row, const char *kind)
{
	return strcmp(text_of(row, "kind"), kind) == 0;
}

#define EACH(name, array) \
	for (size_t name##_index = 0; name##_index < json_array_size(array); name##_index++) \
		for (json_t * (name) = json_array_get(array, name##_index); (name); (name) = NULL)

#endif
