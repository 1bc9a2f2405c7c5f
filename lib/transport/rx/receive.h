/*
 * Taking a segment into its flow, in two steps around the packet's check. The plan says where the
 * body goes, so that one pass can both check and copy it. It trusts nothing: the place it picks
 * never holds bytes that have passed a check.
 */
#ifndef TRANSPORT_RX_RECEIVE_H
#define TRANSPORT_RX_RECEIVE_H

#include "transport/events.h"

enum receive_route {
	RECEIVE_IN_PLACE, /* to the application, from the link's buffer */
	RECEIVE_PLACE, /* into its long message */
	RECEIVE_BUFFER, /* into the worker's memory */
	RECEIVE_DROP,
	RECEIVE_LATER, /* the next poll can do better */
};

struct receive_plan {
	enum receive_route route;
	enum worker_counter drop;
	uint32_t charge;
	struct receive_flow *flow;
	uint8_t *destination; /* or NULL */
	struct buffered_segment *buffered;
};

void receive_plan(struct connection *connection, const struct wire_packet *packet,
		  const struct event_sink *sink, struct receive_plan *plan);

/* Undoes the plan for a packet that is not taken after all. */
static inline void
receive_cancel(struct connection *connection, const struct receive_plan *plan)
{
	if (plan->buffered)
		buffered_segment_destroy(connection->transport, plan->buffered);
}

void receive_commit(struct connection *connection, const struct wire_packet *packet,
		    const struct receive_plan *plan, struct event_sink *sink,
		    struct arrival arrival);

/* The flow has taken segments without a plan, the last of them from the newest packet so far. */
static inline void
receive_note_newest(struct connection *connection, unsigned priority, unsigned segments,
		    const struct arrival *arrival)
{
	struct receive_flow *flow = &connection->receive[priority];

	flow->echo = connection->highest_number;
	flow->echo_ns = connection->timers.active_ns = arrival->at_ns;
	flow->echo_wait_us = wire_microseconds(arrival->wait_ns);
	connection->transport->counters[COUNT_SEGMENTS_RECEIVED] += segments;
	control_owe_ack(&connection->control, priority);
}

#endif
