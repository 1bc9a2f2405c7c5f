#include "app/perf/options/text_file.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FILE_BYTES_MAX (1u << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* `text` has room for FILE_BYTES_MAX and a terminator. */
static bool
load(const char *path, char *text, struct complaint *complaint)
{
	FILE *file = fopen(path, "re");

	if (!file)
		return complain(complaint, "%s: %s", path, strerror(errno));

	size_t length = fread(text, 1, FILE_BYTES_MAX + 1, file);
	int error = ferror(file) ? errno : 0;

	fclose(file);
	if (error)
		return complain(complaint, "%s: %s", path, strerror(error));
	if (length > FILE_BYTES_MAX)
		return complain(complaint, "%s: longer than 1MiB", path);
	if (memchr(text, '\0', length))
		return complain(complaint, "%s: expected text in UTF-8 or ASCII", path);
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
text_file_read(const char *path, line_reader *read_line, void *context, struct complaint *complaint)
{
	char *text = malloc(FILE_BYTES_MAX + 1);

	if (!text)
		return complain(complaint, "out of memory");

	bool ok = load(path, text, complaint);
	char *rest = text;

	if (ok && strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		rest += strlen(BYTE_ORDER_MARK);
	for (unsigned number = 1; ok && rest; number++) {
		char *line = trim(take_line(&rest));
		struct complaint cause;

		if (*line && !read_line(context, line, &cause))
			ok = complain(complaint, "%s:%u: %s", path, number, cause.text);
	}
	free(text);
	return ok;
}
