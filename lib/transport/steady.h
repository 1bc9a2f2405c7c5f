/*
 * The short way through the transport, like TCP's header prediction. A priority is steady while its
 * connection is open and owes no event, and its incoming flow has no gap, backlog, pause or long
 * message. That is worked out once and cached, and the calls here rely on it and keep it true.
 *
 * Each call changes nothing if it meets anything unusual. The engine then takes the general way.
 */
#ifndef TRANSPORT_STEADY_H
#define TRANSPORT_STEADY_H

#include "link/link.h"
#include "transport/events.h"

/* Call it after any change to the connection, but for output, sends and the calls below. */
static inline void
steady_forget(struct connection *connection)
{
	connection->steady_flows = 0;
}

/* Works out which priorities are steady. Call it after timers_review(). */
void steady_update(struct connection *connection);

/* As send_accept(), for one copied or direct message. Returns whether it was accepted. */
bool steady_send(struct connection *connection, const void *data, size_t length, unsigned flags,
		 void *context);

/*
 * As input_packet(), for a verified datagram that came by the connection's path. It takes the next
 * segment of whole messages, an ack without ranges, or both. Returns the flows that it has changed,
 * and so 0 if it has not taken the datagram.
 */
unsigned steady_input(struct connection *connection, const struct link_datagram *datagram,
		      const struct arrival *arrival, struct event_sink *sink);

/* For the next two, `flows` are those that have changed since the last poll. */

/* As delivery_settle(). Returns whether it has done that. */
bool steady_settle(struct connection *connection, unsigned flows);

/* As stalls_note() and timers_review(), if there is no event to emit. Otherwise returns 0. */
uint64_t steady_review(struct connection *connection, unsigned flows);

#endif
