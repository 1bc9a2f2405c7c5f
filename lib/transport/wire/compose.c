#include "transport/wire/compose.h"

#include "transport/lossless.h"
#include "transport/rx/delivery.h"
#include "transport/tx/send.h"
#include "transport/wire/sack.h"
#include "transport/wire/seal.h"

static uint8_t *
write_header(struct connection *connection, uint8_t *at, struct wire_header header)
{
	header.index = connection->peer_index;
	header.token = connection->peer_token;
	header.number = connection->next_number++;
	return wire_write_header(at, &header);
}

static inline uint8_t *
write_ack(struct connection *connection, struct receive_flow *flow, uint8_t *at)
{
	struct transport *transport = connection->transport;

	if (credit_is_low(&flow->credit, receive_flow_withheld_bytes(flow))) {
		if (connection_is_lossless(connection))
			lossless_top_up(connection, flow);
		else
			credit_top_up(&flow->credit, &transport->budget,
				      receive_flow_withheld_bytes(flow));
	}

	const struct wire_ack ack = {
		.next = flow->window.next,
		.credit_limit = flow->credit.limit,
		.consumed = WIRE_ORIGIN + delivery_consumed(flow),
		.echo = flow->echo,
		.delay_us = wire_microseconds(transport->now_ns - flow->echo_ns),
		.wait_us = flow->echo_wait_us,
		.congested = flow->congested,
		.beat = transport_beat(transport, flow),
		.duplicates = flow->duplicates,
	};

	at = wire_write_ack(at, &ack);
	if (unlikely(flow->window.stored) && connection->state == CONNECTION_CONNECTED)
		return sack_write(flow, at);
	return at;
}

static uint8_t *
write_acks(struct connection *connection, uint8_t flags, uint8_t *at)
{
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		if (flags & WIRE_FLAG_ACK(priority))
			at = write_ack(connection, &connection->receive[priority], at);
	control_on_acks_sent(&connection->control, flags);
	return at;
}

/* The flags of the due acknowledgements that are sure to fit in so many bytes. */
static uint8_t
acks_that_fit(const struct connection *connection, uint32_t room_bytes)
{
	const struct receive_flow *flows = connection->receive;
	uint8_t flags = 0;

	if (likely(room_bytes >= PRIORITIES * WIRE_ACK_BYTES &&
		   !(flows[WEFT_LOW].window.stored | flows[WEFT_HIGH].window.stored)))
		return connection->control.due & DUE_ACKS;
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		uint32_t bytes = WIRE_ACK_BYTES + sack_most_bytes(&flows[priority].window);

		if ((connection->control.due & DUE_ACK(priority)) && bytes <= room_bytes) {
			flags |= WIRE_FLAG_ACK(priority);
			room_bytes -= bytes;
		}
	}
	return flags;
}

/* The next two write a segment's body at `at`, and return its end. */

static inline uint8_t *
write_whole(const struct send_queue *queue, const struct segment *segment, uint8_t *at)
{
	uint64_t number = segment->message;
	uint8_t *end = at + segment->body_bytes;

	do {
		const struct queued_message *message = send_queue_at(queue, number++);
		uint8_t *bytes = at + WIRE_LENGTH_BYTES;
		uint32_t length = message->length;

		store16(at, length);
		at = bytes + length;
		if (unlikely(message->part_count))
			send_queue_copy(message, 0, length, bytes);
		else if (length)
			memcpy(bytes, message->data, length);
	} while (at != end);
	return end;
}

static __rte_noinline uint8_t *
write_fragment(const struct send_queue *queue, const struct segment *segment, uint8_t *at)
{
	const struct queued_message *message = send_queue_at(queue, segment->message);
	uint8_t *end = at + segment->body_bytes;

	if (segment->type == WIRE_FIRST) {
		store32(at, message->length);
		at += WIRE_TOTAL_BYTES;
	}
	send_queue_copy(message, segment->offset, end - at, at);
	return end;
}

