/*
 * A playout buffer: it holds each datagram of a stream until a fixed time after its arrival at the
 * near end, and then passes it to a stream within the same stage.
 */
#ifndef PIPELINE_STAGES_TAP_PLAYOUT_H
#define PIPELINE_STAGES_TAP_PLAYOUT_H

#include "pipeline/stage.h"

/* Set the first three members and zero the rest. */
struct playout_set {
	struct stage *stage;
	uint64_t delay_ns;
	uint64_t buffer_bytes; /* for each stream */

	uint64_t late_count;
	uint64_t told_count;
	uint64_t quiet_until_ns;
	LIST_HEAD(, playout) all;
};

/* Returns NULL, with the stream answered, if there is no memory. */
struct playout *playout_create(struct playout_set *set, struct stream *stream);

/* As a stage's functions of the same names. The stream's end needs no call. */
unsigned playout_push(struct playout *playout, const struct message *messages, unsigned count);
uint64_t playout_consumed(const struct playout *playout);

/* For the stream within. Answers the other, and frees the playout. */
void playout_answered(struct stream *within);

bool playout_set_poll(struct playout_set *set);
void playout_set_finish(struct playout_set *set);
void playout_set_close(struct playout_set *set);

#endif
