/*
 * A command that a stage has started. It has a session of its own, so that it and all that it
 * starts can be awaited and ended together. Its process group is killed when this process ends,
 * however it does.
 *
 * These calls block. Those that return int give -1 with the cause in `problem`.
 */
#ifndef PIPELINE_FILE_CHILD_H
#define PIPELINE_FILE_CHILD_H

#include <jansson.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/types.h>

#include "pipeline/config/problem.h"

#define CHILD_STANDARD_FDS 3

/* From SIGTERM to SIGKILL. */
#define CHILD_GRACE_MS 2000

struct child {
	const char *name;
	pid_t pid; /* 0 unless it has started, and is neither finished nor released */
	int lifeline[2];
};

struct child_options {
	const char *program; /* it must outlive the child */
	char *const *words; /* and then NULL */
	/* It gets copies. For -1, its input is /dev/null, and an output is this process's. */
	int fds[CHILD_STANDARD_FDS];
	const cpu_set_t *cpus; /* or NULL for those of this thread */
};

int child_start(struct child *child, const struct child_options *options,
		struct error_text *problem);

/* Signals its whole session, and returns whether any process of that runs. 0 only asks. */
bool child_signal(const struct child *child, int number);

/* Whether it has failed, or it and all that it started have exited: they may have work in hand. */
bool child_ends_within(const struct child *child, int timeout_ms);

/* Sends its session SIGTERM, and SIGKILL if that has not ended it soon after. */
void child_stop(const struct child *child);

/* Kills what is left of its session, and lets go of it. Returns 0 if its exit status was 0. */
int child_finish(struct child *child, struct error_text *problem);

/* In place of that, once it has exited: leaves its session running. Returns its wait status. */
int child_release(struct child *child);

/* A copy of a list of words, for one free(). NULL without memory. */
char **child_copy_words(const json_t *words);

#endif
