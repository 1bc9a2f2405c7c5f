/* One table describes the keys of a JSON object. Parsing, checking and --help all read it. */
#ifndef PIPELINE_CONFIG_OPTION_H
#define PIPELINE_CONFIG_OPTION_H

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "pipeline/config/problem.h"
#include "support/units.h"

#define OPTIONS_MAX 32

/* What a uint64_t holds when its key is left out and has no fallback. The other types are zero. */
#define OPTION_UNSET UINT64_MAX

enum option_type {
	/* Stored as uint64_t. */
	OPTION_COUNT,
	OPTION_SIZE,
	OPTION_DURATION,
	OPTION_RATE, /* in bits per second */
	OPTION_CHOICE, /* the index in `choices` */

	OPTION_FRACTION, /* double */
	OPTION_FLAG, /* bool */

	/* Stored as const char *. The planner finds what a stage uses by these types. */
	OPTION_TEXT,
	OPTION_LINK,
	OPTION_INPUT_PATH,
	OPTION_OUTPUT_PATH,
	OPTION_INPUT_FIFO,
	OPTION_OUTPUT_FIFO,

	/* Stored as json_t *, for the caller to look into. */
	OPTION_OUTPUT_FIFOS, /* a list of names */
	OPTION_TEXTS, /* a list of strings, or one */
	OPTION_COMMAND, /* a list of strings, of which the first is not empty */
	OPTION_OBJECT,
	OPTION_ARRAY,
	OPTION_ANY,
};

struct option_spec {
	const char *name; /* NULL ends the table */
	enum option_type type;
	size_t offset;
	bool required;
	bool refuses_empty; /* as an unset variable of the shell's must not switch it off */
	const char *fallback; /* as the user would write it */
	uint64_t min;
	uint64_t max; /* 0 for no limit */
	const char *const *choices; /* ends with NULL */
	const char *help;
	const struct option_spec *members; /* of an OPTION_OBJECT, for the schema */
};

/*
 * Fills the struct at `values` from `object`, which must outlive it. "comment", and `also_known`
 * unless NULL, are allowed beside the table's keys. A key whose value is "" counts as left out,
 * so that a variable can do that.
 */
int options_parse(const struct option_spec *specs, json_t *object, const char *also_known,
		  struct json_path path, void *values, struct error_text *problem);

/* Reads one value into the member of `values` that `spec` describes. */
int option_parse(const struct option_spec *spec, json_t *json, struct json_path path, void *values,
		 struct error_text *problem);

/* The value of an option that is stored as text. */
const char *option_text(const struct option_spec *spec, const void *values);

/* For an OPTION_TEXTS, which is NULL if it was left out. */
size_t option_text_count(const json_t *texts);
const char *option_text_at(const json_t *texts, size_t index);

/* " key=value" for each option that has one. */
void options_print(const struct option_spec *specs, const void *values, FILE *out);

/* A line for each key. */
void options_print_help(const struct option_spec *specs, FILE *out);

#endif
