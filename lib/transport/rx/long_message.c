#include "transport/rx/long_message.h"

#include <errno.h>

#include "transport/rx/delivery.h"

struct buffered_segment long_message_placed;

bool
long_message_begin(const struct connection *connection, struct receive_flow *flow,
		   const struct buffered_segment *segment)
{
	if (segment->type != WIRE_FIRST || segment->bytes < WIRE_STRIDE_MIN)
		return false;

	uint32_t total_bytes = load32(segment->data);

	if (total_bytes <= segment->bytes - WIRE_TOTAL_BYTES ||
	    total_bytes > connection->terms.message_limit_bytes)
		return false;
	flow->extra->incoming = (struct long_message){
		.total_bytes = total_bytes,
		.first_sequence = segment->number,
		.stride = segment->bytes,
		.state = LONG_ANNOUNCED,
	};
	return true;
}

int
long_message_answer(struct receive_flow *flow, void *buffer)
{
	if (flow->extra->incoming.state != LONG_ANNOUNCED)
		return -EINVAL;
	flow->extra->incoming.buffer = buffer;
	flow->extra->incoming.in_pieces = !buffer;
	return 0;
}

const uint8_t *
long_message_fragment(const struct long_message *incoming, const struct buffered_segment *segment)
{
	if (!incoming->passed_bytes)
		return segment->data + WIRE_TOTAL_BYTES;
	if (segment->type != WIRE_MORE ||
	    segment->bytes != long_message_bytes_at(incoming, incoming->passed_bytes))
		return NULL;
	return segment->data;
}

void
long_message_place_backlog(struct connection *connection, struct receive_flow *flow)
{
	struct long_message *incoming = &flow->extra->incoming;
	struct buffered_segment *segment;

	while (incoming->state == LONG_PLACING && (segment = TAILQ_FIRST(&flow->backlog))) {
		const uint8_t *data = long_message_fragment(incoming, segment);

		if (!data) {
			delivery_reject(connection);
			return;
		}

		uint32_t bytes = segment->data + segment->bytes - data;

		memcpy(incoming->buffer + incoming->passed_bytes, data, bytes);
		incoming->passed_bytes += bytes;
		if (incoming->passed_bytes == incoming->total_bytes)
			incoming->state = LONG_COMPLETE;
		flow->credit.drained += segment->charge;
		TAILQ_REMOVE(&flow->backlog, segment, link);
		buffered_segment_destroy(connection->transport, segment);
	}
}

static void
start_placing(struct connection *connection, struct receive_flow *flow)
{
	flow->extra->incoming.state = LONG_PLACING;
	long_message_place_backlog(connection, flow);
}

static void
start_in_own_buffer(struct connection *connection, struct receive_flow *flow,
		    enum budget_account account)
{
	struct long_message *incoming = &flow->extra->incoming;
	struct buffered_segment *buffered = buffered_segment_create(
		connection->transport, incoming->total_bytes, incoming->total_bytes, account);

	if (!buffered) {
		*incoming = (struct long_message){ .state = LONG_NONE };
		connection_reset(connection, WIRE_REASON_MEMORY, NULL);
		delivery_stop(connection, flow);
		return;
	}
	incoming->buffer = buffered->data;
	incoming->own_buffer = true;
	start_placing(connection, flow);
}

/*
 * After a failure no more fragments come, and room may never. A message that is all here is put
 * together anyway, since that only moves its bytes within the budget.
 */
static void
salvage(struct connection *connection, struct receive_flow *flow)
{
	if (long_message_offset(&flow->extra->incoming, flow->window.next) >=
	    flow->extra->incoming.total_bytes)
		start_in_own_buffer(connection, flow, ACCOUNT_LONG);
	else
		delivery_stop(connection, flow);
}

void
long_message_stop_waiting(struct connection *connection, struct receive_flow *flow)
{
	if (flow->extra->incoming.state != LONG_WAITING)
		return;
	TAILQ_REMOVE(&connection->transport->room_queue, flow->extra, room_link);
	flow->extra->incoming.state = LONG_ANNOUNCED;
}

void
long_message_proceed(struct connection *connection, struct receive_flow *flow)
{
	struct transport *transport = connection->transport;
	struct long_message *incoming = &flow->extra->incoming;

	if (incoming->in_pieces) {
		incoming->state = LONG_PIECES;
	} else if (incoming->buffer) {
		start_placing(connection, flow);
	} else if (connection->state == CONNECTION_FAILED) {
		salvage(connection, flow);
	} else if (TAILQ_EMPTY(&transport->room_queue) &&
		   budget_admits_long(&transport->budget, incoming->total_bytes)) {
		start_in_own_buffer(connection, flow, ACCOUNT_LONG);
	} else if (budget_admits_modest(&transport->budget, incoming->total_bytes)) {
		start_in_own_buffer(connection, flow, ACCOUNT_SHORT);
	} else {
		incoming->state = LONG_WAITING;
		TAILQ_INSERT_TAIL(&transport->room_queue, flow->extra, room_link);
	}
}

bool
long_message_can_admit(const struct transport *transport)
{
	const struct receive_extra *first = TAILQ_FIRST(&transport->room_queue);

	return first && budget_admits_long(&transport->budget, first->incoming.total_bytes);
}

struct connection *
long_message_admit(struct transport *transport)
{
	if (!long_message_can_admit(transport))
		return NULL;

	struct receive_flow *flow = TAILQ_FIRST(&transport->room_queue)->flow;
	struct connection *connection =
		container_of(flow - flow->priority, struct connection, receive[0]);
	uint32_t drained = flow->credit.drained;

	TAILQ_REMOVE(&transport->room_queue, flow->extra, room_link);
	start_in_own_buffer(connection, flow, ACCOUNT_LONG);
	/*
	 * New credit tells a sender that was refused to go on, where its next probe may be far off.
	 */
	if (connection->state == CONNECTION_CONNECTED) {
		flow->credit.limit += flow->credit.drained - drained;
		control_owe_ack(&connection->control, flow->priority);
	}
	return connection;
}

void
long_message_cancel(struct connection *connection, struct receive_flow *flow)
{
	if (flow->extra->incoming.state == LONG_NONE)
		return;
	long_message_stop_waiting(connection, flow);
	if (flow->extra->incoming.own_buffer)
		buffered_segment_destroy(connection->transport,
					 buffered_segment_of(flow->extra->incoming.buffer));
	flow->extra->incoming = (struct long_message){ .state = LONG_NONE };
}

bool
long_message_is_stuck(const struct connection *connection, struct receive_flow *flow)
{
	struct long_message *incoming = &flow->extra->incoming;
	const struct transport *transport = connection->transport;
	uint64_t timeout_ns = connection_timeout_ns(connection);

	if (incoming->state != LONG_PLACING || !incoming->own_buffer)
		return false;
	/* A worker that runs looks more often than this, so a longer gap is its own absence. */
	if (incoming->watched_ns && incoming->watched_bytes == incoming->passed_bytes)
		incoming->stalled_ns +=
			MIN(transport->now_ns - incoming->watched_ns, timeout_ns / ABSENT_AFTER);
	else
		incoming->stalled_ns = 0;
	incoming->watched_bytes = incoming->passed_bytes;
	incoming->watched_ns = transport->now_ns;
	return incoming->stalled_ns >= timeout_ns && !TAILQ_EMPTY(&transport->room_queue);
}
