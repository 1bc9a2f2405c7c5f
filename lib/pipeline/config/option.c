#include "pipeline/config/option.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define VALUE_SHOWN_BYTES 60

static const struct {
	const char *expected;
	enum quantity quantity;
} types[] = {
	[OPTION_COUNT] = { "a whole number", QUANTITY_COUNT },
	[OPTION_SIZE] = { "a size in bytes, or with a unit such as KiB, MiB or MB,",
			  QUANTITY_SIZE },
	[OPTION_DURATION] = { "a time in seconds, or with a unit such as ms, s or min,",
			      QUANTITY_DURATION },
	[OPTION_RATE] = { "a rate in bits per second, or with a unit such as Mbit, Gbit or MB/s,",
			  QUANTITY_RATE },
	[OPTION_CHOICE] = { "a string" },
	[OPTION_FRACTION] = { "a fraction from 0 to 1, or a percentage such as \"1%\"",
			      QUANTITY_FRACTION },
	[OPTION_FLAG] = { "true or false" },
	[OPTION_TEXT] = { "a string" },
	[OPTION_LINK] = { "the name of a link" },
	[OPTION_INPUT_PATH] = { "a path, or \"-\" for standard input" },
	[OPTION_OUTPUT_PATH] = { "a path, or \"-\" for standard output" },
	[OPTION_INPUT_FIFO] = { "the name of a FIFO" },
	[OPTION_OUTPUT_FIFO] = { "the name of a FIFO" },
	[OPTION_OUTPUT_FIFOS] = { "a list of the names of FIFOs" },
	[OPTION_TEXTS] = { "a string, or one or more strings in a list, none of them empty" },
	[OPTION_COMMAND] = { "a list of words, such as [\"tar\", \"c\", \"doc\"]" },
	[OPTION_OBJECT] = { "an object" },
	[OPTION_ARRAY] = { "a list" },
	[OPTION_ANY] = { "a value" },
};

static bool
is_whole_number(enum option_type type)
{
	return type <= OPTION_RATE;
}

static bool
is_text(enum option_type type)
{
	return type >= OPTION_TEXT && type <= OPTION_OUTPUT_FIFO;
}

static bool
is_list_of_texts(enum option_type type)
{
	return type >= OPTION_OUTPUT_FIFOS && type <= OPTION_COMMAND;
}

static void *
member(const struct option_spec *spec, void *values)
{
	return (char *)values + spec->offset;
}

/* A number, true, false or null as JSON spells it. */
static const char *
spell(const json_t *json, char *buffer, size_t buffer_bytes)
{
	size_t length = json_dumpb(json, buffer, buffer_bytes - 1,
				   JSON_ENCODE_ANY | JSON_REAL_PRECISION(DBL_DIG));

	buffer[length < buffer_bytes ? length : 0] = '\0';
	return buffer;
}

static int
refuse(const struct option_spec *spec, const json_t *json, struct json_path path,
       struct error_text *problem)
{
	enum quantity quantity = types[spec->type].quantity;
	char buffer[64];

	problem_at(problem, path, "expected %s", types[spec->type].expected);
	if (is_whole_number(spec->type)) {
		error_text_append(problem, " from %s", quantity_format(quantity, spec->min).text);
		if (spec->max)
			error_text_append(problem, " to %s",
					  quantity_format(quantity, spec->max).text);
		else
			error_text_append(problem, " up");
	}
	if (json_is_string(json))
		return error_text_append(problem, ", not \"%.*s\"", VALUE_SHOWN_BYTES,
					 json_string_value(json));
	if (json_is_object(json) || json_is_array(json))
		return error_text_append(problem, ", not %s",
					 json_is_object(json)		? "an object"
					 : is_list_of_texts(spec->type) ? "this list"
									: "a list");
	return error_text_append(problem, ", not %s", spell(json, buffer, sizeof(buffer)));
}

static bool
read_number(const struct option_spec *spec, const json_t *json, long double *number)
{
	char buffer[64];
	const char *text = json_is_number(json) ? spell(json, buffer, sizeof(buffer))
						: json_string_value(json);

	return text && quantity_parse(types[spec->type].quantity, text, number);
}

