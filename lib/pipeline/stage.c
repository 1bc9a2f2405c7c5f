/* Streams, and the other calls that stages make. */
#include "pipeline/stage.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/run.h"

static void
remember_error(struct pipeline *pipeline, const char *text)
{
	if (!pipeline->first_error.text[0])
		problem_set(&pipeline->first_error, "%s", text);
}

static void
log_line(const struct stage *stage, const char *text)
{
	struct problem line;

	problem_set(&line, "%s: %s: %s", stage->pipeline->plan->name, stage->type->name, text);
	stage->pipeline->run->options.log(line.text);
}

void
stage_note(const struct stage *stage, const char *format, ...)
{
	struct problem note;
	va_list arguments;

	va_start(arguments, format);
	problem_vset(&note, format, arguments);
	va_end(arguments);
	log_line(stage, note.text);
}

const char *
stage_error(struct stage *stage, const char *format, ...)
{
	struct problem error;
	va_list arguments;

	va_start(arguments, format);
	problem_vset(&error, format, arguments);
	va_end(arguments);
	log_line(stage, error.text);
	remember_error(stage->pipeline, error.text);
	stage->pipeline->last_error = error;
	return stage->pipeline->last_error.text;
}

void
stage_break(struct stage *stage, const char *reason)
{
	remember_error(stage->pipeline, reason);
	if (!stage->pipeline->breakage.text[0])
		problem_set(&stage->pipeline->breakage, "%s", reason);
}

void
stage_hold(struct stage *stage)
{
	stage->pipeline->holds++;
}

void
stage_release(struct stage *stage)
{
	stage->pipeline->holds--;
}

uint64_t
stage_now_ns(const struct stage *stage)
{
	return stage->pipeline->loop->now_ns;
}

bool
stage_time_has_come(const struct stage *stage, uint64_t time_ns)
{
	struct loop *loop = stage->pipeline->loop;

	if (loop->now_ns >= time_ns)
		return true;
	if (time_ns < loop->wake_ns)
		loop->wake_ns = time_ns;
	return false;
}

struct bell *
stage_bell(const struct stage *stage)
{
	return bell_of(stage->pipeline->loop->lcore);
}

struct origin
stage_origin(const struct stage *stage, enum data_life life)
{
	struct origin origin = { .life = life };

	memcpy(origin.sender, stage->pipeline->plan->name, sizeof(origin.sender));
	return origin;
}

bool
stage_next_wants_whole(const struct stage *stage)
{
	const struct stage *next = stage->next;

	return next && next->type->wants_whole && next->type->wants_whole(next);
}

struct stream *
stream_open(struct stage *from, const struct origin *origin, void *from_state)
{
	struct pipeline *pipeline = from->pipeline;
	struct stage *to = from->next;
	struct stream *stream = calloc(1, sizeof(*stream) + to->type->stream_state_bytes);

	if (!stream) {
		stage_break(from, stage_error(from, "out of memory"));
		return NULL;
	}
	stream->origin = *origin;
	stream->from = from;
	stream->to = to;
	stream->from_state = from_state;
	stream->to_state = stream + 1;
	TAILQ_INSERT_TAIL(&pipeline->open_streams, stream, entry);
	stage_hold(from);

	if (pipeline->breakage.text[0])
		stream_answer(stream, pipeline->breakage.text);
	else if (to->type->open)
		to->type->open(to, stream);
	return stream;
}

unsigned
stream_push(struct stream *stream, const struct message *messages, unsigned count)
{
	if (stream->answered || count == 0)
		return count;

	struct stage *to = stream->to;
	unsigned taken = to->type->push(to, stream, messages, count);
	uint64_t ends = 0;
	uint64_t bytes = 0;

	if (stream->answered)
		return count;
	for (unsigned i = 0; i < taken; i++) {
		ends += message_ends(&messages[i]);
		bytes += messages[i].length;
	}
	to->messages += ends;
	to->bytes += bytes;
	if (!to->first_ns)
		to->first_ns = stage_now_ns(to);
	return taken;
}

static void
mark_failed(struct stream *stream, const char *failure)
{
	if (!failure || stream->failed)
		return;
	stream->failed = true;
	problem_set(&stream->failure, "%s", failure);
	remember_error(stream->from->pipeline, failure);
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
	TAILQ_REMOVE(&pipeline->open_streams, stream, entry);
	TAILQ_INSERT_TAIL(&pipeline->answered_streams, stream, entry);
}

bool
pipeline_deliver_answers(struct pipeline *pipeline)
{
	struct stream *stream = TAILQ_FIRST(&pipeline->answered_streams);
	bool any = stream != NULL;

	while (stream) {
		if (stream->from->type->answered)
			stream->from->type->answered(stream->from, stream);
		stage_release(stream->from);

		/* Only now, as the stage may have answered another. */
		struct stream *next = TAILQ_NEXT(stream, entry);

		TAILQ_REMOVE(&pipeline->answered_streams, stream, entry);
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
