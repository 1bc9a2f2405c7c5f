#include "pipeline/file/file_source.h"

#include <inttypes.h>

#include "pipeline/plan/plan.h"
#include "support/units.h"

#define CHUNK_BYTES (64 * KIB)

int
file_source_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	struct file_options *options = stage->options;

	if (options->pace != PACE_NONE && options->format != FORMAT_PCAP)
		return problem_at(problem, json_path_key(stage->path, "pace"),
				  "only a capture has times; expected the format \"pcap\"");
	if (options->size == OPTION_UNSET && options->format == FORMAT_BYTES)
		options->size = CHUNK_BYTES;
	traffic->may_be_longer = options->size == OPTION_UNSET;
	traffic->message_bytes_max = traffic->may_be_longer ? 0 : (uint32_t)options->size;
	traffic->contents = CONTENT_BIT(format_content((enum file_format)options->format));
	stage->buffer_bytes = MAX(READER_AHEAD_BYTES, 2 * (uint64_t)traffic->message_bytes_max);
	return 0;
}

int
file_source_start(struct stage *stage, struct error_text *problem)
{
	const struct file_options *options = stage->options;
	struct file_source *state = stage->state;

	state->splitter.format = (enum file_format)options->format;
	state->splitter.limit_bytes = (uint32_t)MIN(options->size, WEFT_MESSAGE_LIMIT_DEFAULT);
	state->reader = reader_create(
		stage, options->path, options->command, state->splitter.format,
		options->format == FORMAT_BYTES ? options->size : CHUNK_BYTES, problem);
	return state->reader ? 0 : -1;
}

/* A capture's link type is known only once its header has been read. */
static void
open_stream(struct stage *stage)
{
	const struct file_options *options = stage->options;
	struct origin origin =
		stage_origin(stage, options->format == FORMAT_BYTES ? DATA_LENT : DATA_TRANSIENT);
	struct file_source *state = stage->state;
	const struct reader *reader = state->reader;

	origin.stream_format.content = format_content((enum file_format)options->format);
	origin.stream_format.link_type = reader->link_type;
	origin.stream_format.unvouched = !reader->has_an_end && !reader->command;
	origin.stream_format.has_mode = reader->has_an_end;
	origin.stream_format.mode = reader->status.st_mode & ACCESSPERMS;
	if (S_ISREG(reader->status.st_mode) &&
	    (options->format == FORMAT_BYTES || options->format == FORMAT_LINES))
		stage_expect_bytes(stage, (uint64_t)reader->status.st_size);
	state->step = SOURCE_OPEN;
	state->stream = stream_open(stage, &origin, NULL);
	stage_unref(stage);
}

static void
end_stream(struct stage *stage, const struct error_text *failure)
{
	struct file_source *state = stage->state;

	const char *breakage = stage_breakage(stage);

	/* A source that a failure has stopped must not look complete, and is not the cause. */
	if (breakage && failure->text[0] && !state->stream->answered)
		stage_note(stage, "%s", failure->text);
	if (breakage || !failure->text[0])
		stream_end(state->stream, breakage);
	else
		stream_end(state->stream, stage_error(stage, "%s", failure->text));
}

/* Whether a reader that is done has failed, so that what it has read ahead is not worth sending. */
static bool
is_cut_short(const struct file_source *state)
{
	const struct reader *reader = state->reader;

	return state->stopped && reader->failure.text[0] &&
	       (reader->has_an_end || reader->format == FORMAT_BYTES);
}

