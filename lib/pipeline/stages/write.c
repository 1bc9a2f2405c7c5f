/*
 * Bytes have a writer for each sender, which ends with it. In the other formats the senders share
 * one, and each is answered once its messages are on disk.
 */
#include "pipeline/file/writer.h"
#include "pipeline/plan/plan.h"
#include "pipeline/wait_queue.h"
#include "support/units.h"

/* Between the syncs that one sender's receipts cause. */
#define RECEIPT_EVERY_NS (10 * MS_NS)

struct write_options {
	const char *path;
	uint64_t format;
	bool append;

	/* From the plan. */
	uint64_t senders_min;
	bool has_several_senders;
	bool collects; /* it takes senders until it is stopped, so no run's file is the whole */
};

static const struct option_spec write_options[] = {
	{ "path", OPTION_OUTPUT_PATH, offsetof(struct write_options, path), .required = true,
	  .help = "a file, pipe or device, or - for standard output" },
	{ "format", OPTION_CHOICE, offsetof(struct write_options, format), .choices = format_names,
	  .fallback = "bytes", .help = "how messages are joined" },
	{ "append", OPTION_FLAG, offsetof(struct write_options, append), .fallback = "false",
	  .help = "add to the end of the file, in place" },
	{ 0 },
};

struct sender {
	struct stream *stream;
	struct checkpoint receipt; /* `awaited` is a ticket */
	uint64_t receipt_ns;
	uint64_t last_ticket; /* once it has ended */
	TAILQ_ENTRY(sender) entry;
};

TAILQ_HEAD(sender_list, sender);

struct write {
	struct writer *writer;
	struct sender_list open;
	struct sender_list ended; /* by ticket */
	struct wait_queue waiting; /* the first may be in the middle of a message */
	unsigned reopens; /* as last seen */
	uint64_t senders; /* that it has taken */
	bool some_failed;
	char owner[WEFT_ADDRESS_TEXT_BYTES]; /* the sender whose bytes it has, or empty */
};

static bool
write_is_shared(const struct stage *stage)
{
	return ((const struct write_options *)stage->options)->format != FORMAT_BYTES;
}

static unsigned
write_contents(const void *options)
{
	return format_takes((enum file_format)((const struct write_options *)options)->format);
}

static int
write_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	struct write_options *options = stage->options;
	bool is_shared = options->format != FORMAT_BYTES;

	options->collects = is_shared && traffic->has_open_listener;
	options->has_several_senders = options->collects || (is_shared && traffic->senders_min > 1);
	options->senders_min = options->collects ? 0 : traffic->senders_min;
	stage->appends = options->append;
	stage->reopens = (options->append || options->collects) && strcmp(options->path, "-") != 0;
	stage->buffer_bytes = WRITER_BUFFER_BYTES;
	if (!is_shared && traffic->senders_min > 1 && !options->append)
		return problem_at(problem, stage->path,
				  "the bytes of several senders would be mixed in \"%s\"; expected "
				  "one sender, or another \"format\"",
				  options->path);
	return 0;
}

static int
write_start(struct stage *stage, struct error_text *problem)
{
	struct write *state = stage->state;

	(void)problem;
	TAILQ_INIT(&state->open);
	TAILQ_INIT(&state->ended);
	return 0;
}

static int
check_sender(const struct stage *stage, const struct stream_format *stream_format,
	     struct error_text *problem)
{
	const struct write_options *options = stage->options;
	const struct write *state = stage->state;

	if (state->owner[0])
		return error_text_set(problem, "its bytes would be mixed with those of %s in %s",
				      state->owner, options->path);
	if (options->format == FORMAT_BYTES && stream_format->wants_receipts)
		return error_text_set(
			problem, "it has reconnect, whose repeats would corrupt the bytes in %s",
			options->path);
	if (options->format == FORMAT_PCAP && state->writer &&
	    state->writer->options.stream_format.link_type != stream_format->link_type)
		return error_text_set(problem, "its link type is %u, and %s has %u",
				      stream_format->link_type, options->path,
				      state->writer->options.stream_format.link_type);
	return 0;
}

static struct writer *
start_writer(struct stage *stage, const struct stream_format *stream_format,
	     struct error_text *problem)
{
	const struct write_options *options = stage->options;
	struct destination_options destination = {
		.path = options->path,
		.format = (enum file_format)options->format,
		.policy = OUTPUT_REPLACE,
		.stream_format = *stream_format,
		.has_several_senders = options->has_several_senders,
	};

	if (options->append)
		destination.policy = OUTPUT_APPEND;
	else if (options->collects)
		destination.policy = OUTPUT_CONTINUE;
	return writer_start(stage, &destination, problem);
}

static void
write_open(struct stage *stage, struct stream *stream)
{
	const struct stream_format *stream_format = &stream->origin.stream_format;
	struct sender *sender = stream->to_state;
	struct write *state = stage->state;
	struct error_text problem;

	if (check_sender(stage, stream_format, &problem)) {
		stream_refuse(stream, problem.text);
		return;
	}
	if (!write_is_shared(stage) && stream_format->content == CONTENT_DATAGRAMS)
		stage_note(stage,
			   "the datagrams of %s are joined; the format \"records\" would keep them "
			   "apart",
			   stream->origin.sender);
	state->senders++;
	if (!state->writer && !(state->writer = start_writer(stage, stream_format, &problem))) {
		stage_break(stage, stage_error(stage, "%s", problem.text));
		stream_answer(stream, problem.text);
		return;
	}
	sender->stream = stream;
	TAILQ_INSERT_TAIL(&state->open, sender, entry);
	if (!write_is_shared(stage))
		memcpy(state->owner, stream->origin.sender, sizeof(state->owner));
}

