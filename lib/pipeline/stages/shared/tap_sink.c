#include "pipeline/stages/shared/tap_sink.h"

#include <errno.h>

int
emitter_start(struct stage *stage, struct weft_tap_options tap, struct error_text *problem)
{
	struct emitter *emitter = stage->state;

	if (weft_tap_open(stage->worker, stage->link, &tap, &emitter->tap))
		return error_text_set(problem, "%s", weft_last_error());
	return 0;
}

static void
answer(struct stream *stream, const char *failure)
{
	LIST_REMOVE((struct emission *)stream->to_state, entry);
	stream_answer(stream, failure);
}

void
emitter_refuse(struct stage *stage, struct stream *stream, const char *format, ...)
{
	struct error_text cause;
	va_list arguments;

	va_start(arguments, format);
	error_text_vset(&cause, format, arguments);
	va_end(arguments);
	answer(stream, stage_error(stage, "refused %s: %s", stream->origin.sender, cause.text));
}

/* The tap cannot tell whose messages it has lost. */
static void
fail_all(struct stage *stage)
{
	struct emitter *emitter = stage->state;
	const char *failure = stage_error(stage, "%s", weft_last_error());

	stage_break(stage, failure);
	while (!LIST_EMPTY(&emitter->open))
		answer(LIST_FIRST(&emitter->open)->stream, failure);
	while (!LIST_EMPTY(&emitter->ended))
		answer(LIST_FIRST(&emitter->ended)->stream, failure);
}

void
emitter_open(struct stage *stage, struct stream *stream)
{
	struct emitter *emitter = stage->state;
	struct emission *emission = stream->to_state;

	emission->stream = stream;
	LIST_INSERT_HEAD(&emitter->open, emission, entry);
}

unsigned
emitter_push(struct stage *stage, struct stream *stream, const struct message *messages,
	     unsigned count)
{
	struct emitter *emitter = stage->state;
	struct weft_packet packets[BATCH_MAX];
	unsigned sent = 0;
	int status = 0;

	for (unsigned i = 0; i < count; i++) {
		struct message payload = stream_payload(stream, &messages[i]);

		packets[i] = (struct weft_packet){ .data = payload.data, .length = payload.length };
	}
	while (sent < count &&
	       (status = weft_tap_send(emitter->tap, packets + sent, count - sent)) > 0)
		sent += (unsigned)status;
	if (sent)
		wait_queue_leave(stream);
	if (status == -EMSGSIZE)
		emitter_refuse(stage, stream, "message %ju: %s",
			       (uintmax_t)stream->taken + sent + 1, weft_last_error());
	else if (status < 0 && status != -EAGAIN)
		fail_all(stage);
	else if (sent < count)
		wait_queue_join(&emitter->waiting, stream);
	return sent;
}

void
emitter_end(struct stage *stage, struct stream *stream)
{
	struct emitter *emitter = stage->state;
	struct emission *emission = stream->to_state;

	LIST_REMOVE(emission, entry);
	LIST_INSERT_HEAD(&emitter->ended, emission, entry);
}

static bool
all_has_left(struct stage *stage)
{
	int status = weft_tap_flush(((struct emitter *)stage->state)->tap);

	if (status < 0 && status != -EAGAIN)
		fail_all(stage);
	return status == 0;
}

uint64_t
emitter_consumed(struct stage *stage, struct stream *stream)
{
	return all_has_left(stage) ? stream->taken : stream->consumed;
}

bool
emitter_poll(struct stage *stage)
{
	struct emitter *emitter = stage->state;

	if (LIST_EMPTY(&emitter->ended) || !all_has_left(stage))
		return false;
	while (!LIST_EMPTY(&emitter->ended))
		answer(LIST_FIRST(&emitter->ended)->stream, NULL);
	return true;
}

void
emitter_close(struct stage *stage)
{
	weft_tap_close(((struct emitter *)stage->state)->tap);
}
