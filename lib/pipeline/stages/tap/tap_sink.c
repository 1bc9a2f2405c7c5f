#include "pipeline/stages/tap/tap_sink.h"

#include <errno.h>

int
tap_sink_start(struct stage *stage, struct weft_tap_options tap, struct error_text *problem)
{
	struct tap_sink *tap_sink = stage->state;

	if (weft_tap_open(stage->worker, stage->link, &tap, &tap_sink->tap))
		return error_text_set(problem, "%s", weft_last_error());
	return 0;
}

static void
answer(struct stream *stream, const char *failure)
{
	LIST_REMOVE((struct tap_sink_stream *)stream->to_state, entry);
	stream_answer(stream, failure);
}

void
tap_sink_refuse(struct stage *stage, struct stream *stream, const char *format, ...)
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
	struct tap_sink *tap_sink = stage->state;
	const char *failure = stage_error(stage, "%s", weft_last_error());

	stage_break(stage, failure);
	while (!LIST_EMPTY(&tap_sink->open))
		answer(LIST_FIRST(&tap_sink->open)->stream, failure);
	while (!LIST_EMPTY(&tap_sink->ended))
		answer(LIST_FIRST(&tap_sink->ended)->stream, failure);
}

void
tap_sink_open(struct stage *stage, struct stream *stream)
{
	struct tap_sink *tap_sink = stage->state;
	struct tap_sink_stream *tap_sink_stream = stream->to_state;

	tap_sink_stream->stream = stream;
	LIST_INSERT_HEAD(&tap_sink->open, tap_sink_stream, entry);
}

unsigned
tap_sink_push(struct stage *stage, struct stream *stream, const struct message *messages,
	      unsigned count)
{
	struct tap_sink *tap_sink = stage->state;
	struct weft_packet packets[BATCH_MAX];
	unsigned sent = 0;
	int status = 0;

	for (unsigned i = 0; i < count; i++) {
		struct message payload = stream_payload(stream, &messages[i]);

		packets[i] = (struct weft_packet){ .data = payload.data, .length = payload.length };
	}
	while (sent < count &&
	       (status = weft_tap_send(tap_sink->tap, packets + sent, count - sent)) > 0)
		sent += (unsigned)status;
	if (sent)
		wait_queue_leave(stream);
	if (status == -EMSGSIZE)
		tap_sink_refuse(stage, stream, "message %ju: %s",
				(uintmax_t)stream->taken + sent + 1, weft_last_error());
	else if (status < 0 && status != -EAGAIN)
		fail_all(stage);
	else if (sent < count)
		wait_queue_join(&tap_sink->waiting, stream);
	return sent;
}

void
tap_sink_end(struct stage *stage, struct stream *stream)
{
	struct tap_sink *tap_sink = stage->state;
	struct tap_sink_stream *tap_sink_stream = stream->to_state;

	LIST_REMOVE(tap_sink_stream, entry);
	LIST_INSERT_HEAD(&tap_sink->ended, tap_sink_stream, entry);
}

static bool
all_has_left(struct stage *stage)
{
	int status = weft_tap_flush(((struct tap_sink *)stage->state)->tap);

	if (status < 0 && status != -EAGAIN)
		fail_all(stage);
	return status == 0;
}

uint64_t
tap_sink_consumed(struct stage *stage, struct stream *stream)
{
	return all_has_left(stage) ? stream->taken : stream->consumed;
}

bool
tap_sink_poll(struct stage *stage)
{
	struct tap_sink *tap_sink = stage->state;

	if (LIST_EMPTY(&tap_sink->ended) || !all_has_left(stage))
		return false;
	while (!LIST_EMPTY(&tap_sink->ended))
		answer(LIST_FIRST(&tap_sink->ended)->stream, NULL);
	return true;
}

void
tap_sink_close(struct stage *stage)
{
	weft_tap_close(((struct tap_sink *)stage->state)->tap);
}
