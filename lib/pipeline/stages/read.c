/* A thread reads straight into a FIFO, whose segments the poll loop passes on in place. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "pipeline/io_thread.h"
#include "pipeline/run.h"

#define READ_AHEAD_BYTES (4 * MIB)
#define SEGMENTS_MIN 2u

struct read_options {
	const char *path;
	uint64_t format;
	uint64_t size;
};

static const char *const formats[] = { "bytes", NULL };

static const struct option_spec read_options[] = {
	{ "path", OPTION_INPUT_PATH, offsetof(struct read_options, path), .required = true,
	  .help = "a file, pipe or device, or - for standard input" },
	{ "format", OPTION_CHOICE, offsetof(struct read_options, format), .choices = formats,
	  .fallback = "bytes", .help = "how it is cut into messages" },
	{ "size", OPTION_SIZE, offsetof(struct read_options, size), .fallback = "64KiB", .min = 1,
	  .max = WEFT_MESSAGE_LIMIT_DEFAULT, .help = "the longest message" },
	{ 0 },
};

/* What the thread uses, apart from the stage so that a stuck thread can be left behind with it. */
struct reader {
	struct io_thread thread;
	struct weft_fifo *fifo;
	struct bell *loop_bell;
	char path[PATH_MAX];
	size_t message_bytes;
	atomic_bool stopping;
	atomic_bool done;
	struct problem failure; /* once done; empty if the input ended in good order */
};

struct read {
	struct reader *reader;
	bool thread_started;
	bool began;
	struct stream *stream;
	unsigned pushed; /* segments that the next stage took, and may still be reading */
};

static bool
is_stopping(void *argument)
{
	struct reader *reader = argument;

	return atomic_load(&reader->stopping);
}

/* Waiting for half the FIFO saves a wake-up for each segment. */
static bool
has_room(void *argument)
{
	struct reader *reader = argument;

	return is_stopping(reader) ||
	       weft_fifo_used_bytes(reader->fifo) <= weft_fifo_payload_limit(reader->fifo) / 2;
}

/* Returns 0 at the end of the input, ECANCELED if it was stopped first, or another errno. */
static int
read_all(struct reader *reader, int fd, bool may_stall)
{
	struct weft_fifo_claim claim;

	while (!is_stopping(reader)) {
		if (may_stall && !io_thread_sleep(&reader->thread, fd, is_stopping, reader))
			continue;
		if (weft_fifo_claim(reader->fifo, reader->message_bytes, &claim)) {
			io_thread_sleep(&reader->thread, -1, has_room, reader);
			continue;
		}

		ssize_t length = readv(fd, claim.spans, 2);
		int error = length < 0 ? errno : 0;

		if (length > 0) {
			weft_fifo_commit(reader->fifo, &claim, (size_t)length, NULL);
			bell_ring(reader->loop_bell);
			continue;
		}
		weft_fifo_cancel(reader->fifo, &claim);
		if (error != EAGAIN && error != EINTR)
			return error;
	}
	return ECANCELED;
}

