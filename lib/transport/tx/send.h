/* Accepting the application's messages, and cutting them into segments as credit allows. */
#ifndef TRANSPORT_TX_SEND_H
#define TRANSPORT_TX_SEND_H

#include "transport/connection.h"

/* As weft_send_burst(). */
int send_accept(struct connection *connection, const struct weft_message *messages, unsigned count);

/*
 * Adds the next segment to the flight, as sent in the next packet. Only if send_can_cut(). NULL,
 * for lack of memory, changes nothing.
 */
const struct segment *send_cut(struct connection *connection, unsigned priority);

static inline uint32_t
send_body_limit(const struct connection *connection)
{
	return connection->path.pmtu.packet_bytes - WIRE_HEADER_BYTES - WIRE_TRAILER_BYTES -
	       connection_encryption_bytes(connection);
}

static inline bool
send_has_unsent(const struct send_flow *flow)
{
	return flow->queue.unsent != flow->queue.accepted;
}

/* A flow waits for the credit of a full segment, so that a slow receiver does not get tiny ones. */
static inline bool
send_is_starved(const struct connection *connection, const struct send_flow *flow)
{
	return flow->credit_limit - flow->credit_spent <
	       (uint32_t)connection->path.pmtu.limit_bytes + WIRE_CHARGE_BYTES;
}

/* This side's own window bounds its memory, whatever credit the peer grants. */
static inline bool
send_can_cut(const struct connection *connection, const struct send_flow *flow)
{
	return send_has_unsent(flow) && !send_is_starved(connection, flow) &&
	       flow->credit_spent - flow->flight.credit_acked <
		       connection->send_options.window_bytes &&
	       flight_span(&flow->flight) < connection_span_limit(connection);
}

/* Whether the flow would transmit, if congestion control let it. */
static inline bool
send_has_work(const struct connection *connection, const struct send_flow *flow)
{
	return flight_has(&flow->flight, SEGMENT_LOST) || send_can_cut(connection, flow);
}

static inline bool
send_owes_writable(const struct connection *connection, const struct send_flow *flow)
{
	return flow->wants_writable &&
	       flow->queue.unsent_charge <= connection->send_options.queue_bytes / 2;
}

#endif
