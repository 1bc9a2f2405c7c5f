/* From an endpoint's message events to a stream, pausing the peer when the stream is full. */
#ifndef PIPELINE_REMOTE_INBOUND_H
#define PIPELINE_REMOTE_INBOUND_H

#include "pipeline/stage.h"

/* Retained messages. A flow is paused as soon as it has one, so each gives one poll's worth. */
struct retained {
	struct message *messages;
	unsigned capacity;
	unsigned ready_count;
	/*
	 * These follow the ready ones. They came on the other flow amid the pieces of a message,
	 * and wait for its end.
	 */
	unsigned overtaking_count;
};

struct inbound {
	struct stream *stream; /* without one, messages are only counted */
	bool takes_pieces;
	bool in_pieces; /* a message on `piece_flow` has begun and not ended */
	uint8_t piece_flow;
	uint64_t unread_messages;
	struct retained retained;
};

void inbound_on_incoming(struct inbound *inbound, const struct weft_event *event);

/*
 * Takes the run of data events from one endpoint that `events` starts with, and returns its
 * length. Sets `*lost` if there was no memory to keep what the stream refused.
 */
unsigned inbound_on_data(struct inbound *inbound, struct weft_event *events, unsigned count,
			 bool *lost);

/* Whether it holds messages for inbound_drain() to offer. */
static inline bool
inbound_is_behind(const struct inbound *inbound)
{
	return inbound->retained.ready_count > 0;
}

/* Returns whether the stream took any. */
bool inbound_drain(struct inbound *inbound, struct weft_endpoint *endpoint);

/* What is still retained goes with the endpoint. */
void inbound_free(struct inbound *inbound);

#endif
