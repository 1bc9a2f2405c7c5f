/* What udp_out and inject share: a sink on a tap. A stream is complete once all of it has left. */
#ifndef PIPELINE_STAGES_TAP_TAP_SINK_H
#define PIPELINE_STAGES_TAP_TAP_SINK_H

#include <weft_tap.h>

#include "pipeline/wait_queue.h"

/* The start of the stage's state for a stream. */
struct tap_sink_stream {
	LIST_ENTRY(tap_sink_stream) entry;
	struct stream *stream;
};

/* The start of the stage's state. */
struct tap_sink {
	struct weft_tap *tap;
	struct wait_queue waiting;
	LIST_HEAD(, tap_sink_stream) open;
	LIST_HEAD(, tap_sink_stream) ended;
};

int tap_sink_start(struct stage *stage, struct weft_tap_options tap, struct error_text *problem);

/* Fails the stream for something that it has brought. Others carry on. */
void tap_sink_refuse(struct stage *stage, struct stream *stream, const char *format, ...)
	PRINTF_LIKE(3);

void tap_sink_open(struct stage *stage, struct stream *stream);
unsigned tap_sink_push(struct stage *stage, struct stream *stream, const struct message *messages,
		       unsigned count);
void tap_sink_end(struct stage *stage, struct stream *stream);
uint64_t tap_sink_consumed(struct stage *stage, struct stream *stream);
bool tap_sink_poll(struct stage *stage);
void tap_sink_close(struct stage *stage);

#endif
