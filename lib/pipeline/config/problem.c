#include "pipeline/config/problem.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#define COMPARED_BYTES 64

int
problem_at(struct error_text *problem, struct json_path path, const char *format, ...)
{
	va_list arguments;

	error_text_set(problem, "%s: ", path.text[0] ? path.text : "top level");
	va_start(arguments, format);
	error_text_vappend(problem, format, arguments);
	va_end(arguments);
	return -1;
}

struct json_path
json_path_key(struct json_path parent, const char *key)
{
	size_t used = strlen(parent.text);

	snprintf(parent.text + used, sizeof(parent.text) - used, "%s%s", used ? "." : "", key);
	return parent;
}

struct json_path
json_path_index(struct json_path parent, size_t index)
{
	size_t used = strlen(parent.text);

	snprintf(parent.text + used, sizeof(parent.text) - used, "[%zu]", index);
	return parent;
}

/* Levenshtein's, ignoring case. */
static size_t
edit_distance(const char *from, const char *to)
{
	size_t to_length = strnlen(to, COMPARED_BYTES);
	size_t row[COMPARED_BYTES + 1] = { 0 };

	for (size_t j = 0; j <= to_length; j++)
		row[j] = j;
	for (size_t i = 0; from[i] && i < COMPARED_BYTES; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 0; j < to_length; j++) {
			size_t replaced = diagonal + (strncasecmp(&from[i], &to[j], 1) != 0);

			diagonal = row[j + 1];

			size_t added_or_dropped = MIN(diagonal, row[j]) + 1;

			row[j + 1] = MIN(replaced, added_or_dropped);
		}
	}
	return row[to_length];
}

int
problem_suggest(struct error_text *problem, const char *given, const char *const *names,
		size_t count)
{
	size_t least = SIZE_MAX;
	const char *nearest = NULL;

	for (size_t i = 0; i < count; i++) {
		size_t distance = edit_distance(given, names[i]);

		if (distance < least) {
			least = distance;
			nearest = names[i];
		}
	}
	if (nearest && least <= MAX(strlen(given) / 3, 2) && least < strlen(given))
		return error_text_append(problem, "; did you mean \"%s\"?", nearest);
	for (size_t i = 0; i < count; i++)
		error_text_append(problem, "%s\"%s\"",
				  i == 0 ? "; expected " : (i + 1 < count ? ", " : " or "),
				  names[i]);
	return -1;
}
