#include "support/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_error[1024];

int
error_set(int code, const char *format, ...)
{
	char text[sizeof(last_error)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	memcpy(last_error, text, strlen(text) + 1);
	return code;
}

const char *
error_last(void)
{
	return last_error;
}

void
error_clear(void)
{
	last_error[0] = '\0';
}
