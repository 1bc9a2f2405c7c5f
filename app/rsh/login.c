#include "login.h"

#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_WAIT_MS 1000

/* The shell reads WEFT_SSH, as it reads git's and rsync's like of it. The rest stay words. */
#define SSH_SCRIPT "eval \"${WEFT_SSH:-ssh}\"' \"$@\"'"

/* Returns an errno. `command` may be NULL. */
static int
spawn_ssh(pid_t *pid, const posix_spawn_file_actions_t *actions, const struct ssh_host *host,
	  const char *mode, const char *command)
{
	const char *before[] = { "sh", "-c", SSH_SCRIPT, "weft-rsh" };
	const char *after[] = { mode, host->name, command, NULL };
	size_t options_bytes = (size_t)host->ssh_option_count * sizeof(char *);
	char **words = malloc(sizeof(before) + options_bytes + sizeof(after));

	if (!words)
		return ENOMEM;
	memcpy(mempcpy(mempcpy(words, before, sizeof(before)), host->ssh_options, options_bytes),
	       after, sizeof(after));

	int error = posix_spawn(pid, _PATH_BSHELL, actions, NULL, words, environ);

	free(words);
	return error;
}

/* Without a command ssh only prints its settings, and its complaints will come again. */
static int
start(struct login *login, const struct ssh_host *host, const char *command)
{
	posix_spawn_file_actions_t actions;
	int input[2], output[2];

	*login = (struct login){ 0 };
	if (pipe2(input, O_CLOEXEC) || pipe2(output, O_CLOEXEC) ||
	    !(login->to = fdopen(input[1], "w")) || !(login->from = fdopen(output[0], "r")))
		return errno;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
	if (!command) {
		posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, _PATH_DEVNULL, O_RDONLY,
						 0);
		posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, _PATH_DEVNULL, O_WRONLY,
						 0);
	}

	/* A terminal at the far end would echo the key. */
	int error = spawn_ssh(&login->pid, &actions, host, command ? "-T" : "-G", command);

	posix_spawn_file_actions_destroy(&actions);
	close(input[0]);
	close(output[1]);
	return error;
}

int
login_start(struct login *login, const struct ssh_host *host, const char *command,
	    struct error_text *problem)
{
	int error = start(login, host, command);

	if (!error)
		return 0;
	login_end(login);
	return error_text_set(problem, "cannot start ssh: %s", strerror(error));
}

int
login_end(struct login *login)
{
	pid_t ended = 0;
	int status = 0;

	if (login->to)
		fclose(login->to);
	if (login->from)
		fclose(login->from);
	if (login->pid <= 0)
		return -1;
	for (int waited_ms = 0; !(ended = waitpid(login->pid, &status, WNOHANG)); waited_ms++) {
		if (waited_ms >= EXIT_WAIT_MS)
			kill(login->pid, SIGKILL);
		poll(NULL, 0, 1);
	}
	return ended > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

int
login_read_settings(const struct ssh_host *host, char **name)
{
	struct login login;
	char line[1024];

	if (start(&login, host, NULL) == 0)
		while (fgets(line, sizeof(line), login.from))
			if (name && !*name)
				sscanf(line, "hostname%*[ ]%ms", name);
	return login_end(&login);
}
