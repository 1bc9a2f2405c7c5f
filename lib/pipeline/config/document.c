#include "pipeline/config/document.h"

#include <errno.h>
#include <float.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/units.h"

#define FILE_BYTES_MAX MIB
#define DEPTH_MAX 16 /* of lists and objects, and of variables in variables */
#define VALUE_BYTES_MAX PATH_MAX
#define ITEMS_MAX 256 /* of for_each */
#define ITEM_SEPARATORS ", \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct variables {
	json_t *declared; /* the file's "vars", or NULL */
	json_t *settings;
	json_t *used; /* name to final text; null while that is being worked out */
	json_t *blanks;
	const char *each; /* the item of for_each whose stages are being expanded, or NULL */
	struct error_text *problem;
};

/* jansson 2.14 drops a character from a string, and says nothing, if an allocation fails. */
static bool
reads_alike(const json_t *root, const char *text, size_t length)
{
	json_t *again = json_loadb(text, length, 0, NULL);
	bool alike = json_equal(root, again);

	json_decref(again);
	return alike;
}

static json_t *
parse(const char *text, size_t length, struct error_text *problem)
{
	size_t mark_bytes = strlen(BYTE_ORDER_MARK);
	json_error_t error;

	if (length >= mark_bytes && memcmp(text, BYTE_ORDER_MARK, mark_bytes) == 0) {
		text += mark_bytes;
		length -= mark_bytes;
	}

	json_t *root = json_loadb(text, length, JSON_REJECT_DUPLICATES, &error);

	if (!root)
		error_text_set(
			problem, "line %d, column %d: %s%s", error.line, error.column, error.text,
			json_error_code(&error) == json_error_invalid_utf8 ? "; expected UTF-8"
									   : "");
	if (root && !reads_alike(root, text, length)) {
		error_text_set(problem, "out of memory");
		json_decref(root);
		errno = ENOMEM;
		return NULL;
	}
	return root;
}

static json_t *
read_file(const char *path, struct error_text *problem)
{
	FILE *file = fopen(path, "rbe");

	if (!file) {
		error_text_set(problem, "%s", strerror(errno));
		return NULL;
	}

	char *text = malloc(FILE_BYTES_MAX + 1);
	size_t length = text ? fread(text, 1, FILE_BYTES_MAX + 1, file) : 0;
	json_t *root = NULL;

	if (!text || ferror(file))
		error_text_set(problem, "%s", strerror(errno));
	else if (length > FILE_BYTES_MAX)
		error_text_set(problem, "expected a pipeline file of at most %s",
			       quantity_format(QUANTITY_SIZE, FILE_BYTES_MAX).text);
	else
		root = parse(text, length, problem);
	free(text);
	fclose(file);
	return root;
}

static int
suggest_name(json_t *object, const char *given, struct error_text *problem)
{
	const char *names[64];
	size_t count = 0;
	const char *name;
	json_t *value;

	json_object_foreach(object, name, value)
		if (count < COUNT_OF(names) && strcmp(name, "comment") != 0)
			names[count++] = name;
	return problem_suggest(problem, given, names, count);
}

static json_t *expand(struct variables *variables, const char *text, struct json_path path,
		      unsigned depth);

/* A new reference to the text of a variable from "vars", or NULL. */
static json_t *
evaluate(struct variables *variables, const char *name, const json_t *declared, unsigned depth)
{
	struct json_path path = json_path_key((struct json_path){ "vars" }, name);
	char text[64] = "";

	if (json_is_string(declared))
		return expand(variables, json_string_value(declared), path, depth + 1);
	json_dumpb(declared, text, sizeof(text) - 1,
		   JSON_ENCODE_ANY | JSON_REAL_PRECISION(DBL_DIG));
	return expand(variables, text, path, depth + 1);
}

static const char *
look_up(struct variables *variables, const char *name, struct json_path path, unsigned depth)
{
	json_t *value = json_object_get(variables->used, name);
	json_t *declared = json_object_get(variables->declared, name);

	if (json_is_string(value))
		return json_string_value(value);
	if (value) {
		problem_at(variables->problem, path, "the variable \"%s\" depends on itself", name);
		return NULL;
	}
	if (depth > DEPTH_MAX) {
		problem_at(variables->problem, path, "expected variables at most %d deep",
			   DEPTH_MAX);
		return NULL;
	}

	value = json_incref(json_object_get(variables->settings, name));
	if (!value && (!declared || strcmp(name, "comment") == 0)) {
		problem_at(
			variables->problem, path,
			"undefined variable \"%s\"; expected it in \"vars\" or as --set %s=VALUE",
			name, name);
		return NULL;
	}
	if (!value) {
		json_object_set_new_nocheck(variables->used, name, json_null());
		value = evaluate(variables, name, declared, depth);
		if (!value)
			return NULL;
	}
	if (json_object_set_new_nocheck(variables->used, name, value)) {
		error_text_set(variables->problem, "out of memory");
		return NULL;
	}
	return json_string_value(value);
}

