#include "platform/host/files.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Declares `path`, from the calling function's `host`, `format` and further arguments. */
#define COMPOSE(path) \
	char path[PATH_MAX]; \
	va_list arguments; \
	va_start(arguments, format); \
	compose(path, host, format, arguments); \
	va_end(arguments)

static __attribute__((format(printf, 3, 0))) void
compose(char *path, const struct host *host, const char *format, va_list arguments)
{
	int used = snprintf(path, PATH_MAX / 2, "%.*s", PATH_MAX / 2 - 1, host->root);

	vsnprintf(path + used, PATH_MAX - used, format, arguments);
}

static struct files_text
first_line_of(const char *text)
{
	struct files_text line;

	snprintf(line.text, sizeof(line.text), "%.*s", (int)strcspn(text, "\n"), text);
	return line;
}

static struct files_text
read_value(const char *path, const char *key)
{
	struct files_text value = { "" };
	FILE *file = fopen(path, "re");
	char line[sizeof(value.text)];

	if (!file)
		return value;
	while (fgets(line, sizeof(line), file)) {
		if (strncmp(line, key, strlen(key)) != 0)
			continue;
		value = first_line_of(line + strlen(key) + strspn(line + strlen(key), " \t"));
		break;
	}
	fclose(file);
	return value;
}

static glob_t
list(const char *pattern)
{
	glob_t paths = { 0 };

	/* If it fails, it has found fewer or none. */
	glob(pattern, 0, NULL, &paths);
	return paths;
}

FILE *
files_open(const struct host *host, const char *format, ...)
{
	COMPOSE(path);
	return fopen(path, "re");
}

bool
files_allow(const struct host *host, int mode, const char *format, ...)
{
	COMPOSE(path);
	return faccessat(AT_FDCWD, path, mode, AT_EACCESS) == 0;
}

struct files_text
files_value(const struct host *host, const char *key, const char *format, ...)
{
	COMPOSE(path);
	return read_value(path, key);
}

long
files_number(const struct host *host, const char *format, ...)
{
	COMPOSE(path);

	struct files_text value = read_value(path, "");

	return *value.text ? strtol(value.text, NULL, 0) : -1;
}

struct files_text
files_link(const struct host *host, const char *format, ...)
{
	char target[PATH_MAX] = "";

	COMPOSE(path);
	return first_line_of(readlink(path, target, sizeof(target) - 1) > 0 ? basename(target)
									    : "");
}

glob_t
files_list(const struct host *host, const char *format, ...)
{
	COMPOSE(pattern);
	return list(pattern);
}

struct files_text
files_first(const struct host *host, const char *format, ...)
{
	COMPOSE(pattern);

	glob_t paths = list(pattern);
	struct files_text name = first_line_of(paths.gl_pathc ? basename(paths.gl_pathv[0]) : "");

	globfree(&paths);
	return name;
}
