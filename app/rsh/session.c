#include "session.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "pipeline/run/run.h"

static atomic_uint interrupts;
static atomic_int fatal_signal;

/* A session has nothing to drain, and its peer is told at once. */
static void
on_signal(int number)
{
	atomic_store(&fatal_signal, number);
	atomic_store(&interrupts, 2);
	wakeup_all();
}

/* Of those that are not ignored. rsync ends its children with SIGUSR1. */
static void
handle_fatal_signals(void (*handler)(int))
{
	static const int fatal[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };
	struct sigaction before;

	for (size_t i = 0; i < COUNT_OF(fatal); i++)
		if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
			sigaction(fatal[i], &(struct sigaction){ .sa_handler = handler }, NULL);
}

static void
log_nothing(void *context, const char *line)
{
	(void)context;
	(void)line;
}

static int
execute(struct plan *plan, struct error_text *problem)
{
	struct run *run = run_create(
		plan, &(struct run_options){ .interrupts = &interrupts, .log = log_nothing });

	if (!run)
		return error_text_set(problem, "out of memory");
	handle_fatal_signals(on_signal);

	enum run_status status = run_execute(run, problem);

	if (status != RUN_DELIVERED && !problem->text[0])
		*problem = run->pipelines->first_error;
	run_free(run);
	return status == RUN_DELIVERED ? 0 : -1;
}

/* A link reads its key from a path. That of a pipe keeps it out of every file system. */
static int
pipe_key(const char *key, struct error_text *problem)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return error_text_set(problem, "cannot make a pipe: %s", strerror(errno));
	dprintf(ends[1], "%.128s", key);
	close(ends[1]);
	return ends[0];
}

int
session_run(const struct stage_type *const *types, json_t *stages, const char *key,
	    struct error_text *problem)
{
	int key_fd = pipe_key(key, problem);
	json_t *document =
		json_pack("{s{s{ss so}} s[{so}]}", "links", "net", "driver", "socket", "key_file",
			  json_sprintf("/proc/self/fd/%d", key_fd), "pipelines", "stages", stages);
	struct catalogue *catalogue = key_fd < 0 ? NULL : catalogue_create(NULL, problem);

	for (; catalogue && *types; types++)
		catalogue_add(catalogue, *types, problem);

	struct plan *plan = catalogue ? plan_create(catalogue, document, NULL, problem) : NULL;
	int result = plan ? execute(plan, problem) : -1;

	plan_free(plan);
	json_decref(document);
	free(catalogue);
	if (key_fd >= 0)
		close(key_fd);
	handle_fatal_signals(SIG_DFL);
	if (fatal_signal)
		raise(fatal_signal);
	return result;
}

void
session_detach_fd(int standard_fd)
{
	int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

	if (null_fd < 0)
		return;
	dup2(null_fd, standard_fd);
	close(null_fd);
}
