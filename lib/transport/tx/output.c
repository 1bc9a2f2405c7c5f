#include "transport/tx/output.h"

#include "transport/tx/repair.h"
#include "transport/wire/compose.h"
#include "transport/wire/seal.h"

static void
address(const struct connection *connection, struct link_datagram *slot, uint16_t length,
	enum weft_priority priority)
{
	slot->peer = connection->path.addresses.peer;
	slot->local_port = connection->path.addresses.local_port;
	slot->local_id = connection->path.addresses.local_id;
	slot->length = length;
	slot->marks = (priority == WEFT_HIGH ? LINK_MARK_HIGH_PRIORITY : 0) |
		      (connection_is_lossless(connection) ? LINK_MARK_LOSSLESS : 0);
}

/* With no CRC to compute, the link can copy the body straight from where it is. */
static void
refer_to_body(const struct connection *connection, struct link_datagram *slot,
	      const struct wire_header *header, const uint8_t *body, uint16_t body_bytes)
{
	struct link_gather *gather = (struct link_gather *)slot->data;

	*gather = (struct link_gather){ body, body_bytes, WIRE_HEADER_BYTES };
	wire_write_header(gather->head, header);
	address(connection, slot, WIRE_HEADER_BYTES + body_bytes + WIRE_TRAILER_BYTES,
		header->flags & WIRE_FLAG_HIGH);
	slot->marks |= LINK_MARK_GATHER;
}

static uint32_t
left_of(uint32_t limit, uint32_t used)
{
	return limit - MIN(limit, used);
}

/*
 * How many fragments can go as a run, from so many bytes that lie together: never the last, nor one
 * after which the flow is starved.
 */
static unsigned
count_run(const struct connection *connection, const struct send_flow *flow, uint32_t span_bytes)
{
	const struct congestion *congestion = &connection_recovery(connection, flow)->congestion;
	uint32_t bytes = left_of(flow->credit_limit - flow->credit_spent,
				 connection->path.pmtu.limit_bytes + WIRE_CHARGE_BYTES);

	if (flow->stride > send_body_limit(connection))
		return 0;
	bytes = MIN(bytes, left_of(connection->send_options.window_bytes,
				   flow->credit_spent - flow->flight.credit_acked));
	bytes = RTE_MIN(bytes, congestion_burst_bytes(congestion, flow->flight.bytes,
						      connection->transport->now_ns));

	unsigned count = MIN(bytes / wire_charge(WIRE_MORE, flow->stride, 0),
			     (span_bytes - 1) / flow->stride);

	/* The ring grows only for a segment that may be cut, so it is within the span limit. */
	return MIN(count, flow->flight.capacity - flight_span(&flow->flight));
}

/*
 * The middle fragments of a long message differ only in their numbers, so the limits are checked
 * once for a run of them. Returns how many slots it has filled, which may be none.
 */
static __rte_noinline unsigned
send_run(struct connection *connection, enum weft_priority priority, struct link_datagram *slots,
	 unsigned count)
{
	struct send_flow *flow = &connection->send[priority];
	const struct queued_message *message = send_queue_at(&flow->queue, flow->queue.unsent);
	const struct iovec span = send_queue_span(message, flow->queue.cut_bytes);
	/* Only the application's own bytes are sure to stay until the slots are transmitted. */
	bool gathers = connection_is_lossless(connection) && !connection->session &&
		       message->flags & WEFT_DIRECT;
	const uint8_t *body = span.iov_base;
	uint64_t now_ns = connection->transport->now_ns;
	uint32_t stride = flow->stride;
	struct wire_header header = { WIRE_MORE, priority == WEFT_HIGH ? WIRE_FLAG_HIGH : 0, 0,
				      connection->peer_index, connection->peer_token };

	count = RTE_MIN(count, count_run(connection, flow, span.iov_len));
	if (!count)
		return 0;
	for (unsigned i = 0; i < count; i++, body += stride, connection->next_number++) {
		struct segment *segment = flight_at(&flow->flight, flow->flight.end);

		segment->sent_ns = now_ns;
		segment->message = flow->queue.unsent;
		segment->number = header.number = connection->next_number;
		segment->offset = flow->queue.cut_bytes + i * stride;
		segment->body_bytes = stride;
		segment->messages = 0;
		segment->type = WIRE_MORE;
		header.sequence = flow->flight.end++;
		if (gathers) {
			refer_to_body(connection, &slots[i], &header, body, stride);
			continue;
		}
		wire_write_header(slots[i].data, &header);
		address(connection, &slots[i], seal_copy(connection, slots[i].data, body, stride),
			priority);
	}
	flow->queue.cut_bytes += count * stride;
	flow->queue.unsent_charge -= (uint64_t)count * stride;
	flow->credit_spent += count * wire_charge(WIRE_MORE, stride, 0);
	flow->flight.bytes += count * (stride + FLIGHT_OVERHEAD_BYTES);
	congestion_on_send(&connection->path.recovery[priority]->congestion,
			   count * (stride + FLIGHT_OVERHEAD_BYTES), flow->flight.bytes, now_ns);
	return count;
}

