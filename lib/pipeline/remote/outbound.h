/* From a stream to an endpoint's sends. */
#ifndef PIPELINE_REMOTE_OUTBOUND_H
#define PIPELINE_REMOTE_OUTBOUND_H

#include "pipeline/stage.h"

enum send_mode {
	SEND_COPY,
	SEND_BUFFERED,
	SEND_DIRECT,
	SEND_CHEAPEST,
};

struct outbound {
	struct stream *stream;
	enum send_mode mode;
	bool keeps_priority; /* each message's own, and not `priority` */
	uint8_t priority;
	bool full; /* until WEFT_EVENT_WRITABLE */
	uint64_t arena_bytes;
	uint64_t direct_messages;
};

/*
 * Not while it is `full`. Returns how many messages were taken, or -1 with the cause if one can
 * never be sent. `context` comes back in WEFT_EVENT_SENT.
 */
int outbound_send(struct outbound *outbound, struct weft_endpoint *endpoint, void *context,
		  const struct message *messages, unsigned count, struct error_text *problem);

/* Takes the run of one endpoint's WEFT_EVENT_SENT that `events` starts with, and returns its
 * length. */
unsigned outbound_on_sent(struct outbound *outbound, const struct weft_event *events,
			  unsigned count);

#endif