static void *
read_on_thread(void *argument)
{
	struct reader *reader = argument;
	bool standard = strcmp(reader->path, "-") == 0;
	const char *name = standard ? "standard input" : reader->path;
	/* Without O_NONBLOCK a named pipe would wait for its writer where no stop can reach it. */
	int fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			  : open(reader->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat status = { 0 };
	int error = fd < 0 || fstat(fd, &status) ? errno : 0;
	bool has_an_end = S_ISREG(status.st_mode) || S_ISBLK(status.st_mode);

	if (!error)
		error = read_all(reader, fd, !has_an_end);
	/* A stop is how a pipe or a terminal normally ends, but it leaves a file incomplete. */
	if (error == ECANCELED && has_an_end)
		problem_set(&reader->failure, "stopped before the end of %s", name);
	else if (error && error != ECANCELED)
		problem_set(&reader->failure, "cannot read %s: %s", name, strerror(error));
	if (fd >= 0)
		close(fd);
	atomic_store(&reader->done, true);
	bell_ring(reader->loop_bell);
	return NULL;
}

static int
read_check(struct plan_stage *stage, struct traffic *traffic, struct problem *problem)
{
	const struct read_options *options = stage->options;

	(void)problem;
	traffic->message_bytes_max = (uint32_t)options->size;
	return 0;
}

static int
read_start(struct stage *stage, struct problem *problem)
{
	const struct read_options *options = stage->options;
	struct read *state = stage->state;
	/* A message takes one segment, so it never wraps, and one peek sees them all. */
	struct weft_fifo_options fifo_options = {
		.size = sizeof(fifo_options),
		.segment_bytes = (uint32_t)options->size,
		.segment_count = (uint32_t)MIN(MAX(READ_AHEAD_BYTES / options->size, SEGMENTS_MIN),
					       BATCH_MAX),
	};

	state->reader = calloc(1, sizeof(*state->reader));
	if (!state->reader)
		return problem_set(problem, "out of memory");
	snprintf(state->reader->path, sizeof(state->reader->path), "%s", options->path);
	state->reader->loop_bell = stage_bell(stage);
	state->reader->message_bytes = options->size;
	if (weft_fifo_create(&fifo_options, &state->reader->fifo))
		return problem_set(problem, "%s", weft_last_error());
	return 0;
}

static void
begin(struct stage *stage)
{
	struct read *state = stage->state;
	struct origin origin = stage_origin(stage, DATA_LENT);
	int error = io_thread_start(&state->reader->thread, &stage->pipeline->run->cpus,
				    read_on_thread, state->reader);

	state->began = true;
	state->thread_started = error == 0;
	state->stream = stream_open(stage, &origin, NULL);
	stage_release(stage);
	if (error && state->stream)
		stream_end(state->stream,
			   stage_error(stage, "cannot start a thread: %s", strerror(-error)));
}

static void
release_segments(struct read *state)
{
	unsigned finished = state->pushed - state->stream->borrowed;

	if (finished == 0)
		return;
	weft_fifo_release(state->reader->fifo, finished);
	state->pushed -= finished;
	if (has_room(state->reader))
		io_thread_wake(&state->reader->thread);
}

static bool
read_poll(struct stage *stage)
{
	struct read *state = stage->state;
	struct reader *reader = state->reader;

	if (!state->began)
		begin(stage);
	if (!state->stream || state->stream->ended)
		return false;

	bool done = atomic_load(&reader->done);
	struct weft_fifo_payload payloads[BATCH_MAX];
	struct message messages[BATCH_MAX];
	unsigned count = (unsigned)weft_fifo_peek_burst(reader->fifo, payloads, BATCH_MAX);

	if (done && count == state->pushed) {
		stream_end(state->stream, reader->failure.text[0]
						  ? stage_error(stage, "%s", reader->failure.text)
						  : NULL);
		return true;
	}
	for (unsigned i = state->pushed; i < count; i++) {
		uint32_t length = (uint32_t)payloads[i].spans[0].iov_len;

		messages[i] = (struct message){ payloads[i].spans[0].iov_base, length, 0, length };
	}

	unsigned taken =
		stream_push(state->stream, messages + state->pushed, count - state->pushed);

	state->pushed += taken;
	release_segments(state);
	return taken > 0;
}

static void
stop_thread(struct read *state)
{
	atomic_store(&state->reader->stopping, true);
	if (state->thread_started)
		io_thread_wake(&state->reader->thread);
}

static void
read_stop(struct stage *stage, enum stop_cause cause)
{
	const struct stream *stream = ((struct read *)stage->state)->stream;

	/* A failure reaches it as its stream's answer, and must not be taken for the input's end.
	 */
	if (cause != STOP_SIGNAL)
		return;
	if (stream && !stream->ended)
		stage_note(stage, "stopped by a signal; input that has not been read is not sent");
	stop_thread(stage->state);
}

static void
read_answered(struct stage *stage, struct stream *stream)
{
	struct read *state = stage->state;

	(void)stream;
	state->stream = NULL;
	stop_thread(state);
}

static void
read_close(struct stage *stage)
{
	struct read *state = stage->state;

	if (!state->reader)
		return;
	stop_thread(state);
	if (state->thread_started && !io_thread_join(&state->reader->thread))
		return;
	weft_fifo_destroy(state->reader->fifo);
	free(state->reader);
}

const struct stage_type read_stage = {
	.name = "read",
	.help = "a source of the bytes of a file",
	.roles = STAGE_SOURCE,
	.options = read_options,
	.options_bytes = sizeof(struct read_options),
	.state_bytes = sizeof(struct read),
	.check = read_check,
	.start = read_start,
	.close = read_close,
	.poll = read_poll,
	.stop = read_stop,
	.answered = read_answered,
};
