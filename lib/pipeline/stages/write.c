/* The poll loop packs messages into the segments of a FIFO, and a thread writes those out. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "pipeline/io_thread.h"
#include "pipeline/output.h"
#include "pipeline/run.h"

#define SEGMENT_BYTES (256 * KIB)
#define SEGMENT_COUNT 16

/* How long a segment that is not full waits for more. */
#define FLUSH_AFTER_NS (200 * MICROSECOND_NS)

struct write_options {
	const char *path;
	uint64_t format;
	bool append;
};

static const char *const formats[] = { "bytes", NULL };

static const struct option_spec write_options[] = {
	{ "path", OPTION_OUTPUT_PATH, offsetof(struct write_options, path), .required = true,
	  .help = "a file, pipe or device, or - for standard output" },
	{ "format", OPTION_CHOICE, offsetof(struct write_options, format), .choices = formats,
	  .fallback = "bytes", .help = "how messages are joined" },
	{ "append", OPTION_FLAG, offsetof(struct write_options, append), .fallback = "false",
	  .help = "add to the end of the file, in place" },
	{ 0 },
};

enum ending {
	ENDING_NOT_YET,
	ENDING_COMPLETE,
	ENDING_INCOMPLETE, /* but what is in the FIFO is still written */
	ENDING_AT_ONCE,
};

/* What the thread uses, apart from the stage so that a stuck thread can be left behind with it. */
struct writer {
	struct io_thread thread;
	struct weft_fifo *fifo;
	struct bell *loop_bell;
	char path[PATH_MAX];
	bool append;
	_Atomic enum ending ending;
	atomic_bool done;
	/* Once done. */
	bool broke; /* the output itself failed */
	bool left_data; /* under the final name */
	struct problem failure; /* empty if the output is complete */
};

struct write {
	struct writer *writer; /* for `stream` */
	struct stream *stream;
	bool claimed;
	struct weft_fifo_claim claim;
	size_t filled_bytes;
	uint64_t flush_ns;
	bool opened_any;
	char owner[WEFT_ADDRESS_TEXT_BYTES]; /* the sender whose bytes it has, or empty */
};

static bool
has_work(void *argument)
{
	struct writer *writer = argument;
	struct weft_fifo_payload payload;

	return atomic_load(&writer->ending) != ENDING_NOT_YET ||
	       weft_fifo_peek_burst(writer->fifo, &payload, 1) > 0;
}

/* Returns how the stream ended, or -1 if the output failed first. */
static int
write_all(struct writer *writer, struct output *output)
{
	struct weft_fifo_payload payload;

	for (;;) {
		enum ending ending = atomic_load(&writer->ending);

		if (ending != ENDING_AT_ONCE &&
		    weft_fifo_peek_burst(writer->fifo, &payload, 1) > 0) {
			if (output_write(output, payload.spans[0].iov_base,
					 payload.spans[0].iov_len, &writer->failure))
				return -1;
			weft_fifo_release(writer->fifo, 1);
			bell_ring(writer->loop_bell);
		} else if (ending != ENDING_NOT_YET) {
			return (int)ending;
		} else {
			io_thread_sleep(&writer->thread, -1, has_work, writer);
		}
	}
}

static void *
write_on_thread(void *argument)
{
	struct writer *writer = argument;
	struct output output;

	writer->broke = output_open(&output, writer->path, writer->append, &writer->failure) != 0;
	if (!writer->broke) {
		int ending = write_all(writer, &output);

		if (ending == ENDING_COMPLETE)
			writer->broke = output_commit(&output, &writer->failure) != 0;
		else if (ending < 0)
			writer->broke = true;
		else
			problem_set(&writer->failure, "%s is incomplete", output.name);
		writer->left_data =
			!output.partial[0] && (output.written_bytes || ending == ENDING_COMPLETE);
		if (writer->failure.text[0])
			output_abandon(&output, &writer->failure);
	}
	atomic_store(&writer->done, true);
	bell_ring(writer->loop_bell);
	return NULL;
}

static int
write_check(struct plan_stage *stage, struct traffic *traffic, struct problem *problem)
{
	const struct write_options *options = stage->options;

	stage->appends = options->append;
	if (traffic->senders_min > 1 && !options->append)
		return problem_at(problem, stage->path,
				  "the bytes of several senders would be mixed in \"%s\"; expected "
				  "one sender",
				  options->path);
	return 0;
}

static void
free_writer(struct writer *writer)
{
	weft_fifo_destroy(writer->fifo);
	free(writer);
}

static struct writer *
start_writer(struct stage *stage, struct problem *problem)
{
	const struct write_options *options = stage->options;
	struct weft_fifo_options fifo_options = {
		.size = sizeof(fifo_options),
		.segment_bytes = SEGMENT_BYTES,
		.segment_count = SEGMENT_COUNT,
	};
	struct writer *writer = calloc(1, sizeof(*writer));

	if (!writer) {
		problem_set(problem, "out of memory");
		return NULL;
	}
	snprintf(writer->path, sizeof(writer->path), "%s", options->path);
	writer->append = options->append;
	writer->loop_bell = stage_bell(stage);

	int error = weft_fifo_create(&fifo_options, &writer->fifo);

	if (!error)
		error = io_thread_start(&writer->thread, &stage->pipeline->run->cpus,
					write_on_thread, writer);
	if (!error)
		return writer;
	problem_set(problem, "cannot start writing: %s", strerror(-error));
	free_writer(writer);
	return NULL;
}

