#include "transport/tx/output.h"

#include "transport/fragments.h"
#include "transport/wire/compose.h"

static void
address(const struct connection *connection, struct link_datagram *slot, uint16_t length,
	enum weft_priority priority)
{
	slot->peer = connection->path.addresses.peer;
	slot->local_port = connection->path.addresses.local_port;
	slot->local_id = connection->path.addresses.local_id;
	slot->length = length;
	slot->marks = priority == WEFT_HIGH ? LINK_MARK_HIGH_PRIORITY : 0;
}

/*
 * Returns the oldest segment, as a probe or a repair, or else the repair that has waited longest.
 */
static __rte_noinline uint32_t
choose_repeat(struct connection *connection, struct send_flow *flow)
{
	struct flight *flight = &flow->flight;
	/*
	 * The oldest segment is the one that a receiver short of memory can always take, and waits
	 * for.
	 */
	uint32_t sequence =
		flow->probe_due || flight_at(flight, flight->oldest)->state == SEGMENT_LOST
			? flight->oldest
			: flight_sequence(flight, flight->first[SEGMENT_LOST]);
	struct segment *segment = flight_at(flight, sequence);

	if (segment->next_part)
		return sequence;
	transport_count(connection->transport, COUNT_RETRANSMISSIONS);
	connection->retransmissions++;
	if (flow->probe_due)
		transport_count(connection->transport, COUNT_TAIL_PROBES);
	else
		loss_on_repair(&flow->loss, flight_span(flight));
	pmtu_on_repeat(connection, segment, &connection_recovery(connection, flow)->proof);
	return sequence;
}

/* Call it when the segment's packet, or its last part, has just been composed. */
static inline void
record_sent(struct connection *connection, struct send_flow *flow, uint32_t sequence, bool first)
{
	struct segment *segment = flight_at(&flow->flight, sequence);
	uint64_t now_ns = connection->transport->now_ns;

	segment->number = connection->next_number - 1;
	segment->sent_ns = now_ns;
	if (first) {
		segment->first_number = segment->number;
		segment->first_sent_ns = now_ns;
	}
	flow->probe_due = false;
	flight_move(&flow->flight, sequence, SEGMENT_IN_FLIGHT);
	congestion_on_send(&connection_recovery(connection, flow)->congestion,
			   segment_weight(segment), flow->flight.bytes, now_ns);
}

/* Until its last part has gone, the segment stays the one that choose_repeat() gives. */
static __rte_noinline uint16_t
send_part(struct connection *connection, struct send_flow *flow, uint32_t sequence, uint8_t flags,
	  bool first, uint8_t *packet)
{
	struct segment *segment = flight_at(&flow->flight, sequence);
	uint16_t length =
		compose_part(connection, flow, sequence, flags, segment->next_part++, packet);

	if (first) {
		record_sent(connection, flow, sequence, true);
		flight_move(&flow->flight, sequence, SEGMENT_LOST);
	}
	if (segment->next_part * WIRE_PART_BYTES >= segment->body_bytes) {
		segment->next_part = 0;
		record_sent(connection, flow, sequence, false);
	}
	return length;
}

/* Repeats go before new data. Returns the packet's length, or 0 for lack of memory. */
static inline uint16_t
send_next(struct connection *connection, enum weft_priority priority, uint8_t *packet)
{
	struct send_flow *flow = &connection->send[priority];
	bool first = likely(!flow->probe_due && !flight_has(&flow->flight, SEGMENT_LOST));
	uint8_t flags = priority == WEFT_HIGH ? WIRE_FLAG_HIGH : 0;

	if (first && unlikely(send_cut(connection, flow)))
		return 0;

	uint32_t sequence = first ? flow->flight.end - 1 : choose_repeat(connection, flow);
	const struct segment *segment = flight_at(&flow->flight, sequence);

	if (first && send_is_starved(connection, flow))
		flags |= WIRE_FLAG_STARVED;
	if (unlikely(connection_packet_for(connection, segment) >
			     connection->path.pmtu.packet_bytes ||
		     segment->next_part))
		return send_part(connection, flow, sequence, flags, first, packet);

	uint16_t length = compose_segment(connection, flow, sequence, flags, packet);

	record_sent(connection, flow, sequence, first);
	return length;
}

static __rte_noinline unsigned
send_size_probe(struct connection *connection, enum weft_priority priority,
		struct link_datagram *slot)
{
	uint16_t length =
		pmtu_next_probe(connection, loss_probe_ns(&connection->path.rtt[priority]));

	if (!length)
		return 0;
	address(connection, slot, compose_size_probe(connection, length, slot->data), priority);
	return 1;
}

FLATTEN __rte_noinline unsigned
output_segments(struct connection *connection, enum weft_priority priority,
		struct link_datagram *slots, unsigned count)
{
	struct transport *transport = connection->transport;
	unsigned probes =
		unlikely(pmtu_wants_probe(&connection->path.pmtu, connection->timers.heard_ns))
			? send_size_probe(connection, priority, slots)
			: 0;
	unsigned filled = probes;

	if (unlikely(filled == count))
		return filled;
	do {
		unsigned run = connection->send[priority].queue.cut_bytes
				       ? fragments_send(connection, priority, &slots[filled],
							count - filled)
				       : 0;

		for (unsigned i = 0; i < run; i++, filled++)
			address(connection, &slots[filled], slots[filled].length, priority);
		if (run)
			continue;

		uint16_t length = send_next(connection, priority, slots[filled].data);

		if (unlikely(!length)) {
			connection_reset(connection, WIRE_REASON_MEMORY, NULL);
			break;
		}
		address(connection, &slots[filled++], length, priority);
	} while (filled < count && output_has_segments(connection, priority));
	connection->path.recovery[priority]->probe_from_ns = transport->now_ns;
	connection->timers.active_ns = transport->now_ns;
	transport->counters[COUNT_SEGMENTS_SENT] += filled - probes;
	return filled;
}

void
output_control(struct connection *connection, struct link_datagram *slot)
{
	uint16_t length = connection->state < CONNECTION_CONNECTED
				  ? handshake_write(connection, slot->data)
				  : compose_status(connection, slot->data);

	address(connection, slot, length, WEFT_HIGH);
	if (connection->control.due & DUE_ASK) {
		timers_excuse_absence(connection);
		connection->timers.asked_ns = connection->transport->now_ns;
	}
	control_clear(&connection->control);
}
