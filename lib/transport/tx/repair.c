#include "transport/tx/repair.h"

#include "transport/tx/send.h"
#include "transport/wire/compose.h"

/*
 * Returns the oldest segment, as a probe or a repair, or else the repair that has waited longest.
 */
static uint32_t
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
static void
record_sent(struct connection *connection, struct send_flow *flow, uint32_t sequence)
{
	struct segment *segment = flight_at(&flow->flight, sequence);

	segment->number = connection->next_number - 1;
	segment->sent_ns = connection->transport->now_ns;
	flow->probe_due = false;
	flight_move(&flow->flight, sequence, SEGMENT_IN_FLIGHT);
	congestion_on_send(&connection_recovery(connection, flow)->congestion,
			   segment_weight(segment), flow->flight.bytes, segment->sent_ns);
}

/* Until its last part has gone, the segment stays the one that choose_repeat() gives. */
static uint16_t
send_part(struct connection *connection, struct send_flow *flow, uint32_t sequence, uint8_t flags,
	  uint8_t *packet)
{
	struct segment *segment = flight_at(&flow->flight, sequence);
	uint16_t length =
		compose_part(connection, flow, sequence, flags, segment->next_part++, packet);

	if (segment->next_part * WIRE_PART_BYTES >= segment->body_bytes) {
		segment->next_part = 0;
		record_sent(connection, flow, sequence);
	}
	return length;
}

__rte_noinline uint16_t
repair_send(struct connection *connection, struct send_flow *flow, uint8_t *packet)
{
	uint8_t flags = connection_priority_of(connection, flow) == WEFT_HIGH ? WIRE_FLAG_HIGH : 0;

	/* The list of segments in flight goes by packet number, so the repeat must join it last. */
	flight_list(&flow->flight);

	uint32_t sequence = choose_repeat(connection, flow);
	const struct segment *segment = flight_at(&flow->flight, sequence);

	if (segment->body_bytes > send_body_limit(connection) || segment->next_part)
		return send_part(connection, flow, sequence, flags, packet);

	uint16_t length =
		compose_segment(connection, &flow->queue, segment, sequence, flags, packet);

	record_sent(connection, flow, sequence);
	return length;
}

__rte_noinline uint16_t
repair_split_newest(struct connection *connection, struct send_flow *flow, uint8_t flags,
		    uint8_t *packet)
{
	flight_list(&flow->flight);
	flight_move(&flow->flight, flow->flight.end - 1, SEGMENT_LOST);
	return send_part(connection, flow, flow->flight.end - 1, flags, packet);
}
