/* Putting together a message that is longer than a packet. */
#ifndef TRANSPORT_RX_LONG_MESSAGE_H
#define TRANSPORT_RX_LONG_MESSAGE_H

#include "transport/connection.h"

/* Stands in the window for an early fragment that is already in the buffer. */
extern struct buffered_segment long_message_placed;
#define LONG_MESSAGE_PLACED (&long_message_placed)

/* Where a MORE segment's bytes belong. At or past the total if it is not of this message. */
static inline uint64_t
long_message_offset(const struct long_message *incoming, uint32_t sequence)
{
	return (uint64_t)(sequence - incoming->first_sequence) * incoming->stride -
	       WIRE_TOTAL_BYTES;
}

/* The size of the MORE segment at an offset below the total. */
static inline uint32_t
long_message_bytes_at(const struct long_message *incoming, uint32_t offset)
{
	return MIN(incoming->stride, incoming->total_bytes - offset);
}

/* Accounts for the next fragment in order, whose bytes are in the buffer. */
static inline void
long_message_pass_placed(struct receive_flow *flow)
{
	struct long_message *incoming = &flow->extra->incoming;
	uint32_t bytes = long_message_bytes_at(incoming, incoming->passed_bytes);

	flow->credit.drained += wire_charge(WIRE_MORE, bytes, 0);
	incoming->passed_bytes += bytes;
	if (incoming->passed_bytes == incoming->total_bytes)
		incoming->state = LONG_COMPLETE;
}

/* Announces the message that a segment starts. Returns false if the segment is no proper FIRST. */
bool long_message_begin(const struct connection *connection, struct receive_flow *flow,
			const struct buffered_segment *segment);

/* The application's answer: a buffer, or NULL for pieces. */
int long_message_answer(struct receive_flow *flow, void *buffer);

/*
 * Starts on the message as the application has answered, or in the worker's memory if it has not.
 */
void long_message_proceed(struct connection *connection, struct receive_flow *flow);

/* Takes the message out of the queue for room. The next poll decides about the message anew. */
void long_message_stop_waiting(struct connection *connection, struct receive_flow *flow);

/* Whether the budget has room for the message that has waited longest. */
bool long_message_can_admit(const struct transport *transport);

/* If the budget has that room, starts the message and returns its connection. Otherwise NULL. */
struct connection *long_message_admit(struct transport *transport);

/* The message's bytes in the next segment in order, or NULL if that is not the right one. */
const uint8_t *long_message_fragment(const struct long_message *incoming,
				     const struct buffered_segment *segment);

/* Moves the backlog's fragments into the buffer, while the message is being placed. */
void long_message_place_backlog(struct connection *connection, struct receive_flow *flow);

/*
 * Whether the message has had no new byte for a timeout, while others wait for its room. Call it
 * periodically, since it also samples the progress.
 */
bool long_message_is_stuck(const struct connection *connection, struct receive_flow *flow);

void long_message_cancel(struct connection *connection, struct receive_flow *flow);

#endif
