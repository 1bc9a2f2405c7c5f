#include "transport/rx/fragments.h"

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
		  const struct link_datagram *datagrams, unsigned count,
		  const struct arrival *arrival)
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
	connection->timers.heard_ns = transport->now_ns;
	receive_note_newest(connection, priority, placed, arrival);
	return taken;
}