static void
write_open(struct stage *stage, struct stream *stream)
{
	const struct write_options *options = stage->options;
	struct write *state = stage->state;
	struct problem problem;

	if (state->owner[0]) {
		stream_answer(
			stream,
			stage_error(stage,
				    "refused %s: its bytes would be mixed with those of %s in %s",
				    stream->origin.sender, state->owner, options->path));
		return;
	}
	state->opened_any = true;
	state->writer = start_writer(stage, &problem);
	if (!state->writer) {
		stage_break(stage, stage_error(stage, "%s", problem.text));
		stream_answer(stream, problem.text);
		return;
	}
	state->stream = stream;
	state->claimed = false;
	memcpy(state->owner, stream->origin.sender, sizeof(state->owner));
}

static void
flush(struct write *state)
{
	if (!state->claimed)
		return;
	state->claimed = false;
	weft_fifo_commit(state->writer->fifo, &state->claim, state->filled_bytes, NULL);
	io_thread_wake(&state->writer->thread);
}

/* Returns how many bytes there was room for. */
static size_t
put(struct stage *stage, const char *data, size_t length)
{
	struct write *state = stage->state;
	size_t done = 0;

	while (done < length) {
		if (!state->claimed) {
			if (weft_fifo_claim(state->writer->fifo, SEGMENT_BYTES, &state->claim))
				break;
			state->claimed = true;
			state->filled_bytes = 0;
			state->flush_ns = stage_now_ns(stage) + FLUSH_AFTER_NS;
		}

		size_t step = MIN(length - done, SEGMENT_BYTES - state->filled_bytes);

		memcpy((char *)state->claim.spans[0].iov_base + state->filled_bytes, data + done,
		       step);
		state->filled_bytes += step;
		done += step;
		if (state->filled_bytes == SEGMENT_BYTES)
			flush(state);
	}
	return done;
}

static unsigned
write_push(struct stage *stage, struct stream *stream, const struct message *messages,
	   unsigned count)
{
	size_t *put_bytes = stream->to_state; /* of the message that was refused */

	for (unsigned i = 0; i < count; i++) {
		if (messages[i].length)
			*put_bytes += put(stage, (const char *)messages[i].data + *put_bytes,
					  messages[i].length - *put_bytes);
		if (*put_bytes < messages[i].length)
			return i;
		*put_bytes = 0;
	}
	return count;
}

static void
end_writer(struct writer *writer, enum ending ending)
{
	atomic_store(&writer->ending, ending);
	io_thread_wake(&writer->thread);
}

static void
write_end(struct stage *stage, struct stream *stream)
{
	struct write *state = stage->state;

	flush(state);
	end_writer(state->writer, stream->failed ? ENDING_INCOMPLETE : ENDING_COMPLETE);
}

static void
conclude(struct stage *stage)
{
	struct write *state = stage->state;
	struct writer *writer = state->writer;
	const char *failure =
		writer->failure.text[0] ? stage_error(stage, "%s", writer->failure.text) : NULL;

	if (writer->broke)
		stage_break(stage, failure);
	/* Another sender may follow if the user asked for appends, or this one left nothing. */
	if (writer->append || !writer->left_data)
		state->owner[0] = '\0';
	stream_answer(state->stream, failure);
	state->stream = NULL;
	state->writer = NULL;
	if (io_thread_join(&writer->thread))
		free_writer(writer);
}

static bool
write_poll(struct stage *stage)
{
	struct write *state = stage->state;

	if (!state->writer)
		return false;
	if (atomic_load(&state->writer->done)) {
		conclude(stage);
		return true;
	}
	/* While the thread is busy anyway, the segment may as well fill. */
	if (state->claimed && stage_time_has_come(stage, state->flush_ns) &&
	    weft_fifo_used_bytes(state->writer->fifo) <= SEGMENT_BYTES)
		flush(state);
	return false;
}

static void
write_finish(struct stage *stage)
{
	const struct write_options *options = stage->options;
	const struct write *state = stage->state;

	if (!state->opened_any)
		stage_note(stage, "no sender came, so \"%s\" was not written", options->path);
}

static void
write_close(struct stage *stage)
{
	const struct write_options *options = stage->options;
	struct writer *writer = ((struct write *)stage->state)->writer;

	if (!writer)
		return;
	end_writer(writer, ENDING_AT_ONCE);
	if (!io_thread_join(&writer->thread)) {
		stage_note(stage, "gave up waiting for \"%s\"", options->path);
		return;
	}
	if (writer->failure.text[0])
		stage_note(stage, "%s", writer->failure.text);
	free_writer(writer);
}

const struct stage_type write_stage = {
	.name = "write",
	.help = "a sink that writes one sender's bytes to a file",
	.roles = STAGE_SINK,
	.options = write_options,
	.options_bytes = sizeof(struct write_options),
	.state_bytes = sizeof(struct write),
	.stream_state_bytes = sizeof(size_t),
	.check = write_check,
	.close = write_close,
	.poll = write_poll,
	.finish = write_finish,
	.open = write_open,
	.push = write_push,
	.end = write_end,
};