static bool
read_whole_number(const struct option_spec *spec, const json_t *json, uint64_t *value)
{
	long double number;

	if (!read_number(spec, json, &number) || number < 0)
		return false;

	long double whole = roundl(number);

	/* "0.1kB" is whole, though not quite in binary. */
	if (spec->type != OPTION_DURATION && fabsl(number - whole) > whole * DBL_EPSILON)
		return false;
	if (whole < spec->min || whole > (spec->max ? spec->max : INT64_MAX))
		return false;
	*value = (uint64_t)whole;
	return true;
}

static bool
read_fraction(const struct option_spec *spec, const json_t *json, double *value)
{
	long double number;

	if (!read_number(spec, json, &number))
		return false;
	*value = (double)number;
	return *value >= 0 && *value <= 1;
}

/* A variable can only be a string, so strings count too. */
static bool
read_flag(const json_t *json, bool *value)
{
	const char *text = json_string_value(json);

	*value = json_is_true(json) || (text && strcmp(text, "true") == 0);
	return *value || json_is_false(json) || (text && strcmp(text, "false") == 0);
}

static bool
list_fits(enum option_type type, const json_t *json)
{
	for (size_t i = 0; i < json_array_size(json); i++) {
		const char *text = json_string_value(json_array_get(json, i));

		if (!text || (!text[0] && (type != OPTION_COMMAND || i == 0)))
			return false;
	}
	return json_array_size(json) > 0;
}

static int
read_choice(const struct option_spec *spec, const char *text, struct json_path path,
	    uint64_t *value, struct error_text *problem)
{
	size_t index;

	for (index = 0; spec->choices[index]; index++)
		if (strcmp(text, spec->choices[index]) == 0) {
			*value = index;
			return 0;
		}
	problem_at(problem, path, "unknown %s \"%.*s\"", spec->name, VALUE_SHOWN_BYTES, text);
	return problem_suggest(problem, text, spec->choices, index);
}

int
option_parse(const struct option_spec *spec, json_t *json, struct json_path path, void *values,
	     struct error_text *problem)
{
	void *value = member(spec, values);
	const char *text = json_string_value(json);
	bool valid;

	if (spec->type == OPTION_CHOICE && text)
		return read_choice(spec, text, path, value, problem);
	if (spec->type == OPTION_CHOICE) {
		valid = false;
	} else if (is_whole_number(spec->type)) {
		valid = read_whole_number(spec, json, value);
	} else if (spec->type == OPTION_FRACTION) {
		valid = read_fraction(spec, json, value);
	} else if (spec->type == OPTION_FLAG) {
		valid = read_flag(json, value);
	} else if (is_text(spec->type)) {
		*(const char **)value = text;
		valid = text && text[0];
	} else if (is_list_of_texts(spec->type)) {
		*(json_t **)value = json;
		valid = list_fits(spec->type, json) || (text && spec->type == OPTION_TEXTS);
	} else {
		*(json_t **)value = json;
		valid = spec->type == OPTION_ANY ||
			json_typeof(json) ==
				(spec->type == OPTION_ARRAY ? JSON_ARRAY : JSON_OBJECT);
	}
	return valid ? 0 : refuse(spec, json, path, problem);
}

static int
parse_missing(const struct option_spec *spec, struct json_path path, void *values,
	      struct error_text *problem)
{
	if (spec->required)
		return problem_at(problem, path, "missing; expected \"%s\": %s", spec->name,
				  spec->help);
	if (is_text(spec->type)) {
		*(const char **)member(spec, values) = spec->fallback;
		return 0;
	}
	if (!spec->fallback) {
		if (is_whole_number(spec->type) || spec->type == OPTION_CHOICE)
			*(uint64_t *)member(spec, values) = OPTION_UNSET;
		return 0;
	}

	json_t *json = json_string(spec->fallback);
	int result = json ? option_parse(spec, json, path, values, problem)
			  : error_text_set(problem, "out of memory");

	json_decref(json);
	return result;
}

