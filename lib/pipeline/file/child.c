#include "pipeline/file/child.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define STOP_GRACE_MS 2000
#define POLL_MAX_MS 20

/* Returns an errno. */
static int
spawn(struct child *child, char *const *words, int pipe_fd, int standard_fd)
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t signals;

	/* It must inherit neither the I/O thread's mask nor the signals that weft ignores. */
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);
	sigemptyset(&signals);
	posix_spawnattr_setsigmask(&attributes, &signals);
	sigfillset(&signals);
	posix_spawnattr_setsigdefault(&attributes, &signals);
	posix_spawn_file_actions_init(&actions);

	int error = posix_spawn_file_actions_adddup2(&actions, pipe_fd, standard_fd);

	if (!error && standard_fd != STDIN_FILENO)
		error = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null",
							 O_RDONLY, 0);
	/* DPDK opens its devices without O_CLOEXEC. */
	if (!error)
		error = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	if (!error)
		error = posix_spawnp(&child->pid, words[0], &actions, &attributes, words, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return error;
}

/*
 * When one end of a pipe closes, the kernel signals the owner of the other. With both ends held
 * here, the child's process group is killed even after kill -9, which no exit handler would see.
 * PR_SET_PDEATHSIG would reach only the child itself. Returns an errno.
 */
static int
arm_lifeline(const struct child *child)
{
	for (int end = 0; end < 2; end++)
		if (fcntl(child->lifeline[end], F_SETOWN, -child->pid) ||
		    fcntl(child->lifeline[end], F_SETSIG, SIGKILL) ||
		    fcntl(child->lifeline[end], F_SETFL, O_ASYNC))
			return errno;
	return 0;
}

static void
close_if_open(int fd)
{
	if (fd >= 0)
		close(fd);
}

int
child_start(struct child *child, char *const *words, int standard_fd, struct error_text *problem)
{
	int ends[2] = { -1, -1 };

	*child = (struct child){ words[0], .lifeline = { -1, -1 } };

	int error = pipe2(child->lifeline, O_CLOEXEC) || pipe2(ends, O_CLOEXEC) ? errno : 0;
	/* A pipe's ends are numbered as standard input and output are. */
	int ours = ends[!standard_fd];

	if (!error)
		error = spawn(child, words, ends[standard_fd], standard_fd);
	if (!error)
		error = arm_lifeline(child);
	if (!error && fcntl(ours, F_SETFL, O_NONBLOCK))
		error = errno;
	close_if_open(ends[standard_fd]);
	if (!error)
		return ours;
	child_finish(child, problem);
	close_if_open(ours);
	return error_text_set(problem, "cannot run %s: %s", words[0], strerror(error));
}

/* One that has exited stays in its session until somebody waits for it. */
static bool
is_running(pid_t pid)
{
	struct pollfd exit = { (int)syscall(SYS_pidfd_open, pid, 0), POLLIN };
	bool running = exit.fd >= 0 && poll(&exit, 1, 0) == 0;

	close_if_open(exit.fd);
	return running;
}

/*
 * Programs such as timeout(1) leave the process group, but not the session. Returns whether any
 * process of it runs. The signal 0 only asks that.
 */
static bool
signal_session(const struct child *child, int number)
{
	DIR *processes = opendir("/proc");
	bool any = false;

	kill(-child->pid, number);
	for (struct dirent *entry; processes && (entry = readdir(processes));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		if (pid <= 0 || getsid(pid) != child->pid || !is_running(pid))
			continue;
		any = true;
		if (getpgid(pid) != child->pid)
			kill(pid, number);
	}
	if (processes)
		closedir(processes);
	return any;
}

static bool
ends_within(const struct child *child, int timeout_ms, bool or_fails)
{
	for (int step_ms = 1;; step_ms = MIN(2 * step_ms, POLL_MAX_MS)) {
		siginfo_t ending = { 0 };

		if (waitid(P_PID, (id_t)child->pid, &ending, WEXITED | WNOHANG | WNOWAIT) ||
		    (ending.si_pid &&
		     ((or_fails && ending.si_status) || !signal_session(child, 0))))
			return true;
		if (timeout_ms <= 0)
			return false;
		poll(NULL, 0, step_ms);
		timeout_ms -= step_ms;
	}
}

bool
child_ends_within(const struct child *child, int timeout_ms)
{
	return ends_within(child, timeout_ms, true);
}

void
child_stop(const struct child *child)
{
	signal_session(child, SIGTERM);
	if (!ends_within(child, STOP_GRACE_MS, false))
		signal_session(child, SIGKILL);
}

static int
reap(const struct child *child, struct error_text *problem)
{
	int status;

	/* Before the wait, which frees the number. */
	signal_session(child, SIGKILL);
	if (waitpid(child->pid, &status, 0) < 0)
		return error_text_set(problem, "cannot tell how %s ended: %s", child->name,
				      strerror(errno));
	if (WIFSIGNALED(status))
		return error_text_set(problem, "%s was ended by signal %d (%s)", child->name,
				      WTERMSIG(status), strsignal(WTERMSIG(status)));
	if (WEXITSTATUS(status))
		return error_text_set(problem, "%s exited with status %d", child->name,
				      WEXITSTATUS(status));
	return 0;
}

int
child_finish(struct child *child, struct error_text *problem)
{
	int result = child->pid > 0 ? reap(child, problem) : -1;

	close_if_open(child->lifeline[0]);
	close_if_open(child->lifeline[1]);
	return result;
}

char **
child_copy_words(const json_t *words)
{
	size_t count = json_array_size(words);
	size_t bytes = (count + 1) * sizeof(char *);

	for (size_t i = 0; i < count; i++)
		bytes += json_string_length(json_array_get(words, i)) + 1;

	char **copy = calloc(1, bytes);

	if (!copy)
		return NULL;

	char *next = (char *)(copy + count + 1);

	for (size_t i = 0; i < count; i++) {
		copy[i] = next;
		next = stpcpy(next, json_string_value(json_array_get(words, i))) + 1;
	}
	return copy;
}