/* Notes that a variable which is empty, by a setting or through others, stands at `path`. */
static int
note_blank(struct variables *variables, const char *name, struct json_path path)
{
	struct json_path declared = json_path_key((struct json_path){ "vars" }, name);
	const char *setting =
		json_object_get(variables->settings, name)
			? name
			: json_string_value(json_object_get(variables->blanks, declared.text));

	if (setting &&
	    json_object_set_new_nocheck(variables->blanks, path.text, json_string_nocheck(setting)))
		return error_text_set(variables->problem, "out of memory");
	return 0;
}

/*
 * The value of the "${name}" or "${name:-default}" at *text, which it steps over. A default is not
 * terminated, so `bytes` gives the value's length.
 */
static const char *
take_reference(struct variables *variables, const char **text, size_t *bytes, struct json_path path,
	       unsigned depth)
{
	const char *start = *text + strlen("${");
	const char *end = strchrnul(start, '}');
	const char *separator = memmem(start, (size_t)(end - start), ":-", strlen(":-"));
	const char *fallback = separator ? separator + strlen(":-") : end;
	size_t length = (size_t)((separator ? separator : end) - start);
	char name[128];

	if (!*end || length == 0 || length >= sizeof(name)) {
		problem_at(variables->problem, path,
			   "expected a variable's name and \"}\" after \"${\", or \"$${\" for a "
			   "plain \"${\"");
		return NULL;
	}
	if (memmem(fallback, (size_t)(end - fallback), "${", strlen("${"))) {
		problem_at(variables->problem, path,
			   "expected plain text after \":-\", not a variable");
		return NULL;
	}
	memcpy(name, start, length);
	name[length] = '\0';
	*text = end + 1;

	bool is_item = variables->each && depth == 0 && strcmp(name, "each") == 0;
	const char *value = is_item ? variables->each : look_up(variables, name, path, depth);

	if (!value || (!value[0] && note_blank(variables, name, path)))
		return NULL;
	*bytes = value[0] ? strlen(value) : (size_t)(end - fallback);
	return value[0] ? value : fallback;
}

/* Returns a new reference, or NULL. Paths from --set need not be UTF-8, hence "nocheck". */
static json_t *
expand(struct variables *variables, const char *text, struct json_path path, unsigned depth)
{
	char result[VALUE_BYTES_MAX] = "";
	size_t used = 0;

	while (*text) {
		const char *part = text;
		size_t length = 1;

		if (strncmp(text, "${", 2) == 0) {
			part = take_reference(variables, &text, &length, path, depth);
			if (!part)
				return NULL;
		} else {
			text += strncmp(text, "$${", 3) == 0 ? 2 : 1;
		}
		if (length >= sizeof(result) - used) {
			problem_at(variables->problem, path, "expected a string under %d bytes",
				   VALUE_BYTES_MAX);
			return NULL;
		}
		memcpy(result + used, part, length);
		used += length;
	}

	if (used)
		json_object_del(variables->blanks, path.text);

	json_t *expanded = json_stringn_nocheck(result, used);

	if (!expanded)
		error_text_set(variables->problem, "out of memory");
	return expanded;
}

static int
expand_tree(struct variables *variables, json_t *json, struct json_path path, unsigned depth)
{
	const char *key;
	size_t index;
	json_t *child;

	if (depth > DEPTH_MAX)
		return problem_at(variables->problem, path, "expected nesting at most %d deep",
				  DEPTH_MAX);
	json_array_foreach(json, index, child)
		if (expand_tree(variables, child, json_path_index(path, index), depth + 1))
			return -1;
	json_object_foreach(json, key, child)
		if (child != variables->declared && strcmp(key, "comment") != 0 &&
		    !(strcmp(key, "stages") == 0 && json_object_get(json, "for_each")) &&
		    expand_tree(variables, child, json_path_key(path, key), depth + 1))
			return -1;
	if (!json_is_string(json))
		return 0;

	json_t *expanded = expand(variables, json_string_value(json), path, 0);

	if (!expanded)
		return -1;

	int result = json_string_set_nocheck(json, json_string_value(expanded));

	json_decref(expanded);
	return result ? error_text_set(variables->problem, "out of memory") : 0;
}