static bool
pass_bytes(struct stage *stage)
{
	struct file_source *state = stage->state;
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

/*
 * At the end of the input. Returns as splitter_finish() does, and ends the stream if no message is
 * left.
 */
static int
cut_last(struct stage *stage, struct error_text *cause)
{
	struct file_source *state = stage->state;
	struct reader *reader = state->reader;
	const struct splitter *splitter = &state->splitter;
	int count = reader->failure.text[0] || reader->producer_goes_on
			    ? 0
			    : splitter_finish(&state->splitter, state->batch, cause);

	if (count > 0 && state->stream->origin.stream_format.unvouched)
		stage_note(stage,
			   "%s ended without a newline, and its last bytes are sent as a line",
			   reader->name);
	if (count != 0)
		return count;
	if (splitter->carry_bytes && reader->has_an_end && !reader->failure.text[0])
		return error_text_set(cause,
				      "it is still being written, and ends within a message");
	if (splitter->carry_bytes)
		stage_loss(stage,
			   "%s %" PRIu64 " of %s was unfinished, so its %zu bytes were not sent",
			   splitter->format == FORMAT_LINES ? "line" : "record",
			   splitter->count + 1, reader->name, splitter->carry_bytes);
	if (reader->cut_packet)
		stage_loss(stage, "packet %" PRIu64 " of %s was unfinished, so it was not sent",
			   splitter->count + 1, reader->name);
	end_stream(stage, &reader->failure);
	return 0;
}

/* Splits the next batch of messages off the input. Returns whether that made progress. */
static bool
cut_batch(struct stage *stage)
{
	struct file_source *state = stage->state;
	bool done = atomic_load(&state->reader->done);
	struct weft_fifo_payload payload;
	struct error_text cause;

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
			    ? splitter_split(&state->splitter, &state->rest, state->batch, &cause)
			    : cut_last(stage, &cause);

	if (count < 0)
		stream_end(state->stream, stage_error(stage, "cannot read %s: %s",
						      state->reader->name, cause.text));
	state->batch_next = 0;
	state->batch_due = 0;
	state->batch_count = (unsigned)MAX(count, 0);
	return true;
}

/* A packet that was recorded earlier than the one before it is due at once. */
static bool
is_due(struct stage *stage, const struct message *packet)
{
	struct file_source *state = stage->state;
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
	const struct file_options *options = stage->options;
	struct file_source *state = stage->state;
	bool busy = state->batch_next == state->batch_count && cut_batch(stage);

	if (options->pace == PACE_NONE)
		state->batch_due = state->batch_count;
	while (state->batch_due < state->batch_count &&
	       is_due(stage, &state->batch[state->batch_due]))
		state->batch_due++;
	/* What has been read ahead may take hours. */
	if (state->stopped && state->batch_next == state->batch_due &&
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

bool
file_source_poll(struct stage *stage)
{
	const struct file_options *options = stage->options;
	struct file_source *state = stage->state;

	if (state->step == SOURCE_NEW) {
		reader_start(state->reader, stage);
		state->step = SOURCE_OPENING;
		state->awaits_command = options->command != NULL;
		if (state->awaits_command)
			stage_ref(stage);
	}
	if (state->awaits_command && atomic_load(&state->reader->done)) {
		state->awaits_command = false;
		stage_unref(stage);
	}
	if (state->step == SOURCE_OPENING && atomic_load(&state->reader->opened))
		open_stream(stage);
	if (!state->stream || state->stream->ended)
		return false;
	return options->format == FORMAT_BYTES ? pass_bytes(stage) : pass_messages(stage);
}

void
file_source_stop(struct stage *stage, enum stop_cause cause)
{
	struct file_source *state = stage->state;
	bool reading = state->step != SOURCE_OPEN || (state->stream && !state->stream->ended);

	if (cause == STOP_SIGNAL && reading)
		stage_note(stage, "stopped by a signal; input that has not been read is not sent");
	state->stopped = true;
	reader_stop(state->reader, READER_DRAINING);
}

void
file_source_answered(struct stage *stage, struct stream *stream)
{
	struct file_source *state = stage->state;

	(void)stream;
	state->stream = NULL;
	reader_stop(state->reader, READER_ABORTING);
}

void
file_source_close(struct stage *stage)
{
	struct file_source *state = stage->state;

	splitter_destroy(&state->splitter);
	if (state->reader)
		reader_destroy(state->reader);
}
