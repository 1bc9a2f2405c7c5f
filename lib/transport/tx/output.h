/* What a connection sends next, built in the buffers that it is transmitted from. */
#ifndef TRANSPORT_TX_OUTPUT_H
#define TRANSPORT_TX_OUTPUT_H

#include "link/link.h"
#include "transport/tx/send.h"

static inline bool
output_has_segments(const struct connection *connection, enum weft_priority priority)
{
	const struct send_flow *flow = &connection->send[priority];

	if ((!send_has_unsent(flow) && !flight_has_listed(&flow->flight)) ||
	    connection->state != CONNECTION_CONNECTED)
		return false;
	return flow->probe_due ||
	       (send_has_work(connection, flow) &&
		congestion_allows(&connection->path.recovery[priority]->congestion,
				  flow->flight.bytes, connection->transport->now_ns));
}

static inline bool
output_has_control(const struct connection *connection)
{
	return connection->control.due;
}

/* Whether an ack that has just been applied to the flow can have given it anything to send. */
static inline bool
output_may_follow_ack(const struct connection *connection, unsigned priority)
{
	const struct send_flow *flow = &connection->send[priority];

	return send_has_unsent(flow) || flight_has(&flow->flight, SEGMENT_LOST) ||
	       flow->probe_due || connection->closing.requested;
}

/* Whether the only control output is this flow's ack. */
static inline bool
output_owes_only_ack(const struct connection *connection, enum weft_priority priority)
{
	return connection->control.due == DUE_ACK(priority);
}

/* Whether all that a flow has to send is one segment with room for its plain ack. */
static inline bool
output_has_room_for_ack(const struct connection *connection, enum weft_priority priority)
{
	const struct send_flow *flow = &connection->send[priority];

	return flow->queue.unsent_charge + WIRE_ACK_BYTES <= send_body_limit(connection) &&
	       !flight_span(&flow->flight) && !connection->receive[priority].window.stored;
}

/*
 * The link of an ended connection is full. A last packet that no timer would repeat is given up,
 * because the link may be stuck for good.
 */
static inline void
output_on_full_link(struct connection *connection)
{
	if (!connection->closing.lingering)
		control_clear(&connection->control);
}

/*
 * Call it only if output_has_segments(). Fills up to `count` slots, not 0, and returns how many.
 * Acknowledgements ride along where they fit.
 */
unsigned output_segments(struct connection *connection, enum weft_priority priority,
			 struct link_datagram *slots, unsigned count);

/*
 * Writes one packet with all the control output that is due. Call it only if output_has_control().
 */
void output_control(struct connection *connection, struct link_datagram *slot);

#endif
