/* What middle stages share: a stream onward for each that comes in, and all news passed along. */
#ifndef PIPELINE_STAGES_SHARED_RELAY_H
#define PIPELINE_STAGES_SHARED_RELAY_H

#include "pipeline/stage.h"

/* The start of such a stage's state for a stream. */
struct relay {
	struct stream *onward; /* NULL if the stage is the last */
	struct checkpoint checkpoint;
};

static inline struct stream *
relay_onward(const struct stream *stream)
{
	return ((const struct relay *)stream->to_state)->onward;
}

/* A stage's table takes each of these as the function of the same name. */
void relay_open(struct stage *stage, struct stream *stream);
void relay_end(struct stage *stage, struct stream *stream);
void relay_dropped(struct stage *stage, struct stream *stream);
void relay_answered(struct stage *stage, struct stream *onward);

/*
 * A middle stage may pass on more or fewer messages than it takes. So it notes both counts at one
 * moment, as a checkpoint, and its own count is consumed once the onward one is.
 */
uint64_t relay_consumed(struct stage *stage, struct stream *stream);

/* Fails both ways, or with NULL completes. The answer comes when the onward stream has one. */
void relay_conclude(struct stream *stream, const char *failure);

#endif