/* A variable can give only text. Returns NULL for lack of memory. */
static json_t *
split_items(const char *text)
{
	json_t *items = json_array();

	while (items && *(text += strspn(text, ITEM_SEPARATORS))) {
		size_t length = strcspn(text, ITEM_SEPARATORS);

		if (json_array_append_new(items, json_stringn_nocheck(text, length))) {
			json_decref(items);
			return NULL;
		}
		text += length;
	}
	return items;
}

static int
check_items(const json_t *items, struct json_path path, struct error_text *problem)
{
	if (json_array_size(items) == 0 || json_array_size(items) > ITEMS_MAX)
		return problem_at(problem, path, "expected a list of 1 to %d items", ITEMS_MAX);
	for (size_t i = 0; i < json_array_size(items); i++) {
		const json_t *item = json_array_get(items, i);

		if (json_string_length(item) == 0)
			return problem_at(problem, json_path_index(path, i),
					  "expected a string that is not empty");
		for (size_t j = 0; j < i; j++)
			if (json_equal(item, json_array_get(items, j)))
				return problem_at(problem, path, "expected \"%s\" once",
						  json_string_value(item));
	}
	return 0;
}

static int
repeat_stages(struct variables *variables, json_t *pipeline, struct json_path path)
{
	json_t *items = json_object_get(pipeline, "for_each");
	json_t *stages = json_object_get(pipeline, "stages");

	if (!items || !stages)
		return 0;
	if (json_is_string(items) &&
	    json_object_set_new(pipeline, "for_each",
				items = split_items(json_string_value(items))))
		return error_text_set(variables->problem, "out of memory");
	if (check_items(items, json_path_key(path, "for_each"), variables->problem))
		return -1;

	json_t *repeats = json_array();
	int result = 0;

	for (size_t i = 0; i < json_array_size(items) && !result; i++) {
		variables->each = json_string_value(json_array_get(items, i));
		result = json_array_append_new(repeats, json_deep_copy(stages))
				 ? error_text_set(variables->problem, "out of memory")
				 : expand_tree(variables, json_array_get(repeats, i),
					       json_path_key(path, "stages"), 3);
	}
	json_object_set_new(pipeline, "stages", repeats);
	return result;
}

static int
repeat_pipelines(struct variables *variables, const json_t *pipelines)
{
	for (size_t i = 0; i < json_array_size(pipelines); i++)
		if (repeat_stages(variables, json_array_get(pipelines, i),
				  json_path_index((struct json_path){ "pipelines" }, i)))
			return -1;
	return 0;
}

static int
check_declared(json_t *declared, struct error_text *problem)
{
	struct json_path path = { "vars" };
	const char *name;
	json_t *value;

	if (declared && !json_is_object(declared))
		return problem_at(problem, path, "expected an object");
	json_object_foreach(declared, name, value)
		if (!json_is_string(value) && !json_is_number(value) && !json_is_boolean(value) &&
		    strcmp(name, "comment") != 0)
			return problem_at(problem, json_path_key(path, name),
					  "expected a string, a number, true or false");
	return 0;
}

static int
read_settings(struct variables *variables, const char *const *settings, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		const char *equals = strchr(settings[i], '=');

		if (!equals || equals == settings[i])
			return error_text_set(variables->problem, "--set %s: expected NAME=VALUE",
					      settings[i]);
		if (json_object_setn_new_nocheck(variables->settings, settings[i],
						 (size_t)(equals - settings[i]),
						 json_string_nocheck(equals + 1)))
			return error_text_set(variables->problem, "out of memory");
	}
	return 0;
}

static int
check_settings_used(const struct variables *variables)
{
	const char *name;
	json_t *value;

	json_object_foreach(variables->settings, name, value)
		if (!json_object_get(variables->used, name)) {
			error_text_set(variables->problem, "--set %s: nothing uses ${%s}", name,
				       name);
			return suggest_name(variables->used, name, variables->problem);
		}
	return 0;
}

json_t *
document_load(const char *path, const char *const *settings, unsigned setting_count,
	      json_t **blanks, struct error_text *problem)
{
	json_t *root = read_file(path, problem);

	if (!root)
		return NULL;

	struct variables variables = {
		.declared = json_object_get(root, "vars"),
		.settings = json_object(),
		.used = json_object(),
		.blanks = *blanks = json_object(),
		.problem = problem,
	};

	if (check_declared(variables.declared, problem) ||
	    read_settings(&variables, settings, setting_count) ||
	    expand_tree(&variables, root, (struct json_path){ "" }, 0) ||
	    repeat_pipelines(&variables, json_object_get(root, "pipelines")) ||
	    check_settings_used(&variables)) {
		json_decref(root);
		root = NULL;
	}
	json_decref(variables.settings);
	json_decref(variables.used);
	return root;
}
