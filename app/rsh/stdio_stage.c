#include "stdio_stage.h"

#include <errno.h>
#include <poll.h>
#include <sys/stat.h>

#include "frames.h"
#include "output_thread.h"
#include "pipeline/file/standard_fds.h"
#include "pipeline/plan/plan.h"
#include "session.h"

/* It keeps a NAT's mapping, or makes a new one, long before the far end would take it for dead. */
#define HEARTBEAT_NS SECOND_NS

struct stdio {
	struct reply_path reply_path; /* first */
	struct stream *replies; /* until they are answered */
	struct watch input;
	struct fd_sink outputs[2];
	struct frame_reader reader;
	struct fd_source source;
	struct fd_source_set sources;
	uint64_t heartbeat_ns;
};

/* These outlast the stage. */
static struct stdio_outcome outcome;
static struct output_thread output_threads[2];

static void
open_reply(struct reply_path *path, struct stream *stream)
{
	((struct stdio *)path)->replies = stream;
}

static unsigned
push_reply(struct reply_path *path, const struct message *messages, unsigned count)
{
	struct stdio *stdio = (struct stdio *)path;

	outcome.was_answered = true;
	return frames_push(&stdio->reader, stdio->replies, messages, count);
}

/* The poll sees it. */
static void
end_reply(struct reply_path *path)
{
	(void)path;
}

static int
stdio_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	(void)traffic;
	(void)problem;
	stage->has_reply_path = true;
	return 0;
}

/* A socket, such as rsync gives, can be written without blocking and needs no thread. */
static int
open_output(struct stage *stage, struct fd_sink *sink, int standard_fd)
{
	struct stat status;

	sink->is_socket = fstat(standard_fd, &status) == 0 && S_ISSOCK(status.st_mode);
	return watch_open(&sink->watch, stage,
			  sink->is_socket ? fcntl(standard_fd, F_DUPFD_CLOEXEC, 0)
					  : output_thread_start(&output_threads[standard_fd - 1],
								standard_fd));
}

static int
stdio_start(struct stage *stage, struct error_text *problem)
{
	static const struct reply_ops reply_ops = { open_reply, push_reply, end_reply };
	struct stdio *stdio = stage->state;
	int error = 0;

	stdio->reply_path.ops = &reply_ops;
	stdio->source.set = &stdio->sources;
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (!standard_fd_is_usable(fd))
			session_detach_fd(fd);
	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO && !error; fd++) {
		stdio->reader.sinks[fd] = &stdio->outputs[fd - 1];
		error = open_output(stage, stdio->reader.sinks[fd], fd);
	}
	if (!error)
		error = watch_open(&stdio->input, stage, fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
	if (error)
		return error_text_set(problem, "cannot use the standard streams: %s",
				      strerror(-error));
	/* So that its reader sees the end when the far command closes it. */
	session_detach_fd(STDOUT_FILENO);
	return 0;
}

static void
begin(struct stage *stage)
{
	struct stdio *stdio = stage->state;
	struct origin origin = stage_origin(stage, DATA_TRANSIENT);

	origin.reply_path = &stdio->reply_path;
	outcome.has_begun = true;
	stdio->source.stream = stream_open(stage, &origin, NULL);
	stage_unref(stage);
}

static void
conclude(struct stdio *stdio, const char *failure)
{
	stream_answer(stdio->replies, failure);
	stdio->replies = NULL;
	if (stdio->source.stream)
		stream_end(stdio->source.stream, failure);
}

/* Standard input may block, so each read follows a poll. Returns as frames_read() does. */
static int
read_input(struct stdio *stdio)
{
	struct watch *input = &stdio->input;

	if (input->is_readable && !stdio->source.held)
		input->is_readable = poll(&(struct pollfd){ input->fd, POLLIN }, 1, 0) != 0;
	else if (input->is_readable)
		return fd_source_flush(&stdio->source);
	return frames_read(&stdio->source, input, FRAME_INPUT);
}

static bool
stdio_poll(struct stage *stage)
{
	struct stdio *stdio = stage->state;

	if (!outcome.has_begun)
		begin(stage);
	if (!stdio->replies)
		return false;
	for (size_t i = 0; i < COUNT_OF(stdio->outputs); i++)
		fd_sink_poll(&stdio->outputs[i], stdio->replies);
	if (fd_source_flush(&stdio->source) && stage_time_has_come(stage, stdio->heartbeat_ns)) {
		fd_source_put(&stdio->source, "", 0);
		stdio->heartbeat_ns = stage_now_ns(stage) + HEARTBEAT_NS;
	}

	int status = read_input(stdio);

	if (status < 0)
		outcome.input_error = -status;
	if (status < 0 || stdio->outputs->error)
		conclude(stdio, "a standard stream of the near end has failed");
	else if (stdio->replies->ended)
		conclude(stdio, stream_failure(stdio->replies));
	return status != 0 || !stdio->replies;
}

static void
stdio_answered(struct stage *stage, struct stream *stream)
{
	(void)stream;
	fd_source_close(&((struct stdio *)stage->state)->source);
}

static void
stdio_close(struct stage *stage)
{
	struct stdio *stdio = stage->state;

	outcome.has_exit_status = stdio->reader.has_exit_status;
	outcome.exit_status = stdio->reader.exit_status;
	outcome.output_error = stdio->outputs->error;
	fd_source_close(&stdio->source);
	watch_close(&stdio->input);
	for (size_t i = 0; i < COUNT_OF(stdio->outputs); i++)
		watch_close(&stdio->outputs[i].watch);
}

struct stdio_outcome
stdio_finish(void)
{
	int error = output_thread_finish(&output_threads[0]);

	output_thread_finish(&output_threads[1]);
	if (error)
		outcome.output_error = error;
	return outcome;
}

const struct stage_type stdio_stage = {
	.name = "stdio",
	.roles = STAGE_SOURCE,
	.options = (const struct option_spec[]){ { 0 } },
	.state_bytes = sizeof(struct stdio),
	.check = stdio_check,
	.start = stdio_start,
	.close = stdio_close,
	.poll = stdio_poll,
	.answered = stdio_answered,
};
