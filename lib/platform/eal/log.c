#include "platform/eal/log.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <rte_log.h>

#include "support/error.h"

/* The first lines name the cause; later ones only pass the failure up. */
#define KEPT_BYTES 600

/* No stream is ever closed: other threads, and DPDK's libraries, may keep pointers to them. */
static FILE *log_stream, *stdout_stand_in, *stderr_stand_in;
static FILE *real_stdout, *real_stderr;
static FILE *_Atomic log_destination; /* or NULL */
static bool taken_over;

static _Thread_local bool keeping;
static _Thread_local bool diverted;
static char kept[KEPT_BYTES + 1];

static void
keep(const char *text, size_t length)
{
	size_t used = strlen(kept);

	snprintf(kept + used, sizeof(kept) - used, "%.*s", (int)length, text);
}

static ssize_t
pass_on(FILE *destination, const char *text, size_t length)
{
	if (!destination)
		return (ssize_t)length;
	length = fwrite(text, 1, length, destination);
	return fflush(destination) == 0 ? (ssize_t)length : 0;
}

static ssize_t
write_log(void *unused, const char *text, size_t length)
{
	(void)unused;
	if (keeping && rte_log_cur_msg_loglevel() <= (int)RTE_LOG_ERR)
		keep(text, length);
	pass_on(log_destination, text, length);
	return (ssize_t)length;
}

static ssize_t
write_stdout(void *unused, const char *text, size_t length)
{
	(void)unused;
	return pass_on(diverted ? NULL : real_stdout, text, length);
}

static ssize_t
write_stderr(void *unused, const char *text, size_t length)
{
	(void)unused;
	if (!diverted)
		return pass_on(real_stderr, text, length);
	keep(text, length);
	return (ssize_t)length;
}

static bool
open_stream(FILE **stream, cookie_write_function_t *write)
{
	if (*stream)
		return true;
	*stream = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = write });
	if (*stream)
		setvbuf(*stream, NULL, _IONBF, 0);
	return *stream != NULL;
}

int
eal_log_take_over(bool to_stderr)
{
	if (!open_stream(&log_stream, write_log) || !open_stream(&stdout_stand_in, write_stdout) ||
	    !open_stream(&stderr_stand_in, write_stderr))
		return error_set(-ENOMEM, "out of memory");
	log_destination = to_stderr ? stderr : NULL;
	rte_openlog_stream(log_stream);
	taken_over = true;
	return 0;
}

void
eal_log_forget(void)
{
	kept[0] = '\0';
}

void
eal_log_begin(void)
{
	eal_log_forget();
	keeping = true;
	if (!taken_over && open_stream(&log_stream, write_log)) {
		log_destination = rte_log_get_stream();
		rte_openlog_stream(log_stream);
	}
}

/* DPDK closes its default stream in the end, so that one must not be set by name. */
static void
give_log_back(void)
{
	rte_openlog_stream(NULL);
	if (rte_log_get_stream() != log_destination)
		rte_openlog_stream(log_destination);
}

static const char *
skip(const char *line, const char *prefix)
{
	return strncmp(line, prefix, strlen(prefix)) == 0 ? line + strlen(prefix) : line;
}

int
eal_log_end(int status)
{
	const char *separator = " (DPDK: ";
	char *rest;

	keeping = false;
	if (!taken_over && log_stream)
		give_log_back();
	if (status >= 0)
		return status;
	for (const char *line = strtok_r(kept, "\n", &rest); line;
	     line = strtok_r(NULL, "\n", &rest)) {
		line = skip(skip(skip(line, "weft: "), "EAL: "), "FATAL: ");
		if (strstr(error_last(), line))
			continue;
		error_set(status, "%s%s%s", error_last(), separator, line);
		separator = "; ";
	}
	return *separator == ';' ? error_set(status, "%s)", error_last()) : status;
}

/* glibc lets a program assign these. The descriptors, which every thread shares, stay untouched. */
void
eal_log_divert_standard_streams(void)
{
	real_stdout = stdout;
	real_stderr = stderr;
	diverted = true;
	stdout = stdout_stand_in;
	stderr = stderr_stand_in;
}

void
eal_log_restore_standard_streams(void)
{
	stdout = real_stdout;
	stderr = real_stderr;
	diverted = false;
}
