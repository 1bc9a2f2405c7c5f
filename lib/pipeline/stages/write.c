/*
 * Bytes have a writer for each sender, which ends with it. In the other formats the senders share
 * one, and each is answered once its messages are on disk.
 */
#include "pipeline/quantity.h"
#include "pipeline/run.h"
#include "pipeline/writer.h"

/* Between the syncs that one sender's receipts cause. */
#define RECEIPT_EVERY_NS (10 * MILLISECOND_NS)

struct write_options {
	const char *path;
	uint64_t format;
	bool append;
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
	size_t put_bytes; /* of the message that was refused */
	struct mark receipt; /* `awaited` is a ticket */
	uint64_t receipt_ns;
	uint64_t last_ticket; /* once it has ended */
	LIST_ENTRY(sender) entry;
};

struct write {
	struct writer *writer;
	LIST_HEAD(, sender) senders;
	const struct sender *midway; /* nobody else's message may come before the rest of its own */
	unsigned ended_senders;
	bool opened_any;
	bool published;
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
	switch (((const struct write_options *)options)->format) {
	case FORMAT_PCAP:
		return CONTENT_BIT(CONTENT_PACKETS);
	case FORMAT_LINES:
		/* Bytes are cut anywhere, and each cut would become a line's end. */
		return CONTENT_ANY & ~CONTENT_BIT(CONTENT_BYTES) & ~CONTENT_BIT(CONTENT_PACKETS);
	case FORMAT_BYTES:
		/* It would look like a capture, and nothing could read it. */
		return CONTENT_ANY & ~CONTENT_BIT(CONTENT_PACKETS);
	default:
		return CONTENT_ANY;
	}
}

static int
write_check(struct plan_stage *stage, struct traffic *traffic, struct problem *problem)
{
	const struct write_options *options = stage->options;

	stage->appends = options->append;
	stage->buffer_bytes = (uint64_t)WRITER_SEGMENT_BYTES * WRITER_SEGMENT_COUNT;
	if (options->format == FORMAT_BYTES && traffic->senders_min > 1 && !options->append)
		return problem_at(problem, stage->path,
				  "the bytes of several senders would be mixed in \"%s\"; expected "
				  "one sender, or another \"format\"",
				  options->path);
	return 0;
}

static int
check_sender(const struct stage *stage, const struct cargo *cargo, struct problem *problem)
{
	const struct write_options *options = stage->options;
	const struct write *state = stage->state;

	if (state->owner[0])
		return problem_set(problem, "its bytes would be mixed with those of %s in %s",
				   state->owner, options->path);
	if (options->format == FORMAT_BYTES && cargo->wants_receipts)
		return problem_set(problem,
				   "it has reconnect, whose repeats would corrupt the bytes in %s",
				   options->path);
	if (options->format == FORMAT_PCAP && state->writer &&
	    state->writer->options.link_type != cargo->link_type)
		return problem_set(problem, "its link type is %u, and %s has %u", cargo->link_type,
				   options->path, state->writer->options.link_type);
	return 0;
}

static void
write_open(struct stage *stage, struct stream *stream)
{
	const struct write_options *options = stage->options;
	const struct cargo *cargo = &stream->origin.cargo;
	/* The file may hold what was consumed before a restart, which must not be replaced. */
	const struct writer_options writer_options = { options->path, (enum format)options->format,
						       cargo->link_type,
						       options->append || cargo->resumed,
						       cargo->retried };
	struct sender *sender = stream->to_state;
	struct write *state = stage->state;
	struct problem problem;

	if (check_sender(stage, cargo, &problem)) {
		stream_answer(stream, stage_error(stage, "refused %s: %s", stream->origin.sender,
						  problem.text));
		return;
	}
	if (options->format == FORMAT_BYTES && cargo->content == CONTENT_DATAGRAMS)
		stage_note(stage,
			   "the datagrams of %s are joined; the format \"records\" would keep them "
			   "apart",
			   stream->origin.sender);
	state->opened_any = true;
	if (!state->writer && !(state->writer = writer_start(stage, &writer_options, &problem))) {
		stage_break(stage, stage_error(stage, "%s", problem.text));
		stream_answer(stream, problem.text);
		return;
	}
	sender->stream = stream;
	LIST_INSERT_HEAD(&state->senders, sender, entry);
	if (!write_is_shared(stage))
		memcpy(state->owner, stream->origin.sender, sizeof(state->owner));
}

