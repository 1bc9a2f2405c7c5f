/* What udp_out and inject share: a sink on a tap. A stream is complete once all of it has left. */
#ifndef PIPELINE_STAGES_SHARED_TAP_SINK_H
#define PIPELINE_STAGES_SHARED_TAP_SINK_H

#include <weft_tap.h>

#include "pipeline/run/wait_queue.h"

/* The stage's state for a stream. */
struct emission {
	LIST_ENTRY(emission) entry;
	struct stream *stream;
};

/* The stage's state. */
struct emitter {
	struct weft_tap *tap;
	struct wait_queue waiting;
	LIST_HEAD(, emission) open;
	LIST_HEAD(, emission) ended;
};

int emitter_start(struct stage *stage, struct weft_tap_options tap, struct error_text *problem);

/* Fails the stream for something that it has brought. Others carry on. */
void emitter_refuse(struct stage *stage, struct stream *stream, const char *format, ...)
	PRINTF_LIKE(3);

void emitter_open(struct stage *stage, struct stream *stream);
unsigned emitter_push(struct stage *stage, struct stream *stream, const struct message *messages,
		      unsigned count);
void emitter_end(struct stage *stage, struct stream *stream);
uint64_t emitter_consumed(struct stage *stage, struct stream *stream);
bool emitter_poll(struct stage *stage);
void emitter_close(struct stage *stage);

#endif
