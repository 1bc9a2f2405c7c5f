#include "transport/rx/fragments.h"

#include "transport/rx/delivery.h"
#include "transport/rx/long_message.h"
#include "transport/rx/receive.h"
#include "transport/wire/seal.h"

/* Whether the packet is a fragment with no ack, flag or mark, and newer than any packet so far. */
static inline bool
is_plain(const struct connection *connection, uint8_t flags, const struct link_datagram *datagram,
	 const struct wire_header *header)
{
	return header->type == WIRE_MORE && header->flags == flags &&
	       header->index == connection->index && header->token == connection->token &&
	       wrapped_before(connection->highest_number, header->number) &&
	       !(datagram->marks & ~LINK_MARK_LOSSLESS) &&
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

/* Returns false, after counting the drop, if it has not taken the fragment. */
static inline bool
place(struct connection *connection, struct receive_flow *flow,
      const struct link_datagram *datagram, uint32_t sequence)
{
	struct transport *transport = connection->transport;
	const struct long_message *incoming = &flow->extra->incoming;

	if (unlikely(!seal_open_copy(connection->session, transport, datagram,
				     incoming->buffer + long_message_offset(incoming, sequence),
				     incoming->stride)))
		return false;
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

/* Returns as place(). */
static inline bool
emit_piece(struct connection *connection, struct receive_flow *flow,
	   const struct link_datagram *datagram, struct event_sink *sink)
{
	uint32_t stride = flow->extra->incoming.stride;

	if (unlikely(!seal_open_copy(connection->session, connection->transport, datagram, NULL,
				     stride)))
		return false;
	window_advance(&flow->window);
	flow->credit.drained += wire_charge(WIRE_MORE, stride, 0);
	delivery_emit_piece(connection, flow, sink, datagram->data + WIRE_HEADER_BYTES, stride);
	return true;
}

__rte_noinline unsigned
fragments_receive(struct connection *connection, enum weft_priority priority,
		  const struct link_datagram *datagrams, unsigned count,
		  const struct arrival *arrival, struct event_sink *sink)
{
	struct receive_flow *flow = &connection->receive[priority];
	const struct long_message *incoming = &flow->extra->incoming;
	uint32_t charge = wire_charge(WIRE_MORE, incoming->stride, 0);
	uint32_t length = WIRE_HEADER_BYTES + incoming->stride + WIRE_TRAILER_BYTES +
			  connection_encryption_bytes(connection);
	bool in_pieces = incoming->state == LONG_PIECES && !flow->window.stored && !flow->paused &&
			 TAILQ_EMPTY(&flow->backlog) &&
			 budget_admits(&connection->transport->budget, BUDGET_PASSES, charge);
	unsigned taken = 0, accepted = 0;

	if ((incoming->state != LONG_PLACING && !in_pieces) ||
	    connection->state != CONNECTION_CONNECTED || connection->closing.received & WIRE_END)
		return 0;
	if (in_pieces)
		count = MIN(count, event_room(sink));
	for (; taken < count && datagrams[taken].length == length; taken++) {
		const struct link_datagram *datagram = &datagrams[taken];
		const struct wire_header header = wire_read_header(datagram->data);

		if (!is_plain(connection, priority == WEFT_HIGH ? WIRE_FLAG_HIGH : 0, datagram,
			      &header) ||
		    !has_place(connection, flow, header.sequence) ||
		    (in_pieces && header.sequence != flow->window.next))
			break;
		if (in_pieces ? !emit_piece(connection, flow, datagram, sink)
			      : !place(connection, flow, datagram, header.sequence))
			continue;
		connection->highest_number =
			wire_full_number(connection->highest_number, header.number);
		flow->credit.arrived += charge;
		accepted++;
	}
	if (accepted) {
		connection->timers.heard_ns = connection->transport->now_ns;
		receive_note_newest(connection, priority, accepted, arrival);
	}
	return taken;
}
