#include "transport/fragments.h"

#include "transport/rx/long_message.h"
#include "transport/tx/send.h"
#include "transport/wire/seal.h"

static uint32_t
left_of(uint32_t limit, uint32_t used)
{
	return limit - MIN(limit, used);
}

/*
 * How many fragments can go as a run: never the message's last, nor one after which the flow is
 * starved.
 */
static unsigned
count_sendable(const struct connection *connection, const struct send_flow *flow,
	       const struct queued_message *message)
{
	const struct congestion *congestion = &connection_recovery(connection, flow)->congestion;
	uint32_t bytes = left_of(flow->credit_limit - flow->credit_spent,
				 connection->path.pmtu.limit_bytes + WIRE_CHARGE_BYTES);

	if (flow->probe_due || flight_has(&flow->flight, SEGMENT_LOST) ||
	    connection->control.due & DUE_ACKS || message->part_count ||
	    flow->stride > send_body_limit(connection))
		return 0;
	bytes = MIN(bytes, left_of(connection->send_options.window_bytes,
				   flow->credit_spent - flow->credit_acked));
	bytes = RTE_MIN(bytes, congestion_burst_bytes(congestion, flow->flight.bytes,
						      connection->transport->now_ns));

	unsigned count = MIN(bytes / wire_charge(WIRE_MORE, flow->stride, 0),
			     (message->length - flow->queue.cut_bytes - 1) / flow->stride);

	/* The ring grows only for a segment that may be cut, so it is within the span limit. */
	return MIN(count, flow->flight.capacity - flight_span(&flow->flight));
}

__rte_noinline unsigned
fragments_send(struct connection *connection, enum weft_priority priority,
	       struct link_datagram *slots, unsigned count)
{
	struct send_flow *flow = &connection->send[priority];
	const struct queued_message *message = send_queue_at(&flow->queue, flow->queue.unsent);
	const uint8_t *body = (const uint8_t *)message->data + flow->queue.cut_bytes;
	uint64_t now_ns = connection->transport->now_ns;
	uint32_t stride = flow->stride;
	struct wire_header header = { WIRE_MORE, priority == WEFT_HIGH ? WIRE_FLAG_HIGH : 0, 0,
				      connection->peer_index, connection->peer_token };

	count = RTE_MIN(count, count_sendable(connection, flow, message));
	for (unsigned i = 0; i < count; i++, body += stride, connection->next_number++) {
		header.number = connection->next_number;
		header.sequence = flow->flight.end++;
		*flight_at(&flow->flight, header.sequence) = (struct segment){
			.sent_ns = now_ns,
			.first_sent_ns = now_ns,
			.message = flow->queue.unsent,
			.number = header.number,
			.first_number = header.number,
			.offset = flow->queue.cut_bytes + i * stride,
			.body_bytes = stride,
			.type = WIRE_MORE,
			.state = SEGMENT_ACKED,
		};
		flight_move(&flow->flight, header.sequence, SEGMENT_IN_FLIGHT);
		wire_write_header(slots[i].data, &header);
		slots[i].length = seal_copy(connection->session, connection->next_number,
					    slots[i].data, body, stride);
	}
	flow->queue.cut_bytes += count * stride;
	flow->queue.unsent_charge -= (uint64_t)count * stride;
	flow->credit_spent += count * wire_charge(WIRE_MORE, stride, 0);
	if (count)
		congestion_on_send(&connection->path.recovery[priority]->congestion,
				   count * (stride + FLIGHT_OVERHEAD_BYTES), flow->flight.bytes,
				   now_ns);
	return count;
}

/* Whether the packet is a fragment with no ack, flag or mark, and newer than any packet so far. */
static inline bool
is_plain(const struct connection *connection, uint8_t flags, const struct link_datagram *datagram,
	 const struct wire_header *header)
{
	return header->type == WIRE_MORE && header->flags == flags &&
	       header->index == connection->index && header->token == connection->token &&
	       wrapped_before(connection->highest_number, header->number) && !datagram->marks &&
	       datagram->local_port == connection->path.addresses.local_port &&
	       link_address_equal(&datagram->peer, &connection->path.addresses.peer);
}

/* Whether a run can take the fragment: never one that ends the message, or fills a gap. */
static inline bool
has_place(const struct connection *connection, const struct receive_flow *flow, uint32_t sequence)
{
	const struct long_message *incoming = &flow->extra->incoming;

	return window_classify(&flow->window, sequence) ==
		       (flow->window.stored || sequence != flow->window.next ? WINDOW_EARLY
									     : WINDOW_NEXT) &&
	       connection_expects_segment(connection, flow, sequence) &&
	       long_message_offset(incoming, sequence) + incoming->stride < incoming->total_bytes &&
	       credit_covers(&flow->credit, wire_charge(WIRE_MORE, incoming->stride, 0));
}

/* Returns false, after counting the drop, if the window has no memory for an early fragment. */
static inline bool
note_placed(struct transport *transport, struct receive_flow *flow, uint32_t sequence)
{
	if (sequence == flow->window.next) {
		window_advance(&flow->window);
		long_message_pass_placed(flow);
		return true;
	}

	bool stored = window_store(&flow->window, sequence, LONG_MESSAGE_PLACED,
				   &transport->window_allocator) == 0;

	transport_count(transport, stored ? COUNT_SEGMENTS_EARLY : DROP_NO_BUDGET);
	return stored;
}

__rte_noinline unsigned
fragments_receive(struct connection *connection, enum weft_priority priority,
		  const struct link_datagram *datagrams, unsigned count, struct arrival arrival)
{
	struct transport *transport = connection->transport;
	struct receive_flow *flow = &connection->receive[priority];
	const struct long_message *incoming = &flow->extra->incoming;
	uint32_t stride = incoming->stride;
	uint32_t length = WIRE_HEADER_BYTES + stride + WIRE_TRAILER_BYTES +
			  connection_encryption_bytes(connection);
	unsigned taken = 0, placed = 0;

	if (incoming->state != LONG_PLACING || connection->state != CONNECTION_CONNECTED ||
	    connection->closing.received & WIRE_END)
		return 0;
	for (; taken < count && datagrams[taken].length == length; taken++) {
		const struct link_datagram *datagram = &datagrams[taken];
		const struct wire_header header = wire_read_header(datagram->data);

		if (!is_plain(connection, priority == WEFT_HIGH ? WIRE_FLAG_HIGH : 0, datagram,
			      &header) ||
		    !has_place(connection, flow, header.sequence))
			break;
		if (unlikely(!seal_open_copy(connection->session, transport, datagram,
					     incoming->buffer +
						     long_message_offset(incoming, header.sequence),
					     stride) ||
			     !note_placed(transport, flow, header.sequence)))
			continue;
		connection->highest_number =
			wire_full_number(connection->highest_number, header.number);
		flow->credit.arrived += wire_charge(WIRE_MORE, stride, 0);
		placed++;
	}
	if (!placed)
		return taken;
	flow->echo = connection->highest_number;
	flow->echo_ns = connection->timers.active_ns = arrival.at_ns;
	flow->echo_wait_us = wire_microseconds(arrival.wait_ns);
	connection->timers.heard_ns = transport->now_ns;
	control_owe_ack(&connection->control, priority);
	transport->counters[COUNT_SEGMENTS_RECEIVED] += placed;
	return taken;
}
