/* What went wrong, as one line for the user. */
#ifndef SUPPORT_ERROR_TEXT_H
#define SUPPORT_ERROR_TEXT_H

#include <stdarg.h>

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

struct error_text {
	char text[1024];
};

/* Each returns -1. A long text is cut short, and control characters become '?'. */
int error_text_set(struct error_text *error, const char *format, ...) PRINTF_LIKE(2);
int error_text_append(struct error_text *error, const char *format, ...) PRINTF_LIKE(2);
int error_text_vset(struct error_text *error, const char *format, va_list arguments)
	__attribute__((format(printf, 2, 0)));
int error_text_vappend(struct error_text *error, const char *format, va_list arguments)
	__attribute__((format(printf, 2, 0)));

/* Sets it to `text`, unless that is NULL or it has one already. */
void error_text_keep_first(struct error_text *error, const char *text);

#endif
