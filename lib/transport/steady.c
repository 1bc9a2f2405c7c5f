#include "transport/steady.h"

#include "transport/rx/delivery.h"
#include "transport/rx/receive.h"
#include "transport/tx/acknowledge.h"
#include "transport/tx/output.h"

static inline bool
are_steady(const struct connection *connection, unsigned flows)
{
	return likely((connection->steady_flows & flows) == flows);
}

void
steady_update(struct connection *connection)
{
	steady_forget(connection);
	if (connection->state != CONNECTION_CONNECTED || connection->events_owed ||
	    connection->closing.requested || connection->closing.received)
		return;
	/*
	 * steady_review() trusts `check_ns`. Sending an ASK would bring that closer, and so would
	 * the first traffic after a long idle time.
	 */
	if (connection->control.due & DUE_ASK ||
	    connection->timers.check_ns > connection->timers.heard_ns + KEEPALIVE_FIRST_NS)
		return;
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		const struct receive_flow *flow = &connection->receive[priority];

		if (!flow->window.stored && !flow->paused && delivery_is_empty(flow) &&
		    !flow->lent && !flow->extra->long_delivered)
			connection->steady_flows |= FLOWS_OF(priority);
	}
}

bool
steady_send(struct connection *connection, const void *data, size_t length, unsigned flags,
	    void *context)
{
	struct send_queue *queue = &connection->send[flags & WEFT_HIGH].queue;

	/* A flow that has a ring also has its `struct recovery`. */
	return likely(are_steady(connection, FLOWS_OF(flags & WEFT_HIGH)) &&
		      !(flags & ~(WEFT_HIGH | WEFT_DIRECT | WEFT_NOTIFY)) &&
		      send_queue_room(queue) && length <= connection->terms.message_limit_bytes &&
		      queue->unsent_charge < connection->send_options.queue_bytes) &&
	       send_queue_append(queue, &connection->transport->pool, data, length, flags, context);
}

/* Whether the flow can hand this segment's messages to the application in place. */
static inline bool
is_deliverable(const struct connection *connection, const struct receive_flow *flow,
	       const struct wire_header *header, uint32_t charge, const struct event_sink *sink)
{
	return header->sequence == flow->window.next && header->detail - 1u < WIRE_MESSAGES_MAX &&
	       event_has_room(sink, header->detail) && credit_covers(&flow->credit, charge) &&
	       budget_admits(&connection->transport->budget, BUDGET_PASSES, charge);
}

static __rte_always_inline bool
input(struct connection *connection, const unsigned priority, const struct link_datagram *datagram,
      const struct arrival *arrival, struct event_sink *sink)
{
	struct deferred_ack *deferred = &connection->transport->deferred;
	struct receive_flow *flow = &connection->receive[priority];
	struct send_flow *send = &connection->send[priority];
	const struct wire_header header = wire_read_header(datagram->data);
	const uint8_t *ack = datagram->data + WIRE_HEADER_BYTES;
	const uint8_t *end = datagram->data + datagram->length - WIRE_TRAILER_BYTES;
	bool has_ack = header.flags & WIRE_FLAG_ACK(priority);
	const uint8_t *body = has_ack ? ack + WIRE_ACK_BYTES : ack;
	uint64_t number = wire_full_number(connection->highest_number, header.number);

	if (!are_steady(connection, FLOWS_OF(priority)) ||
	    unlikely(number <= connection->highest_number || body > end ||
		     deferred->connection == connection))
		return false;
	if (has_ack && unlikely(!wire_ack_is_plain(ack) || !acknowledge_is_plausible(send, ack)))
		return false;
	if (header.type == WIRE_WHOLE) {
		uint32_t charge = wire_charge(WIRE_WHOLE, end - body, header.detail);

		if (unlikely((header.flags & ~WIRE_FLAG_ACK(priority)) != priority ||
			     !is_deliverable(connection, flow, &header, charge, sink)))
			return false;
		connection->highest_number = number;
		window_advance(&flow->window);
		flow->credit.arrived += charge;
		flow->credit.drained += charge;
		receive_note_newest(connection, priority, 1, arrival);
		if (unlikely(delivery_emit_messages(connection, flow, sink, body, end,
						    header.detail) != end)) {
			delivery_reject(connection);
			return true;
		}
	} else if (header.type == WIRE_STATUS && header.flags == WIRE_FLAG_ACK(priority) &&
		   !header.detail && !header.sequence && body == end) {
		connection->highest_number = number;
	} else {
		return false;
	}
	connection->timers.heard_ns = connection->transport->now_ns;
	if (!has_ack)
		return true;
	send->ack_number = connection->highest_number;
	/* The answer to a message that came alone does not wait for the ack to be applied. */
	if (arrival->is_alone && body != end && !deferred->connection) {
		deferred->connection = connection;
		deferred->priority = priority;
		deferred->arrival = *arrival;
		memcpy(deferred->bytes, ack, WIRE_ACK_BYTES);
	} else {
		acknowledge(connection, priority, ack, arrival);
		events_emit_lone_sent(connection, priority, sink);
	}
	return true;
}

/* Each priority gets a copy of the code, in which its flows are at fixed places. */
FLATTEN __rte_noinline unsigned
steady_input(struct connection *connection, const struct link_datagram *datagram,
	     const struct arrival *arrival, struct event_sink *sink)
{
	if (wire_read_header(datagram->data).flags & (WIRE_FLAG_HIGH | WIRE_FLAG_ACK(WEFT_HIGH)))
		return input(connection, WEFT_HIGH, datagram, arrival, sink) << WEFT_HIGH;
	return input(connection, WEFT_LOW, datagram, arrival, sink) << WEFT_LOW;
}

bool
steady_settle(struct connection *connection, unsigned flows)
{
	if (!are_steady(connection, flows))
		return false;
	/*
	 * The ack that tells the peer is still due: only weft_progress() could have sent it, and
	 * the next poll does not take such an endpoint for steady.
	 */
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		if (flows & FLOWS_OF(priority))
			connection->receive[priority].settled =
				connection->receive[priority].delivered;
	return true;
}

uint64_t
steady_review(struct connection *connection, unsigned flows)
{
	uint64_t deadline_ns = connection->timers.check_ns;
	bool may_stall = connection->stalls.cause != STALL_APPLICATION;

	if (!are_steady(connection, flows))
		return 0;
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		const struct send_flow *flow = &connection->send[priority];

		if (!connection->path.recovery[priority])
			continue;
		if (unlikely(flight_has_listed(&flow->flight) ||
			     flow->queue.reported != flow->queue.received || flow->wants_writable))
			return 0;
		/* A flow that may send is in a transmit queue, or its timer is already due. */
		if (unlikely(send_has_unsent(flow))) {
			if (!output_has_segments(connection, priority))
				return 0;
			may_stall = true;
		}
		if (flow->flight.bytes && !connection_is_lossless(connection))
			deadline_ns =
				RTE_MIN(deadline_ns, timers_first_probe_ns(connection, priority));
	}
	if (unlikely(may_stall))
		stalls_note(connection);
	return deadline_ns;
}