static unsigned
write_push(struct stage *stage, struct stream *stream, const struct message *messages,
	   unsigned count)
{
	const struct write_options *options = stage->options;
	struct sender *sender = stream->to_state;
	struct write *state = stage->state;
	struct framing framing;
	struct problem problem;

	if (state->midway && state->midway != sender)
		return 0;
	for (unsigned i = 0; i < count; i++) {
		if (format_frame((enum format)options->format, stream, &messages[i], &framing,
				 &problem)) {
			stream_end(stream, stage_error(stage, "from %s: %s", stream->origin.sender,
						       problem.text));
			return i;
		}

		bool whole = writer_put(state->writer, stage, &framing, &sender->put_bytes);

		state->midway = !whole && sender->put_bytes ? sender : NULL;
		if (!whole)
			return i;
		sender->put_bytes = 0;
	}
	return count;
}

static void
write_end(struct stage *stage, struct stream *stream)
{
	struct sender *sender = stream->to_state;
	struct write *state = stage->state;

	if (!write_is_shared(stage)) {
		writer_end(state->writer, stream->failed ? ENDING_INCOMPLETE : ENDING_COMPLETE);
	} else if (state->midway == sender) {
		/* Nothing can follow a part of a message. */
		stage_break(stage, stream->failure.text);
		writer_end(state->writer, ENDING_INCOMPLETE);
	} else {
		sender->last_ticket = writer_sync(state->writer, !stream->failed);
		state->published |= !stream->failed;
		state->ended_senders++;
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
		sender->receipt = (struct mark){ stream->taken, writer_sync(state->writer, true) };
		sender->receipt_ns = stage_now_ns(stage) + RECEIPT_EVERY_NS;
		state->published = true;
	}
	return consumed;
}

static void
answer(struct write *state, struct sender *sender, const char *failure)
{
	state->ended_senders -= sender->last_ticket != 0;
	LIST_REMOVE(sender, entry);
	stream_answer(sender->stream, failure);
}

static bool
answer_synced(struct write *state)
{
	bool any = false;

	for (struct sender *sender = LIST_FIRST(&state->senders), *next; sender; sender = next) {
		next = LIST_NEXT(sender, entry);
		if (sender->last_ticket && writer_has_synced(state->writer, sender->last_ticket)) {
			answer(state, sender, NULL);
			any = true;
		}
	}
	return any;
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
	if (writer->options.append || !writer->left_data)
		state->owner[0] = '\0';
	while (!LIST_EMPTY(&state->senders))
		answer(state, LIST_FIRST(&state->senders), failure);
	state->midway = NULL;
	state->writer = NULL;
	if (writer_join(writer))
		writer_free(writer);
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
	writer_poll(state->writer, stage);
	return state->ended_senders && answer_synced(state);
}

static void
write_finish(struct stage *stage)
{
	const struct write_options *options = stage->options;
	const struct write *state = stage->state;

	if (!state->opened_any && !stage->pipeline->first_error.text[0])
		stage_note(stage, "no sender came, so \"%s\" was not written", options->path);
	/* All of it is on disk already. */
	if (state->writer)
		writer_end(state->writer, state->published ? ENDING_COMPLETE : ENDING_INCOMPLETE);
}

static void
write_close(struct stage *stage)
{
	const struct write_options *options = stage->options;
	struct writer *writer = ((struct write *)stage->state)->writer;

	if (!writer)
		return;
	if (!LIST_EMPTY(&((struct write *)stage->state)->senders) ||
	    atomic_load(&writer->ending) == ENDING_NOT_YET)
		writer_end(writer, ENDING_AT_ONCE);
	if (!writer_join(writer)) {
		stage_note(stage, "gave up waiting for \"%s\"", options->path);
		return;
	}
	if (writer->failure.text[0])
		stage_note(stage, "%s", writer->failure.text);
	writer_free(writer);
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
