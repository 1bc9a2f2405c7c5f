#include "platform/eal/log.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <rte_log.h>

#include "support/error.h"

/* The first lines name the cause; later ones only pass the failure up. */
#define KEPT_BYTES 600

/* The stream is never closed: other threads, and DPDK's libraries, may keep pointers to it. */
static FILE *log_stream;
static FILE *_Atomic log_destination; /* or NULL */
static bool taken_over;

static _Thread_local bool keeping;
static char kept[KEPT_BYTES + 1];

static ssize_t
write_log(void *unused, const char *text, size_t length)
{
	FILE *destination = log_destination;

	(void)unused;
	if (keeping && rte_log_cur_msg_loglevel() <= (int)RTE_LOG_ERR) {
		size_t used = strlen(kept);

		snprintf(kept + used, sizeof(kept) - used, "%.*s", (int)length, text);
	}
	if (destination) {
		fwrite(text, 1, length, destination);
		fflush(destination);
	}
	return (ssize_t)length;
}

static bool
open_log_stream(void)
{
	if (log_stream)
		return true;
	log_stream = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = write_log });
	if (log_stream)
		setvbuf(log_stream, NULL, _IONBF, 0);
	return log_stream != NULL;
}

int
eal_log_take_over(bool to_stderr)
{
	if (!open_log_stream())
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
	if (!taken_over && open_log_stream()) {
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
		line = skip(line, "EAL: ");
		if (strstr(error_last(), line))
			continue;
		error_set(status, "%s%s%s", error_last(), separator, line);
		separator = "; ";
	}
	return *separator == ';' ? error_set(status, "%s)", error_last()) : status;
}
