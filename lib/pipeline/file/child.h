/*
 * A command that a `run` stage has started. It has a session of its own, so that it and all that it
 * starts can be awaited and ended together. Its process group is killed when this process ends,
 * however it does.
 *
 * These calls block. Those that return int give -1 with the cause in `problem`.
 */
#ifndef PIPELINE_FILE_CHILD_H
#define PIPELINE_FILE_CHILD_H

#include <jansson.h>
#include <stdbool.h>
#include <sys/types.h>

#include "pipeline/config/problem.h"

struct child {
	const char *name;
	pid_t pid;
	int lifeline[2];
};

/*
 * `words` ends with NULL, and must outlive the child. Its `standard_fd`, 0 or 1, is a pipe, whose
 * other end is returned, non-blocking. If the pipe is not its input, /dev/null is.
 */
int child_start(struct child *child, char *const *words, int standard_fd,
		struct error_text *problem);

/* Whether it has failed, or it and all that it started have exited: they may have work in hand. */
bool child_ends_within(const struct child *child, int timeout_ms);

/* Sends its session SIGTERM, and SIGKILL if that has not ended it soon after. */
void child_stop(const struct child *child);

/* Kills what is left of its session, and lets go of it. Returns 0 if its exit status was 0. */
int child_finish(struct child *child, struct error_text *problem);

/* A copy of a list of words, for one free(). NULL without memory. */
char **child_copy_words(const json_t *words);

#endif
