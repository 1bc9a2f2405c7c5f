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

#define POLL_MAX_MS 20

/* Returns an errno. */
static int
spawn(struct child *child, char *const *words, const int *fds)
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

	int error = 0;

	for (int fd = 0; fd < CHILD_STANDARD_FDS && !error; fd++)
		if (fds[fd] >= 0)
			error = posix_spawn_file_actions_adddup2(&actions, fds[fd], fd);
	if (!error && fds[STDIN_FILENO] < 0)
		error = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null",
							 O_RDONLY, 0);
	/* DPDK opens its devices without O_CLOEXEC. */
	if (!error)
		error = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
	if (!error)
		error = posix_spawnp(&child->pid, child->name, &actions, &attributes, words,
				     environ);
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
child_start(struct child *child, const char *program, char *const *words, const int *fds,
	    struct error_text *problem)
{
	*child = (struct child){ program, .lifeline = { -1, -1 } };

	int error = pipe2(child->lifeline, O_CLOEXEC) ? errno : spawn(child, words, fds);

	if (!error)
		error = arm_lifeline(child);
	if (!error)
		return 0;
	child_finish(child, problem);
	return error_text_set(problem, "cannot run %s: %s", program, strerror(error));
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

/* Programs such as timeout(1) leave the process group, but not the session. */
bool
child_signal(const struct child *child, int number)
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
		    (ending.si_pid && ((or_fails && ending.si_status) || !child_signal(child, 0))))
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
	child_signal(child, SIGTERM);
	if (!ends_within(child, CHILD_GRACE_MS, false))
		child_signal(child, SIGKILL);
}

static int
reap(const struct child *child, struct error_text *problem)
{
	int status;

	/* Before the wait, which frees the number. */
	child_signal(child, SIGKILL);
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

static void
forget(struct child *child)
{
	close_if_open(child->lifeline[0]);
	close_if_open(child->lifeline[1]);
	*child = (struct child){ child->name, .lifeline = { -1, -1 } };
}

int
child_finish(struct child *child, struct error_text *problem)
{
	int result = child->pid > 0 ? reap(child, problem) : -1;

	forget(child);
	return result;
}

int
child_release(struct child *child)
{
	int status = W_EXITCODE(UINT8_MAX, 0);

	for (int end = 0; end < 2; end++)
		fcntl(child->lifeline[end], F_SETFL, 0);
	waitpid(child->pid, &status, 0);
	forget(child);
	return status;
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
