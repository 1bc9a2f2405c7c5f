/*
 * Streams that wait for room in a stage. A stream whose push was refused is offered again in every
 * turn of the loop, which for a crowd is quadratic. So the later stage may park it, and wake it
 * when another push is worth while. Parking is a hint: the earlier stage may push all the same.
 */
#ifndef PIPELINE_WAIT_QUEUE_H
#define PIPELINE_WAIT_QUEUE_H

#include "pipeline/stage.h"

/* During a push that refuses messages. It lasts until a wake, the next push or the stream's end. */
void stream_park(struct stream *stream);
void stream_wake(struct stream *stream);

/* For room that streams share: all but the first are parked. Zeroed, it is empty. */
TAILQ_HEAD(wait_queue, stream);

/* During a push that refuses messages. A stream that is in this queue keeps its place. */
void wait_queue_join(struct wait_queue *queue, struct stream *stream);

/* At the start of a push. False, with the stream in the queue, if others are ahead of it. */
bool wait_queue_admits(struct wait_queue *queue, struct stream *stream);

/* Wakes the next. A stream also leaves when it ends or is answered. */
void wait_queue_leave(struct stream *stream);

#endif
