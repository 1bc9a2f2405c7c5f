/*
 * What --qualify and a listener send each other. The client only asks, and the listener answers
 * each request once. A message is a header, and then a known pattern or, for counters, text.
 */
#ifndef PERF_QUALIFY_MESSAGE_H
#define PERF_QUALIFY_MESSAGE_H

#include <weft.h>

/*
 * "wql1", and below it a random number that is the same on all connections of a run. Any change to
 * these messages needs a new name.
 */
#define QUALIFY_TAG (UINT64_C(0x77716c31) << 32)

static inline bool
is_qualify_tag(uint64_t tag)
{
	return tag - QUALIFY_TAG <= UINT32_MAX;
}

#define MESSAGE_MAX_BYTES (256u << 10)
#define MESSAGE_DELAY_MAX_US 1000000u

#define MESSAGE_COUNTERS 1u /* the answer has a line "NAME VALUE" for each counter */
#define MESSAGE_LAST 2u /* the client has finished */
#define MESSAGE_DAMAGED 4u /* in an answer: the request's pattern was wrong */

/* Little-endian on the wire. */
struct message_header {
	uint32_t flags;
	uint32_t number; /* chooses the pattern */
	uint32_t answer_bytes;
	uint32_t delay_us; /* before the answer: as wanted, and in the answer as it was */
};

/* Sends `bytes` in all, at least the header's, or with `text` that. Answers as weft_send() does. */
int message_send(struct weft_endpoint *endpoint, struct message_header header, uint32_t bytes,
		 const char *text);

/* Returns false if a WEFT_EVENT_MESSAGE is too short or too long, or its pattern is wrong. */
bool message_read(const struct weft_event *event, struct message_header *header);

#endif