/* Returns the packet's length, or 0 for lack of memory. */
static inline uint16_t
send_new(struct connection *connection, enum weft_priority priority, uint8_t *packet)
{
	struct send_flow *flow = &connection->send[priority];
	const struct segment *segment = send_cut(connection, priority);
	uint8_t flags = (priority == WEFT_HIGH ? WIRE_FLAG_HIGH : 0) |
			(send_is_starved(connection, flow) ? WIRE_FLAG_STARVED : 0);

	if (unlikely(!segment))
		return 0;
	if (segment->type != WIRE_WHOLE &&
	    unlikely(segment->body_bytes > send_body_limit(connection)))
		return repair_split_newest(connection, flow, flags, packet);

	uint16_t length = compose_segment(connection, &flow->queue, segment, flow->flight.end - 1,
					  flags, packet);

	if (connection_is_lossless(connection))
		send_queue_free_bytes(&flow->queue, connection->transport, segment->message,
				      flow->queue.unsent);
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

/* Repeats go before new data. Returns how many slots it has filled: 0 for lack of memory. */
static inline unsigned
send_next(struct connection *connection, enum weft_priority priority, struct link_datagram *slots,
	  unsigned count)
{
	struct send_flow *flow = &connection->send[priority];
	bool repeats = unlikely(flow->probe_due || flight_has(&flow->flight, SEGMENT_LOST));
	unsigned run = !repeats && flow->queue.cut_bytes
			       ? send_run(connection, priority, slots, count)
			       : 0;

	if (run)
		return run;
	address(connection, slots, 0, priority);
	slots->length = repeats ? repair_send(connection, flow, slots->data)
				: send_new(connection, priority, slots->data);
	return slots->length > 0;
}

static __rte_always_inline unsigned
output_flow(struct connection *connection, enum weft_priority priority, struct link_datagram *slots,
	    unsigned count)
{
	struct transport *transport = connection->transport;
	unsigned filled =
		unlikely(pmtu_wants_probe(&connection->path.pmtu, connection->timers.heard_ns))
			? send_size_probe(connection, priority, slots)
			: 0;

	if (unlikely(filled == count))
		return filled;
	connection->path.recovery[priority]->probe_from_ns = transport->now_ns;
	connection->timers.active_ns = transport->now_ns;
	do {
		unsigned sent = send_next(connection, priority, &slots[filled], count - filled);

		if (unlikely(!sent)) {
			connection_reset(connection, WIRE_REASON_MEMORY, NULL);
			break;
		}
		connection->transport->counters[COUNT_SEGMENTS_SENT] += sent;
		filled += sent;
	} while (filled < count && output_has_segments(connection, priority));
	return filled;
}

/* Each priority gets a copy of the code, in which its flow is at a fixed place. */
FLATTEN __rte_noinline unsigned
output_segments(struct connection *connection, enum weft_priority priority,
		struct link_datagram *slots, unsigned count)
{
	return priority == WEFT_LOW ? output_flow(connection, WEFT_LOW, slots, count)
				    : output_flow(connection, WEFT_HIGH, slots, count);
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
