/*
 * The far end's middle stage, for one sender. It runs a command in the user's shell, as sshd does,
 * and passes on its output, its errors and its exit status. If the connection fails it stops the
 * command, before that sees the end of its input.
 */
#ifndef RSH_SHELL_STAGE_H
#define RSH_SHELL_STAGE_H

#include "pipeline/stage.h"

struct shell_job {
	char *command;
	int connected_fd; /* it is closed when the sender connects */
};

extern const struct stage_type shell_stage;

/* Set it before the run. Unlike a pipeline's strings, it may be long and need not be UTF-8. */
extern struct shell_job shell_job;

#endif