static inline uint8_t *
write_body(const struct send_queue *queue, const struct segment *segment, uint8_t *at)
{
	return segment->type == WIRE_WHOLE ? write_whole(queue, segment, at)
					   : write_fragment(queue, segment, at);
}

uint16_t
compose_segment(struct connection *connection, const struct send_queue *queue,
		const struct segment *segment, uint32_t sequence, uint8_t flags, uint8_t *start)
{
	if (connection->control.due & DUE_ACKS)
		flags |= acks_that_fit(connection,
				       send_body_limit(connection) - segment->body_bytes);

	uint8_t *at = write_header(connection, start,
				   (struct wire_header){ .type = segment->type,
							 .flags = flags,
							 .detail = segment->messages,
							 .sequence = sequence });

	if (flags & DUE_ACKS)
		at = write_acks(connection, flags, at);

	const struct queued_message *message = send_queue_at(queue, segment->message);

	/* Several messages are copied first, and then summed in one run. */
	if (segment->messages == 1 && likely(!message->part_count) && seal_uses_crc(connection)) {
		store16(at, message->length);
		return seal_copy_with_crc(start, at + WIRE_LENGTH_BYTES, message->data,
					  message->length);
	}
	return seal_packet(connection, start, write_body(queue, segment, at));
}

uint16_t
compose_part(struct connection *connection, const struct send_flow *flow, uint32_t sequence,
	     uint8_t flags, unsigned index, uint8_t *start)
{
	const struct segment *segment = flight_at(&flow->flight, sequence);
	const struct wire_header header = {
		.type = WIRE_PART,
		.flags = flags,
		.detail = segment->messages,
		.sequence = sequence,
	};
	const struct wire_part part = { segment->body_bytes, segment->type, index };
	uint32_t offset = index * WIRE_PART_BYTES;
	uint8_t body[LINK_DATAGRAM_MAX];

	write_body(&flow->queue, segment, body);

	uint8_t *at = wire_write_part(write_header(connection, start, header), part);

	return seal_packet(
		connection, start,
		mempcpy(at, body + offset, MIN(WIRE_PART_BYTES, segment->body_bytes - offset)));
}

uint16_t
compose_status(struct connection *connection, uint8_t *start)
{
	bool reset = connection->state == CONNECTION_FAILED;
	const struct wire_header header = {
		.type = reset ? WIRE_RESET : WIRE_STATUS,
		.flags = reset ? DUE_ACKS : connection->control.due & (DUE_ACKS | DUE_ASK),
		.detail = connection->closing.sent,
		.sequence =
			reset ? connection->failure.wire_reason : connection->path.pmtu.heard_bytes,
	};
	uint8_t *at = write_acks(connection, header.flags, write_header(connection, start, header));

	connection->path.pmtu.heard_bytes = 0;
	if (connection->failure.owns_reason && header.sequence == WIRE_REASON_APPLICATION)
		at = mempcpy(at, connection->failure.reason, strlen(connection->failure.reason));
	return seal_packet(connection, start, at);
}

uint16_t
compose_size_probe(struct connection *connection, uint16_t packet_bytes, uint8_t *start)
{
	const struct wire_header header = { .type = WIRE_STATUS, .flags = WIRE_FLAG_ASK };
	uint8_t *at = write_header(connection, start, header);
	uint8_t *end =
		start + packet_bytes - WIRE_TRAILER_BYTES - connection_encryption_bytes(connection);

	memset(at, 0, end - at);
	return seal_packet(connection, start, end);
}

uint16_t
compose_path_probe(struct connection *connection, enum wire_type type, uint8_t flags,
		   uint64_t nonce, uint8_t *start)
{
	const struct wire_header header = {
		.type = type,
		.flags = flags,
		.detail = nonce >> 32,
		.sequence = (uint32_t)nonce,
	};

	return seal_packet(connection, start, write_header(connection, start, header));
}
