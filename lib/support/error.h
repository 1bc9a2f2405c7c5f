/*
 * The text behind weft_last_error(). Set-up code only: the data path returns errno alone. Code that
 * uses libweft keeps its own errors in a struct error_text.
 */
#ifndef SUPPORT_ERROR_H
#define SUPPORT_ERROR_H

/* Records the cause for this thread and returns `code`. Arguments may include error_last(). */
int error_set(int code, const char *format, ...) __attribute__((format(printf, 2, 3)));

const char *error_last(void);
void error_clear(void);

#endif
