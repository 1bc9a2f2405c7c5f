/* The life of a stream, from its opening to its answer. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "pipeline/run/run.h"
#include "pipeline/wait_queue.h"

static bool
takes_content(const struct stage *stage, enum content content)
{
	return !stage->type->contents ||
	       (stage->type->contents(stage->options) & CONTENT_BIT(content));
}

/* The plan has refused what it could see. This is for what comes from another host. */
static void
refuse_content(struct stage *stage, struct stream *stream)
{
	struct error_text cause = { "" };

	plan_explain_content(stage->plan, stream->origin.stream_format.content, &cause);
	stream_refuse(stream, cause.text);
}

static struct stream *
open_between(struct stage *from, struct stage *to, const struct origin *origin, void *from_state)
{
	struct pipeline *pipeline = from->pipeline;
	struct stream *stream = calloc(1, sizeof(*stream) + to->type->stream_state_bytes);

	if (!stream) {
		stage_break(from, stage_error(from, "out of memory"));
		return NULL;
	}
	stream->origin = *origin;
	stream->from = from;
	stream->to = to;
	stream->first = stream;
	stream->from_state = from_state;
	stream->to_state = stream + 1;
	stream->wants_whole = to->type->wants_whole && to->type->wants_whole(to);
	TAILQ_INSERT_TAIL(&pipeline->open_streams, stream, entry);
	stage_ref(from);
	if (pipeline->breakage.text[0])
		stream_answer(stream, pipeline->breakage.text);
	else if (!takes_content(to, origin->stream_format.content))
		refuse_content(to, stream);
	else if (to->type->open)
		to->type->open(to, stream);
	return stream;
}

struct stream *
stream_open(struct stage *from, const struct origin *origin, void *from_state)
{
	return open_between(from, from->next, origin, from_state);
}

struct stream *
stream_open_within(struct stage *stage, const struct origin *origin, void *from_state)
{
	return open_between(stage, stage, origin, from_state);
}

struct stream *
stream_open_bytes(struct stage *from, const struct stream *cause, bool unvouched, void *from_state)
{
	struct origin origin = cause->origin;

	origin.life = DATA_TRANSIENT;
	origin.stream_format = (struct stream_format){
		CONTENT_BYTES, .unvouched = unvouched || cause->origin.stream_format.unvouched,
		.has_mode = cause->origin.stream_format.has_mode,
		.is_from_tcp = cause->origin.stream_format.is_from_tcp,
		.mode = cause->origin.stream_format.mode & DEFFILEMODE
	};
	return stream_open(from, &origin, from_state);
}

static void
count_taken(struct stream *stream, const struct message *messages, unsigned count)
{
	struct stage *to = stream->to;
	uint64_t ends = 0;
	uint64_t bytes = 0;

	for (unsigned i = 0; i < count; i++) {
		ends += message_ends(&messages[i]);
		bytes += messages[i].length;
	}
	stream->taken += ends;
	if (stream->from == to)
		return;
	to->messages += ends;
	to->bytes += bytes - ends * stream_format_envelope_bytes(&stream->origin.stream_format);
	if (!to->first_ns)
		to->first_ns = stage_now_ns(to);
	if (stream->from == to->pipeline->stages)
		atomic_store_explicit(&to->pipeline->passed_bytes, to->bytes, memory_order_relaxed);
}

static unsigned
offer(struct stream *stream, const struct message *messages, unsigned count)
{
	unsigned taken = stream->to->type->push(stream->to, stream, messages, count);

	if (!stream->answered)
		count_taken(stream, messages, taken);
	return taken;
}

/* The last piece is refused for as long as the whole message is. */
static unsigned
assemble(struct stream *stream, const struct message *piece)
{
	if (stream->assembly_bytes < piece->total) {
		free(stream->assembly);
		stream->assembly = malloc(piece->total);
		stream->assembly_bytes = stream->assembly ? piece->total : 0;
	}
	if (!stream->assembly) {
		stream_end(stream, stage_error(stream->to, "out of memory"));
		return 0;
	}
	if (!stream->assembled)
		memcpy(stream->assembly + piece->offset, piece->data, piece->length);
	if (!message_ends(piece))
		return 1;

	const struct message whole = { stream->assembly, piece->total, 0, piece->total,
				       piece->priority };

	stream->assembled = offer(stream, &whole, 1) == 0;
	return !stream->assembled;
}

