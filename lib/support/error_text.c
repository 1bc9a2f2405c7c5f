#include "support/error_text.h"

#include <stdio.h>
#include <string.h>

int
error_text_vappend(struct error_text *error, const char *format, va_list arguments)
{
	size_t used = strlen(error->text);

	vsnprintf(error->text + used, sizeof(error->text) - used, format, arguments);
	/* Paths, keys and a peer's reasons must not break the line or drive the terminal. */
	for (char *next = error->text + used; *next; next++)
		if ((unsigned char)*next < ' ' || *next == '\x7f')
			*next = '?';
	return -1;
}

int
error_text_vset(struct error_text *error, const char *format, va_list arguments)
{
	error->text[0] = '\0';
	return error_text_vappend(error, format, arguments);
}

int
error_text_set(struct error_text *error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	error_text_vset(error, format, arguments);
	va_end(arguments);
	return -1;
}

int
error_text_append(struct error_text *error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	error_text_vappend(error, format, arguments);
	va_end(arguments);
	return -1;
}

void
error_text_keep_first(struct error_text *error, const char *text)
{
	if (text && !error->text[0])
		error_text_set(error, "%s", text);
}
