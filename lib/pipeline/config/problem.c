#include "pipeline/config/problem.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "support/edit_distance.h"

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
