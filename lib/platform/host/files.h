/* Reading /sys and /proc under a host's root. What cannot be read is absent. */
#ifndef PLATFORM_HOST_FILES_H
#define PLATFORM_HOST_FILES_H

#include <glob.h>
#include <stdio.h>

#include "platform/host/checks.h"

struct files_text {
	char text[256];
};

FILE *files_open(const struct host *host, const char *format, ...) HOST_FORMAT(2);

/* As access(), for the effective user. */
bool files_allow(const struct host *host, int mode, const char *format, ...) HOST_FORMAT(3);

/* What follows `key` and blanks on the first line that starts with it, or "". */
struct files_text files_value(const struct host *host, const char *key, const char *format, ...)
	HOST_FORMAT(3);

/* Decimal or 0x..., or -1. */
long files_number(const struct host *host, const char *format, ...) HOST_FORMAT(2);

/* The last part of a symbolic link's target, or "". */
struct files_text files_link(const struct host *host, const char *format, ...) HOST_FORMAT(2);

/* The paths that match a pattern, sorted. Free them with globfree(). */
glob_t files_list(const struct host *host, const char *format, ...) HOST_FORMAT(2);

/* The last part of the first path that matches, or "". */
struct files_text files_first(const struct host *host, const char *format, ...) HOST_FORMAT(2);

#endif