static int
check_keys(const struct option_spec *specs, json_t *object, const char *also_known,
	   struct json_path path, struct error_text *problem)
{
	const char *names[OPTIONS_MAX + 2];
	size_t count = 0;
	const char *key;
	json_t *value;

	if (also_known)
		names[count++] = also_known;
	for (size_t i = 0; i < OPTIONS_MAX && specs[i].name; i++)
		names[count++] = specs[i].name;
	names[count++] = "comment";

	json_object_foreach(object, key, value) {
		size_t index = 0;

		while (index < count && strcmp(key, names[index]) != 0)
			index++;
		if (index == count) {
			problem_at(problem, json_path_key(path, key), "unknown key");
			return problem_suggest(problem, key, names, count);
		}
	}
	return 0;
}

int
options_parse(const struct option_spec *specs, json_t *object, const char *also_known,
	      struct json_path path, void *values, struct error_text *problem)
{
	if (!json_is_object(object))
		return refuse(&(struct option_spec){ .type = OPTION_OBJECT }, object, path,
			      problem);
	if (check_keys(specs, object, also_known, path, problem))
		return -1;
	for (const struct option_spec *spec = specs; spec->name; spec++) {
		json_t *json = json_object_get(object, spec->name);
		struct json_path here = json_path_key(path, spec->name);

		if (json_is_string(json) && json_string_length(json) == 0) {
			if (spec->refuses_empty)
				return problem_at(problem, here, "empty; expected %s", spec->help);
			json = NULL;
		}
		if (json ? option_parse(spec, json, here, values, problem)
			 : parse_missing(spec, here, values, problem))
			return -1;
	}
	return 0;
}

const char *
option_text(const struct option_spec *spec, const void *values)
{
	return *(const char *const *)((const char *)values + spec->offset);
}

size_t
option_text_count(const json_t *texts)
{
	return json_is_string(texts) ? 1 : json_array_size(texts);
}

const char *
option_text_at(const json_t *texts, size_t index)
{
	return json_string_value(json_is_string(texts) ? texts : json_array_get(texts, index));
}

static void
print_names(const char *key, const json_t *names, FILE *out)
{
	for (size_t i = 0; i < option_text_count(names); i++)
		if (i == 0)
			fprintf(out, " %s=%s", key, option_text_at(names, i));
		else
			fprintf(out, ",%s", option_text_at(names, i));
}

void
options_print(const struct option_spec *specs, const void *values, FILE *out)
{
	for (const struct option_spec *spec = specs; spec->name; spec++) {
		const void *value = (const char *)values + spec->offset;
		const uint64_t *number = value;

		if (is_whole_number(spec->type) && *number != OPTION_UNSET)
			fprintf(out, " %s=%s", spec->name,
				quantity_format(types[spec->type].quantity, *number).text);
		else if (spec->type == OPTION_CHOICE && *number != OPTION_UNSET)
			fprintf(out, " %s=%s", spec->name, spec->choices[*number]);
		else if (spec->type == OPTION_FRACTION)
			fprintf(out, " %s=%g", spec->name, *(const double *)value);
		else if (spec->type == OPTION_FLAG)
			fprintf(out, " %s=%s", spec->name, *(const bool *)value ? "true" : "false");
		else if (is_text(spec->type) && option_text(spec, values))
			fprintf(out, " %s=%s", spec->name, option_text(spec, values));
		else if (is_list_of_texts(spec->type))
			print_names(spec->name, *(json_t *const *)value, out);
	}
}

void
options_print_help(const struct option_spec *specs, FILE *out)
{
	for (const struct option_spec *spec = specs; spec->name; spec++) {
		fprintf(out, "    %-15s %s", spec->name, spec->help);
		for (size_t i = 0; spec->choices && spec->choices[i]; i++)
			fprintf(out, "%s%s", i ? ", " : ": ", spec->choices[i]);
		if (spec->required)
			fputs(" (required)", out);
		if (spec->fallback)
			fprintf(out, " (default %s)", spec->fallback);
		fputc('\n', out);
	}
}
