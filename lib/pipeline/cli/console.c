#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "pipeline/cli/console.h"
#include "support/units.h"

#define REDRAW_NS (250 * MS_NS)
#define DEFAULT_COLUMNS 80
#define ERASE_LINE "\r\033[K"

static struct {
	const struct run *run;
	pthread_t thread;
	atomic_bool hidden;
	pthread_mutex_t lock; /* over `drawn`, and the line that it speaks of */
	bool drawn;
	uint64_t sampled_ns;
	uint64_t sampled_bytes[PLAN_PIPELINES_MAX];
} progress = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* During a run, lines go through a pipe to a thread, since standard error may stall. */
static struct {
	const struct run *_Atomic run; /* or NULL */
	bool has_times;
	FILE *reader;
	int writer_fd;
	pthread_t thread;
	_Atomic uint64_t lost_lines;
} queue;

/* systemd says which file is its journal, and that has times of its own. */
static bool
is_journal(int fd)
{
	const char *journal = getenv("JOURNAL_STREAM");
	char identity[2 * sizeof("18446744073709551615")];
	struct stat status;

	if (!journal || fstat(fd, &status))
		return false;
	snprintf(identity, sizeof(identity), "%ju:%ju", (uintmax_t)status.st_dev,
		 (uintmax_t)status.st_ino);
	return strcmp(identity, journal) == 0;
}

static void
format_time(char *text, size_t capacity)
{
	struct timespec now;
	struct tm utc;

	clock_gettime(CLOCK_REALTIME, &now);

	size_t length = strftime(text, capacity, "%FT%T", gmtime_r(&now.tv_sec, &utc));

	snprintf(text + length, capacity - length, ".%03uZ ", (unsigned)(now.tv_nsec / 1000000));
}

static void
erase(void)
{
	if (progress.drawn)
		fputs(ERASE_LINE, stderr);
	progress.drawn = false;
}

static void
print(const char *text)
{
	pthread_mutex_lock(&progress.lock);
	erase();
	fputs(text, stderr);
	pthread_mutex_unlock(&progress.lock);
}

void
console_log(void *context, const char *line)
{
	const struct run *run = atomic_load(&queue.run);
	char time[64] = "", text[PIPE_BUF];

	(void)context;
	if (run && queue.has_times && atomic_load(&run->running_pipelines))
		format_time(time, sizeof(time));
	snprintf(text, sizeof(text), "%sweft: %s\n", time, line);
	if (!run)
		print(text);
	else if (write(queue.writer_fd, text, strlen(text)) < 0)
		queue.lost_lines++;
}

static void *
print_queue(void *argument)
{
	char text[PIPE_BUF];

	(void)argument;
	while (fgets(text, sizeof(text), queue.reader)) {
		uint64_t lost = atomic_exchange(&queue.lost_lines, 0);

		print(text);
		snprintf(text, sizeof(text),
			 "weft: %" PRIu64 " lines were lost while standard error was stalled\n",
			 lost);
		if (lost)
			print(text);
	}
	return NULL;
}

/* Signals are for the main thread. Under ThreadSanitizer, one taken inside stdio is lost. */
static int
start_thread(pthread_t *thread, void *(*function)(void *))
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int error = pthread_create(thread, NULL, function, NULL);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return error;
}

int
console_start_queue(const struct run *run)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return errno;
	fcntl(ends[1], F_SETFL, O_NONBLOCK);
	queue.has_times = !is_journal(STDERR_FILENO);
	queue.writer_fd = ends[1];
	queue.reader = fdopen(ends[0], "r");

	int error = queue.reader ? start_thread(&queue.thread, print_queue) : errno;

	if (!error)
		atomic_store(&queue.run, run);
	return error;
}

void
console_end_queue(void)
{
	atomic_store(&queue.run, NULL);
	close(queue.writer_fd);
	pthread_join(queue.thread, NULL);
	fclose(queue.reader);
}

static void
describe_pipeline(unsigned index, double seconds, struct error_text *line)
{
	const struct pipeline *pipeline = &progress.run->pipelines[index];
	uint64_t bytes = atomic_load(&pipeline->passed_bytes);
	uint64_t expected_bytes = atomic_load(&pipeline->expected_bytes);
	double megabits = (double)(bytes - progress.sampled_bytes[index]) * 8 / seconds / 1e6;

	progress.sampled_bytes[index] = bytes;
	error_text_append(line, "%s%s: %.1f MiB", line->text[0] ? " | " : "",
			  progress.run->plan->pipelines[index].name, (double)bytes / MIB);
	if (expected_bytes >= bytes && expected_bytes)
		error_text_append(line, " of %.1f (%" PRIu64 "%%)", (double)expected_bytes / MIB,
				  100 * bytes / expected_bytes);
	error_text_append(line, ", %.1f %s", megabits < 1e3 ? megabits : megabits / 1e3,
			  megabits < 1e3 ? "Mbit/s" : "Gbit/s");
}

static void
draw(void)
{
	uint64_t now_ns = weft_now_ns();
	struct winsize window = { 0 };
	struct error_text line = { "" };

	for (unsigned i = 0; i < progress.run->plan->pipeline_count; i++)
		describe_pipeline(i, (double)(now_ns - progress.sampled_ns) / SECOND_NS, &line);
	progress.sampled_ns = now_ns;
	/* A job in the background must not draw over the user's prompt. */
	if (tcgetpgrp(STDERR_FILENO) > 0 && tcgetpgrp(STDERR_FILENO) != getpgrp())
		return;
	ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
	pthread_mutex_lock(&progress.lock);
	fprintf(stderr, ERASE_LINE "%.*s", (window.ws_col ? window.ws_col : DEFAULT_COLUMNS) - 1,
		line.text);
	progress.drawn = true;
	pthread_mutex_unlock(&progress.lock);
}

static void *
keep_drawing(void *argument)
{
	const struct timespec step = { .tv_nsec = 10 * MS_NS };

	(void)argument;
	while (!atomic_load(&progress.hidden)) {
		if (weft_now_ns() - progress.sampled_ns >= REDRAW_NS)
			draw();
		nanosleep(&step, NULL);
	}
	return NULL;
}

static bool
data_uses_terminal(const struct plan *plan)
{
	for (const struct plan_stage *stage = NULL; (stage = plan_next_stage(plan, stage));)
		for (const struct option_spec *spec = stage->type->options; spec->name; spec++)
			if ((spec->type == OPTION_INPUT_PATH || spec->type == OPTION_OUTPUT_PATH) &&
			    strcmp(option_text(spec, stage->options), "-") == 0 &&
			    isatty(spec->type == OPTION_INPUT_PATH ? STDIN_FILENO : STDOUT_FILENO))
				return true;
	return false;
}

void
console_show_progress(const struct run *run)
{
	if (!isatty(STDERR_FILENO) || data_uses_terminal(run->plan))
		return;
	progress.run = run;
	progress.sampled_ns = weft_now_ns();
	if (start_thread(&progress.thread, keep_drawing))
		progress.run = NULL;
}

void
console_hide_progress(void)
{
	if (!progress.run)
		return;
	atomic_store(&progress.hidden, true);
	pthread_join(progress.thread, NULL);
	progress.run = NULL;
	erase();
}