static unsigned
offer_whole(struct stream *stream, const struct message *messages, unsigned count)
{
	unsigned taken = 0;

	while (taken < count && !stream->answered) {
		unsigned run = 0;

		while (taken + run < count && message_is_whole(&messages[taken + run]))
			run++;

		unsigned step = run ? offer(stream, &messages[taken], run)
				    : assemble(stream, &messages[taken]);

		taken += step;
		if (step < MAX(run, 1))
			break;
	}
	return taken;
}

unsigned
stream_push(struct stream *stream, const struct message *messages, unsigned count)
{
	if (stream->answered || stream->ended || count == 0)
		return count;
	stream->parked = false;

	/* Only a stage that reuses its memory makes pieces. */
	unsigned taken = stream->wants_whole && stream->origin.life == DATA_TRANSIENT
				 ? offer_whole(stream, messages, count)
				 : offer(stream, messages, count);

	return stream->answered ? count : taken;
}

void
stream_set_drops(struct stream *stream, struct drops drops)
{
	if (stream->answered || stream->ended || !memcmp(&stream->drops, &drops, sizeof(drops)))
		return;
	stream->drops = drops;
	if (stream->to->type->dropped)
		stream->to->type->dropped(stream->to, stream);
}

uint64_t
stream_consumed(struct stream *stream)
{
	struct stage *to = stream->to;

	if (!stream->answered && stream->consumed < stream->taken)
		stream->consumed =
			to->type->consumed ? to->type->consumed(to, stream) : stream->taken;
	return stream->consumed;
}

static void
mark_failed(struct stream *stream, const char *failure)
{
	if (!failure || stream->failed)
		return;
	stream->failed = true;
	error_text_set(&stream->failure, "%s", failure);
	/*
	 * A stage that talks to itself decides what counts as a failure. And a stop loses nothing
	 * of a sender that keeps each message until its receipt.
	 */
	if (stream->from != stream->to &&
	    !(stream->origin.stream_format.wants_receipts && stage_is_stopping(stream->from)))
		pipeline_remember_error(stream->from->pipeline, failure);
}

/* From now on the stream swallows what it is offered. */
static void
stop_waiting(struct stream *stream)
{
	wait_queue_leave(stream);
	stream_wake(stream);
}

void
stream_end(struct stream *stream, const char *failure)
{
	if (stream->ended || stream->answered)
		return;
	stream->ended = true;
	mark_failed(stream, failure);
	if (stream->to->type->end)
		stream->to->type->end(stream->to, stream);
	else
		stream_answer(stream, NULL);
	stop_waiting(stream);
}

void
stream_answer(struct stream *stream, const char *failure)
{
	struct pipeline *pipeline = stream->from->pipeline;

	if (stream->answered)
		return;
	stream->answered = true;
	stream->borrowed = 0;
	stream->to->last_ns = weft_now_ns();
	mark_failed(stream, failure);
	stop_waiting(stream);
	TAILQ_REMOVE(&pipeline->open_streams, stream, entry);
	TAILQ_INSERT_TAIL(&pipeline->answered_streams, stream, entry);
}

void
stream_refuse(struct stream *stream, const char *cause)
{
	stream_answer(stream,
		      stage_error(stream->to, "refused %s: %s", stream->origin.sender, cause));
}

bool
pipeline_deliver_answers(struct pipeline *pipeline)
{
	struct stream *stream = TAILQ_FIRST(&pipeline->answered_streams);
	bool any = stream != NULL;

	while (stream) {
		if (stream->from->type->answered)
			stream->from->type->answered(stream->from, stream);
		stage_unref(stream->from);

		/* Only now, as the stage may have answered another. */
		struct stream *next = TAILQ_NEXT(stream, entry);

		TAILQ_REMOVE(&pipeline->answered_streams, stream, entry);
		free(stream->assembly);
		free(stream);
		stream = next;
	}
	return any;
}

static void
free_list(struct stream_list *list)
{
	for (struct stream *stream = TAILQ_FIRST(list), *next; stream; stream = next) {
		next = TAILQ_NEXT(stream, entry);
		free(stream->assembly);
		free(stream);
	}
	TAILQ_INIT(list);
}

void
pipeline_free_streams(struct pipeline *pipeline)
{
	free_list(&pipeline->open_streams);
	free_list(&pipeline->answered_streams);
}
