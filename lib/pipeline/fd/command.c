#include "pipeline/fd/command.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Four times the default. More would soon use up what an ordinary user's pipes may have in all. */
#define PIPE_BYTES (256 << 10)

/* Only a search of /proc finds what a command has left running. */
#define SCAN_EVERY_NS (50 * MS_NS)

/* Gives the child's end in `theirs`. Returns 0 or -errno. */
static int
open_pipe(struct command *command, int standard_fd, int *theirs)
{
	bool is_input = standard_fd == STDIN_FILENO;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return -errno;
	*theirs = ends[!is_input];
	fcntl(ends[is_input], F_SETPIPE_SZ, PIPE_BYTES);
	fcntl(ends[is_input], F_SETFL, O_NONBLOCK);
	return watch_open(is_input ? &command->input.watch : &command->outputs[standard_fd - 1],
			  command->stage, ends[is_input]);
}

int
command_start(struct command *command, struct stage *stage, const char *program, char *const *words,
	      int pipe_count, struct error_text *problem)
{
	struct child_options options = { program, words, { -1, -1, -1 }, stage_thread_cpus(stage) };
	int *theirs = options.fds;
	int error = 0;

	command->stage = stage;
	for (int fd = 0; fd < pipe_count && !error; fd++)
		error = open_pipe(command, fd, &theirs[fd]);
	command->input_reader = theirs[STDIN_FILENO];

	bool started = !error && child_start(&command->child, &options, problem) == 0;

	if (started)
		error = watch_open(&command->exit, stage,
				   (int)syscall(SYS_pidfd_open, command->child.pid, 0));
	for (int fd = STDOUT_FILENO; fd < CHILD_STANDARD_FDS; fd++)
		if (theirs[fd] >= 0)
			close(theirs[fd]);
	if (error)
		return error_text_set(problem, "cannot run %s: %s", program, strerror(-error));
	return started ? 0 : -1;
}

static bool
scan_is_due(struct command *command)
{
	if (!command_has_exited(command) || !stage_time_has_come(command->stage, command->scan_ns))
		return false;
	command->scan_ns = stage_now_ns(command->stage) + SCAN_EVERY_NS;
	stage_time_has_come(command->stage, command->scan_ns);
	return true;
}

bool
command_has_ended(struct command *command)
{
	return scan_is_due(command) && child_ends_within(&command->child, 0);
}

bool
command_stop(struct command *command)
{
	if (!command->kill_ns) {
		command->kill_ns = stage_now_ns(command->stage) + CHILD_GRACE_MS * MS_NS;
		child_signal(&command->child, SIGTERM);
	}
	if (stage_time_has_come(command->stage, command->kill_ns)) {
		command->kill_ns = UINT64_MAX;
		child_signal(&command->child, SIGKILL);
	}
	return scan_is_due(command) && !child_signal(&command->child, 0);
}

bool
command_has_unread_input(const struct command *command)
{
	int bytes = 0;

	ioctl(command->input_reader, FIONREAD, &bytes);
	return bytes > 0;
}

void
command_close(struct command *command)
{
	struct error_text ending;

	/* It is ended before its input is, which it would take for a complete stream. */
	if (command->child.pid) {
		child_stop(&command->child);
		child_finish(&command->child, &ending);
	}
	watch_close(&command->exit);
	watch_close(&command->input.watch);
	for (size_t i = 0; i < COUNT_OF(command->outputs); i++)
		watch_close(&command->outputs[i]);
	if (command->input_reader >= 0)
		close(command->input_reader);
	command->input_reader = -1;
}