static unsigned
write_push(struct stage *stage, struct stream *stream, const struct message *messages,
	   unsigned count)
{
	struct write *state = stage->state;
	struct error_text problem;

	/* Nothing can follow a part of a message whose sender has failed. */
	if (atomic_load_explicit(&state->writer->ending, memory_order_relaxed) != ENDING_NOT_YET ||
	    !wait_queue_admits(&state->waiting, stream))
		return 0;

	unsigned taken = writer_push(state->writer, stage, stream, messages, count, &problem);

	if (problem.text[0])
		stream_end(stream,
			   stage_error(stage, "from %s: %s", stream->origin.sender, problem.text));
	else if (taken < count)
		wait_queue_join(&state->waiting, stream);
	else
		wait_queue_leave(stream);
	return taken;
}

static void
write_end(struct stage *stage, struct stream *stream)
{
	struct sender *sender = stream->to_state;
	struct write *state = stage->state;

	state->some_failed |= stream->failed;
	if (!write_is_shared(stage)) {
		writer_end(state->writer, stream->failed ? ENDING_INCOMPLETE : ENDING_COMPLETE);
	} else if (state->writer->put_bytes && TAILQ_FIRST(&state->waiting) == stream) {
		stage_break(stage, stream->failure.text);
		writer_end(state->writer, ENDING_INCOMPLETE);
	} else {
		/* One of several that has nothing to confirm is no reason to replace the file. */
		sender->last_ticket = writer_sync(
			state->writer,
			!stream->failed &&
				(stream->taken > 0 || !state->writer->options.has_several_senders));
		TAILQ_REMOVE(&state->open, sender, entry);
		TAILQ_INSERT_TAIL(&state->ended, sender, entry);
	}
}

static uint64_t
write_consumed(struct stage *stage, struct stream *stream)
{
	struct sender *sender = stream->to_state;
	struct write *state = stage->state;
	uint64_t consumed = sender->receipt.taken;

	if (!writer_has_synced(state->writer, sender->receipt.awaited))
		return stream->consumed;
	if (consumed < stream->taken && !stream->failed &&
	    stage_time_has_come(stage, sender->receipt_ns)) {
		sender->receipt =
			(struct checkpoint){ stream->taken, writer_sync(state->writer, true) };
		sender->receipt_ns = stage_now_ns(stage) + RECEIPT_EVERY_NS;
	}
	return consumed;
}

static void
answer_first(struct sender_list *list, const char *failure)
{
	struct sender *sender = TAILQ_FIRST(list);

	TAILQ_REMOVE(list, sender, entry);
	stream_answer(sender->stream, failure);
}

static bool
answer_synced(struct write *state)
{
	bool any = false;

	while (!TAILQ_EMPTY(&state->ended) &&
	       writer_has_synced(state->writer, TAILQ_FIRST(&state->ended)->last_ticket)) {
		answer_first(&state->ended, NULL);
		any = true;
	}
	return any;
}

static void
conclude(struct stage *stage)
{
	const struct write_options *options = stage->options;
	struct write *state = stage->state;
	struct error_text problem;

	/* Another sender may follow if the user asked for appends, or this one left nothing. */
	if (options->append || !state->writer->left_data)
		state->owner[0] = '\0';

	bool broke = writer_finish(state->writer, stage, &problem);
	const char *failure = problem.text[0] ? stage_error(stage, "%s", problem.text) : NULL;

	state->writer = NULL;
	if (broke)
		stage_break(stage, failure);
	while (!TAILQ_EMPTY(&state->open))
		answer_first(&state->open, failure);
	while (!TAILQ_EMPTY(&state->ended))
		answer_first(&state->ended, failure);
}

static bool
write_poll(struct stage *stage)
{
	struct write *state = stage->state;

	if (!state->writer)
		return false;
	if (stage_reopens(stage) != state->reopens) {
		state->reopens = stage_reopens(stage);
		writer_reopen(state->writer);
	}

	bool done = writer_poll(state->writer, stage);
	bool busy = answer_synced(state);

	if (done)
		conclude(stage);
	return busy || done;
}

static void
write_finish(struct stage *stage)
{
	const struct write_options *options = stage->options;
	const struct write *state = stage->state;

	if (state->senders == 0 && !stage_has_failed(stage))
		stage_note(stage, "no sender came, so \"%s\" was not written", options->path);
	/* Every sender has had its answer, so the data is on disk already. */
	if (state->writer)
		writer_end(state->writer,
			   state->some_failed || state->senders < options->senders_min
				   ? ENDING_SUSPENDED
				   : ENDING_COMPLETE);
}

static void
write_close(struct stage *stage)
{
	struct write *state = stage->state;
	struct error_text failure;

	if (!state->writer)
		return;
	if (!TAILQ_EMPTY(&state->open) || !TAILQ_EMPTY(&state->ended) ||
	    atomic_load(&state->writer->ending) == ENDING_NOT_YET)
		writer_end(state->writer, ENDING_AT_ONCE);
	writer_finish(state->writer, stage, &failure);
	if (failure.text[0])
		stage_error(stage, "%s", failure.text);
}

const struct stage_type write_stage = {
	.name = "write",
	.help = "a sink that writes messages to a file",
	.roles = STAGE_SINK,
	.options = write_options,
	.options_bytes = sizeof(struct write_options),
	.state_bytes = sizeof(struct write),
	.stream_state_bytes = sizeof(struct sender),
	.check = write_check,
	.start = write_start,
	.close = write_close,
	.poll = write_poll,
	.finish = write_finish,
	.open = write_open,
	.push = write_push,
	.end = write_end,
	.consumed = write_consumed,
	.wants_whole = write_is_shared,
	.contents = write_contents,
};
