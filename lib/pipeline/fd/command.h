/* A child whose standard streams are pipes on the poll loop. Only its start and a close block. */
#ifndef PIPELINE_FD_COMMAND_H
#define PIPELINE_FD_COMMAND_H

#include "pipeline/fd/fd_sink.h"
#include "pipeline/file/child.h"

struct command {
	struct stage *stage;
	struct child child; /* its `pid` is 0 once it is finished */
	struct watch exit;
	struct fd_sink input;
	int input_reader; /* the pipe's other end, which shows what was left unread; or -1 */
	struct watch outputs[2]; /* standard output and error */
	uint64_t kill_ns; /* 0 until it is stopped */
	uint64_t scan_ns; /* when to look at its session again */
};

/*
 * The command must be zeroed. Its first `pipe_count` standard streams are pipes, and the others
 * this process's. Returns 0, or -1 with the cause in `problem`. Either way, close it.
 */
int command_start(struct command *command, struct stage *stage, const char *program,
		  char *const *words, int pipe_count, struct error_text *problem);

static inline bool
command_has_exited(const struct command *command)
{
	return command->exit.is_readable;
}

/* Whether it has failed, or it and all that it started have exited. Ask in every turn. */
bool command_has_ended(struct command *command);

/*
 * Sends its session SIGTERM, and SIGKILL if that does not end it soon. Returns whether it has
 * ended. Call it in every turn until then.
 */
bool command_stop(struct command *command);

bool command_has_unread_input(const struct command *command);

/* Stops it unless it is finished, and closes its pipes. */
void command_close(struct command *command);

#endif
