/*
 * What two pipelines tell each other on the flow that their messages do not use: drops go forward,
 * and receipts come back. doc/protocol.md has the format.
 */
#ifndef PIPELINE_REMOTE_NOTICES_H
#define PIPELINE_REMOTE_NOTICES_H

#include "pipeline/drop_report.h"

struct notices {
	bool in_use;
	uint8_t flow;
	struct drops drops; /* as last sent or received */
	uint64_t receipt; /* likewise */
	uint64_t quiet_until_ns;
	struct drop_report report;
};

void notices_init(struct notices *notices, const struct stream_format *stream_format,
		  uint8_t data_flow);

static inline bool
notices_own(const struct notices *notices, const struct weft_event *event)
{
	return notices->in_use && event->priority == notices->flow;
}

/* For an event that it owns. False if that is no notice. */
bool notices_take(struct notices *notices, const struct weft_event *event, bool is_receiver);

/* Each returns whether the peer has been told all. If not, call it again in the next turn. */
bool notices_send_drops(struct notices *notices, struct weft_endpoint *endpoint,
			const struct stream *outbound);
bool notices_send_receipt(struct notices *notices, struct weft_endpoint *endpoint,
			  struct stream *inbound);

#endif
