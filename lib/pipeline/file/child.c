#include "pipeline/file/child.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define POLL_MAX_MS 20

/*
 * When one end of a pipe closes, the kernel signals the owner of the other. With both ends held by
 * the parent, the child's process group is killed even after kill -9, which no exit handler would
 * see. PR_SET_PDEATHSIG would reach only the child itself.
 */
static bool
arm_lifeline(const struct child *child)
{
	for (int end = 0; end < 2; end++)
		if (fcntl(child->lifeline[end], F_SETOWN, -getpid()) ||
		    fcntl(child->lifeline[end], F_SETSIG, SIGKILL) ||
		    fcntl(child->lifeline[end], F_SETFL, O_ASYNC))
			return false;
	return true;
}

static bool
take_standard_fds(const int *fds)
{
	for (int fd = CHILD_STANDARD_FDS; fd--;)
		if (fds[fd] >= 0 && dup2(fds[fd], fd) < 0)
			return false;
	return fds[STDIN_FILENO] >= 0 || dup2(open("/dev/null", O_RDONLY), STDIN_FILENO) >= 0;
}

/* In the child, on its parent's memory. Returns only on a failure, with errno set. */
static void
become(const struct child *child, const struct child_options *options)
{
	sigset_t none;

	if (setsid() < 0 || !arm_lifeline(child) || !take_standard_fds(options->fds))
		return;
	if (options->cpus)
		sched_setaffinity(0, sizeof(*options->cpus), options->cpus);
	/* DPDK opens its devices without O_CLOEXEC. */
	closefrom(CHILD_STANDARD_FDS);
	for (int number = 1; number < NSIG; number++)
		sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
	sigemptyset(&none);
	pthread_sigmask(SIG_SETMASK, &none, NULL);
	execvp(child->name, options->words);
}

/*
 * posix_spawn() could not arm the lifeline before the command runs, and fork() would copy the maps
 * of DPDK's memory. Returns an errno.
 */
static int
spawn(struct child *child, const struct child_options *options)
{
	volatile int error = 0;
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	pid_t pid = vfork();

	if (pid == 0) {
		become(child, options);
		error = errno;
		_exit(EXIT_FAILURE);
	}
	/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	if (pid < 0)
		error = errno;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	child->pid = MAX(pid, 0);
	return error;
}

static void
close_if_open(int fd)
{
	if (fd >= 0)
		close(fd);
}

int
child_start(struct child *child, const struct child_options *options, struct error_text *problem)
{
	*child = (struct child){ options->program, .lifeline = { -1, -1 } };

	int error = pipe2(child->lifeline, O_CLOEXEC) ? errno : spawn(child, options);

	if (!error)
		return 0;
	child_finish(child, problem);
	return error_text_set(problem, "cannot run %s: %s", child->name, strerror(error));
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
