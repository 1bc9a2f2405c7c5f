/* The reader's chunks are passed on in place as bytes, or else cut into messages. */
#include "pipeline/cutter.h"
#include "pipeline/plan.h"
#include "pipeline/quantity.h"
#include "pipeline/reader.h"

#define CHUNK_BYTES (64 * KIB)

enum {
	PACE_NONE,
	PACE_RECORDED
};

struct read_options {
	const char *path;
	uint64_t format;
	uint64_t size;
	uint64_t pace;
};

static const char *const paces[] = { [PACE_NONE] = "none", [PACE_RECORDED] = "recorded", NULL };

static const struct option_spec read_options[] = {
	{ "path", OPTION_INPUT_PATH, offsetof(struct read_options, path), .required = true,
	  .help = "a file, pipe or device, or - for standard input" },
	{ "format", OPTION_CHOICE, offsetof(struct read_options, format), .choices = format_names,
	  .fallback = "bytes", .help = "how it is cut into messages" },
	{ "size", OPTION_SIZE, offsetof(struct read_options, size), .min = 1,
	  .max = WEFT_MESSAGE_LIMIT_DEFAULT,
	  .help = "the longest message (default 64KiB for bytes, otherwise 64MiB)" },
	{ "pace", OPTION_CHOICE, offsetof(struct read_options, pace), .choices = paces,
	  .fallback = "none", .help = "whether a capture's packets keep their spacing in time" },
	{ 0 },
};

static const enum content contents[] = {
	[FORMAT_BYTES] = CONTENT_BYTES,
	[FORMAT_LINES] = CONTENT_LINES,
	[FORMAT_RECORDS] = CONTENT_MESSAGES,
	[FORMAT_PCAP] = CONTENT_PACKETS,
};

struct read {
	struct reader *reader;
	enum {
		READ_NEW,
		READ_OPENING,
		READ_OPEN
	} step;
	struct stream *stream;
	bool signalled;

	unsigned pushed; /* bytes: chunks that the next stage took, and may still be reading */

	struct cutter cutter;
	bool has_chunk;
	struct iovec rest; /* of that chunk */
	unsigned batch_next;
	unsigned batch_due;
	unsigned batch_count;
	struct message batch[BATCH_MAX];

	/* When the first packet was recorded, and when it was passed on. */
	uint64_t recorded_ns;
	uint64_t began_ns;
};

static int
read_check(struct plan_stage *stage, struct traffic *traffic, struct problem *problem)
{
	struct read_options *options = stage->options;

	if (options->pace != PACE_NONE && options->format != FORMAT_PCAP)
		return problem_at(problem, json_path_key(stage->path, "pace"),
				  "only a capture has times; expected the format \"pcap\"");
	if (options->size == OPTION_UNSET && options->format == FORMAT_BYTES)
		options->size = CHUNK_BYTES;
	traffic->may_be_longer = options->size == OPTION_UNSET;
	traffic->message_bytes_max = traffic->may_be_longer ? 0 : (uint32_t)options->size;
	traffic->contents = CONTENT_BIT(contents[options->format]);
	stage->buffer_bytes = MAX(READER_AHEAD_BYTES, 2 * (uint64_t)traffic->message_bytes_max);
	return 0;
}

static int
read_start(struct stage *stage, struct problem *problem)
{
	const struct read_options *options = stage->options;
	bool is_capture = options->format == FORMAT_PCAP;
	struct read *state = stage->state;

	state->cutter.format = (enum format)options->format;
	state->cutter.limit_bytes = (uint32_t)MIN(options->size, WEFT_MESSAGE_LIMIT_DEFAULT);
	state->reader = reader_create(stage, options->path, is_capture,
				      options->format == FORMAT_BYTES ? options->size : CHUNK_BYTES,
				      problem);
	return state->reader ? 0 : -1;
}

/* A capture's link type is known only once its header has been read. */
static void
open_stream(struct stage *stage)
{
	const struct read_options *options = stage->options;
	struct origin origin =
		stage_origin(stage, options->format == FORMAT_BYTES ? DATA_LENT : DATA_TRANSIENT);
	struct read *state = stage->state;

	origin.cargo.content = contents[options->format];
	origin.cargo.link_type = state->reader->link_type;
	if (options->format == FORMAT_BYTES || options->format == FORMAT_LINES)
		stage_expect_bytes(stage, state->reader->file_bytes);
	state->step = READ_OPEN;
	state->stream = stream_open(stage, &origin, NULL);
	stage_release(stage);
}

static void
end_stream(struct stage *stage, const struct problem *failure)
{
	struct read *state = stage->state;

	stream_end(state->stream,
		   failure->text[0] ? stage_error(stage, "%s", failure->text) : NULL);
}

/* For a reader that is done. What it has read ahead is then not worth waiting for. */
static bool
is_cut_short(const struct read *state)
{
	return state->signalled && state->reader->failure.text[0];
}

