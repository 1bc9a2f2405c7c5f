#include "pipeline/wait_queue.h"

void
stream_park(struct stream *stream)
{
	stream->first->parked = true;
}

void
stream_wake(struct stream *stream)
{
	struct stream *first = stream->first;

	if (!first->parked)
		return;
	first->parked = false;
	if (first->from->type->woken)
		first->from->type->woken(first->from, first);
	/* The earlier stage may already have been polled in this turn. */
	stage_time_has_come(first->from, stage_now_ns(first->from) + 1);
}

void
wait_queue_join(struct wait_queue *queue, struct stream *stream)
{
	if (stream->wait_queue != queue) {
		wait_queue_leave(stream);
		if (TAILQ_EMPTY(queue))
			TAILQ_INIT(queue);
		TAILQ_INSERT_TAIL(queue, stream, wait_entry);
		stream->wait_queue = queue;
	}
	if (TAILQ_FIRST(queue) != stream)
		stream_park(stream);
}

bool
wait_queue_admits(struct wait_queue *queue, struct stream *stream)
{
	if (TAILQ_EMPTY(queue) || TAILQ_FIRST(queue) == stream)
		return true;
	wait_queue_join(queue, stream);
	return false;
}

void
wait_queue_leave(struct stream *stream)
{
	struct wait_queue *queue = stream->wait_queue;

	if (!queue)
		return;
	TAILQ_REMOVE(queue, stream, wait_entry);
	stream->wait_queue = NULL;
	if (!TAILQ_EMPTY(queue))
		stream_wake(TAILQ_FIRST(queue));
}
