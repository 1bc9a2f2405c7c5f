#include "app/perf/options/text_file.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/units.h"

#define FILE_BYTES_MAX MIB
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* `text` has room for FILE_BYTES_MAX and a terminator. */
static bool
load(const char *path, char *text, struct error_text *error)
{
	FILE *file = fopen(path, "re");

	if (!file)
		return reject(error, "%s: %s", path, strerror(errno));

	size_t length = fread(text, 1, FILE_BYTES_MAX + 1, file);
	int cause = ferror(file) ? errno : 0;

	fclose(file);
	if (cause)
		return reject(error, "%s: %s", path, strerror(cause));
	if (length > FILE_BYTES_MAX)
		return reject(error, "%s: longer than 1MiB", path);
	if (memchr(text, '\0', length))
		return reject(error, "%s: expected text in UTF-8 or ASCII", path);
	text[length] = '\0';
	return true;
}

static char *
trim(char *line)
{
	size_t length = strcspn(line, "#");

	while (length > 0 && isspace((unsigned char)line[length - 1]))
		length--;
	line[length] = '\0';
	return line + strspn(line, " \t");
}

/* A line ends with LF, CR LF or CR. */
static char *
take_line(char **rest)
{
	char *end = *rest + strcspn(*rest, "\r\n");
	bool pair = end[0] == '\r' && end[1] == '\n';
	char *line = strsep(rest, "\r\n");

	if (pair)
		(*rest)++;
	return line;
}

bool
text_file_read(const char *path, line_reader *read_line, void *context, struct error_text *error)
{
	char *text = malloc(FILE_BYTES_MAX + 1);

	if (!text)
		return reject(error, "out of memory");

	bool ok = load(path, text, error);
	char *rest = text;

	if (ok && strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		rest += strlen(BYTE_ORDER_MARK);
	for (unsigned number = 1; ok && rest; number++) {
		char *line = trim(take_line(&rest));
		struct error_text cause;

		if (*line && !read_line(context, line, &cause))
			ok = reject(error, "%s:%u: %s", path, number, cause.text);
	}
	free(text);
	return ok;
}