static bool
pass_bytes(struct stage *stage)
{
	struct read *state = stage->state;
	struct reader *reader = state->reader;
	bool done = atomic_load(&reader->done);
	struct weft_fifo_payload payloads[BATCH_MAX];
	struct message messages[BATCH_MAX];
	unsigned count = (unsigned)weft_fifo_peek_burst(reader->fifo, payloads, BATCH_MAX);

	if (done && (count == state->pushed || is_cut_short(state))) {
		end_stream(stage, &reader->failure);
		return true;
	}
	for (unsigned i = state->pushed; i < count; i++) {
		uint32_t length = (uint32_t)payloads[i].spans[0].iov_len;

		messages[i] = (struct message){ payloads[i].spans[0].iov_base, length, 0, length };
	}

	unsigned taken =
		stream_push(state->stream, messages + state->pushed, count - state->pushed);
	unsigned finished = state->pushed + taken - state->stream->borrowed;

	state->pushed += taken - finished;
	if (finished)
		reader_release(reader, finished);
	return taken > 0;
}

/* Returns as cutter_finish() does, and ends the stream if there is nothing more. */
static int
cut_last(struct stage *stage, struct problem *cause)
{
	struct read *state = stage->state;
	struct reader *reader = state->reader;
	/* A stop may come in the middle of a record of a pipe, which then was not read. */
	bool drops_part = state->signalled && state->cutter.format != FORMAT_LINES;
	int count = reader->failure.text[0] || drops_part
			    ? 0
			    : cutter_finish(&state->cutter, state->batch, cause);

	if (count == 0)
		end_stream(stage, &reader->failure);
	return count;
}

/* Returns whether it got anywhere. */
static bool
cut_batch(struct stage *stage)
{
	struct read *state = stage->state;
	bool done = atomic_load(&state->reader->done);
	struct weft_fifo_payload payload;
	struct problem cause;

	if (done && is_cut_short(state)) {
		end_stream(stage, &state->reader->failure);
		return true;
	}
	if (state->has_chunk && state->rest.iov_len == 0) {
		reader_release(state->reader, 1);
		state->has_chunk = false;
	}
	if (!state->has_chunk && weft_fifo_peek_burst(state->reader->fifo, &payload, 1) > 0) {
		state->rest = payload.spans[0];
		state->has_chunk = true;
	}
	if (!state->has_chunk && !done)
		return false;

	int count = state->has_chunk
			    ? cutter_cut(&state->cutter, &state->rest, state->batch, &cause)
			    : cut_last(stage, &cause);

	if (count < 0)
		stream_end(state->stream, stage_error(stage, "cannot read %s: %s",
						      state->reader->name, cause.text));
	state->batch_next = 0;
	state->batch_due = 0;
	state->batch_count = (unsigned)MAX(count, 0);
	return true;
}

/* One that was recorded before the packet ahead of it follows that at once. */
static bool
is_due(struct stage *stage, const struct message *packet)
{
	struct read *state = stage->state;
	uint64_t recorded_ns = envelope_read(packet->data).time_ns;

	if (!state->began_ns) {
		state->began_ns = stage_now_ns(stage);
		state->recorded_ns = recorded_ns;
	}
	return recorded_ns <= state->recorded_ns ||
	       stage_time_has_come(stage, state->began_ns +
						  MIN(recorded_ns - state->recorded_ns, INT64_MAX));
}

static bool
pass_messages(struct stage *stage)
{
	const struct read_options *options = stage->options;
	struct read *state = stage->state;
	bool busy = state->batch_next == state->batch_count && cut_batch(stage);

	if (options->pace == PACE_NONE)
		state->batch_due = state->batch_count;
	while (state->batch_due < state->batch_count &&
	       is_due(stage, &state->batch[state->batch_due]))
		state->batch_due++;
	/* What has been read ahead may take hours. */
	if (state->signalled && state->batch_next == state->batch_due &&
	    state->batch_due < state->batch_count) {
		stream_end(state->stream,
			   stage_error(stage, "stopped before the end of %s", state->reader->name));
		return true;
	}

	unsigned taken = stream_push(state->stream, state->batch + state->batch_next,
				     state->batch_due - state->batch_next);

	state->batch_next += taken;
	return busy || taken;
}

static bool
read_poll(struct stage *stage)
{
	const struct read_options *options = stage->options;
	struct read *state = stage->state;

	if (state->step == READ_NEW) {
		reader_start(state->reader, stage);
		state->step = READ_OPENING;
	}
	if (state->step == READ_OPENING && atomic_load(&state->reader->opened))
		open_stream(stage);
	if (!state->stream || state->stream->ended)
		return false;
	return options->format == FORMAT_BYTES ? pass_bytes(stage) : pass_messages(stage);
}

static void
read_stop(struct stage *stage, enum stop_cause cause)
{
	struct read *state = stage->state;
	bool reading = state->step != READ_OPEN || (state->stream && !state->stream->ended);

	/*
	 * A failure reaches it as its stream's answer, and must not be taken for the input's end.
	 */
	if (cause != STOP_SIGNAL && state->step == READ_OPEN)
		return;
	if (cause == STOP_SIGNAL && reading)
		stage_note(stage, "stopped by a signal; input that has not been read is not sent");
	state->signalled = true;
	reader_stop(state->reader);
}

static void
read_answered(struct stage *stage, struct stream *stream)
{
	struct read *state = stage->state;

	(void)stream;
	state->stream = NULL;
	reader_stop(state->reader);
}

static void
read_close(struct stage *stage)
{
	struct read *state = stage->state;

	cutter_destroy(&state->cutter);
	if (state->reader)
		reader_destroy(state->reader);
}

const struct stage_type read_stage = {
	.name = "read",
	.help = "a source of the messages in a file",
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
