#include "shell_stage.h"

#include <paths.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "frames.h"
#include "pipeline/fd/command.h"

struct shell {
	struct stream *stream; /* until it is answered */
	struct command command;
	struct frame_reader reader;
	struct fd_source source;
	struct fd_source_set sources;
	struct error_text failure; /* empty until it fails */
};

struct shell_job shell_job;

static void
shell_open(struct stage *stage, struct stream *stream)
{
	const char *login_shell = getenv("SHELL");
	const char *program = login_shell ? login_shell : _PATH_BSHELL;
	char *const words[] = { basename(program), "-c", shell_job.command, NULL };
	struct shell *shell = stage->state;
	struct error_text problem;

	close(shell_job.connected_fd);
	if (command_start(&shell->command, stage, program, words, CHILD_STANDARD_FDS, &problem)) {
		command_close(&shell->command);
		stream_answer(stream, problem.text);
		return;
	}
	/* Input for a command that has closed its own is then discarded. */
	close(shell->command.input_reader);
	shell->command.input_reader = -1;
	shell->stream = stream;
	shell->reader.sinks[FRAME_INPUT] = &shell->command.input;
	shell->source =
		(struct fd_source){ &shell->sources, stream_open(stage, &stream->origin, NULL) };
	if (!shell->source.stream)
		error_text_keep_first(&shell->failure, "out of memory");
	else if (fd_source_flush(&shell->source))
		fd_source_put(&shell->source, "", 0);
}

static unsigned
shell_push(struct stage *stage, struct stream *stream, const struct message *messages,
	   unsigned count)
{
	struct shell *shell = stage->state;

	return shell->failure.text[0] ? count
				      : frames_push(&shell->reader, stream, messages, count);
}

static void
shell_end(struct stage *stage, struct stream *stream)
{
	struct shell *shell = stage->state;

	error_text_keep_first(&shell->failure, stream_failure(stream));
}

/* As with sshd, what the command has left running in the background goes on. */
static void
pass_exit_status(struct shell *shell)
{
	int status = child_release(&shell->command.child);
	const uint8_t frame[] = { FRAME_EXIT,
				  (uint8_t)(WIFSIGNALED(status) ? 128 + WTERMSIG(status)
								: WEXITSTATUS(status)) };

	command_close(&shell->command);
	fd_source_put(&shell->source, frame, sizeof(frame));
}

/* Returns whether it got anything done. */
static bool
pass_on(struct shell *shell)
{
	struct command *command = &shell->command;
	bool busy = frames_read(&shell->source, &command->outputs[0], FRAME_OUTPUT) > 0;

	busy |= frames_read(&shell->source, &command->outputs[1], FRAME_ERRORS) > 0;
	if (command_has_exited(command) && !watch_is_open(&command->outputs[0]) &&
	    !watch_is_open(&command->outputs[1]) && fd_source_flush(&shell->source))
		pass_exit_status(shell);
	if (!command->child.pid && fd_source_flush(&shell->source))
		stream_end(shell->source.stream, NULL);
	return busy;
}

static void
stop(struct shell *shell)
{
	struct error_text ending;

	if (shell->source.stream)
		stream_end(shell->source.stream, shell->failure.text);
	if (shell->command.child.pid && command_stop(&shell->command)) {
		child_finish(&shell->command.child, &ending);
		command_close(&shell->command);
	}
}

static bool
shell_poll(struct stage *stage)
{
	struct shell *shell = stage->state;
	const char *failure = shell->failure.text[0] ? shell->failure.text : NULL;
	bool busy = false;

	if (!shell->stream)
		return false;
	if (failure)
		stop(shell);
	else
		busy = pass_on(shell);
	fd_sink_poll(&shell->command.input, shell->stream);
	if (shell->command.child.pid || shell->source.stream || !(failure || shell->stream->ended))
		return busy;
	stream_answer(shell->stream, failure);
	shell->stream = NULL;
	return true;
}

static void
shell_answered(struct stage *stage, struct stream *stream)
{
	struct shell *shell = stage->state;

	fd_source_close(&shell->source);
	error_text_keep_first(&shell->failure, stream_failure(stream));
}

static void
shell_close(struct stage *stage)
{
	struct shell *shell = stage->state;

	fd_source_close(&shell->source);
	if (shell->stream)
		command_close(&shell->command);
}

const struct stage_type shell_stage = {
	.name = "shell",
	.roles = STAGE_MIDDLE,
	.options = (const struct option_spec[]){ { 0 } },
	.state_bytes = sizeof(struct shell),
	.close = shell_close,
	.poll = shell_poll,
	.open = shell_open,
	.push = shell_push,
	.end = shell_end,
	.answered = shell_answered,
};
