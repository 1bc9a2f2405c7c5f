#include "transport/tx/send.h"

#include <errno.h>

#define MODES (WEFT_BUFFERED | WEFT_DIRECT)

/* Takes messages that have the same flags. */
static unsigned
accept_run(struct connection *connection, const struct weft_message *messages, unsigned count,
	   int *error)
{
	uint32_t flags = messages[0].flags;
	struct send_flow *flow = &connection->send[flags & WEFT_HIGH];
	const struct send_flow *other = &connection->send[!(flags & WEFT_HIGH)];
	const struct send_limits limits = {
		.arena_bytes =
			connection->send_options.arena_share_bytes - other->queue.arena_bytes,
		.message_bytes = connection->terms.message_limit_bytes,
		.unsent_charge = connection->send_options.queue_bytes,
	};

	if (unlikely(flags & ~(WEFT_HIGH | MODES | WEFT_NOTIFY) || (flags & MODES) == MODES)) {
		*error = -EINVAL;
		return 0;
	}
	if (unlikely(!connection->path.recovery[flags & WEFT_HIGH]) &&
	    !path_start_recovery(&connection->path, flags & WEFT_HIGH, &connection->transport->pool,
				 connection->next_number, connection->transport->now_ns)) {
		*error = -ENOMEM;
		return 0;
	}
	count = send_queue_push(&flow->queue, connection->transport, &limits, messages, count,
				error);
	if (*error == -EAGAIN)
		flow->wants_writable = true;
	return count;
}

int
send_accept(struct connection *connection, const struct weft_message *messages, unsigned count)
{
	unsigned accepted = 0;
	int error = 0;

	if (unlikely(connection->state == CONNECTION_FAILED))
		return -ENOTCONN;
	if (unlikely(connection->closing.requested))
		return -EPIPE;
	while (accepted < count && !error)
		accepted += accept_run(connection, messages + accepted, count - accepted, &error);
	if (!accepted)
		return error;
	if (unlikely(connection->state == CONNECTION_IDLE))
		handshake_connect(connection);
	return (int)accepted;
}

static void
cut_whole(struct send_flow *flow, struct segment *segment, uint32_t body_limit)
{
	struct send_queue *queue = &flow->queue;
	uint32_t credit = flow->credit_limit - flow->credit_spent;
	uint64_t number = queue->unsent;
	uint64_t end = MIN(queue->accepted, number + WIRE_MESSAGES_MAX);
	uint32_t body_bytes = 0;
	uint32_t charge = 0;

	for (; number != end; number++) {
		uint32_t length = send_queue_at(queue, number)->length;

		if (body_bytes + WIRE_LENGTH_BYTES + length > body_limit ||
		    charge + WIRE_CHARGE_BYTES + length > credit)
			break;
		body_bytes += WIRE_LENGTH_BYTES + length;
		charge += WIRE_CHARGE_BYTES + length;
	}
	segment->type = WIRE_WHOLE;
	segment->body_bytes = body_bytes;
	segment->messages = number - queue->unsent;
	queue->unsent = number;
	queue->unsent_charge -= charge;
}

static void
cut_fragment(struct send_flow *flow, struct segment *segment, uint32_t body_limit)
{
	struct send_queue *queue = &flow->queue;
	uint32_t length = send_queue_at(queue, queue->unsent)->length;
	uint32_t bytes;

	if (flow->queue.cut_bytes) {
		bytes = MIN(flow->stride, length - flow->queue.cut_bytes);
		segment->type = WIRE_MORE;
		segment->body_bytes = bytes;
	} else {
		flow->stride = body_limit;
		bytes = body_limit - WIRE_TOTAL_BYTES;
		segment->type = WIRE_FIRST;
		segment->body_bytes = body_limit;
	}
	segment->offset = flow->queue.cut_bytes;
	segment->messages = 0;
	flow->queue.cut_bytes += bytes;
	queue->unsent_charge -= bytes;
	if (flow->queue.cut_bytes == length) {
		flow->queue.cut_bytes = 0;
		queue->unsent++;
		queue->unsent_charge -= WIRE_CHARGE_BYTES;
	}
}

const struct segment *
send_cut(struct connection *connection, unsigned priority)
{
	struct send_flow *flow = &connection->send[priority];
	struct flight *flight = &flow->flight;

	if (unlikely(flight_span(flight) == flight->capacity) &&
	    flight_grow(flight, &connection->transport->pool))
		return NULL;

	struct segment *segment = flight_at(flight, flight->end++);
	uint32_t body_limit = send_body_limit(connection);
	uint32_t length = send_queue_at(&flow->queue, flow->queue.unsent)->length;

	segment->sent_ns = connection->transport->now_ns;
	segment->message = flow->queue.unsent;
	segment->number = connection->next_number;
	if (flow->queue.cut_bytes || WIRE_LENGTH_BYTES + length > body_limit)
		cut_fragment(flow, segment, body_limit);
	else
		cut_whole(flow, segment, body_limit);
	flow->credit_spent += segment_charge(segment);
	flight->bytes += segment_weight(segment);
	congestion_on_send(&connection->path.recovery[priority]->congestion,
			   segment_weight(segment), flight->bytes, segment->sent_ns);
	return segment;
}
