#include "transport/connection.h"

#include "transport/delivery.h"

void
connection_init(struct connection *connection, struct transport *transport,
		const struct weft_endpoint_options *options, uint16_t packet_bytes)
{
	*connection = (struct connection){
		.transport = transport,
		.packet_bytes = packet_bytes,
		.next_number = WIRE_ORIGIN,
		.highest_number = WIRE_ORIGIN - 1,
		.timeout_ms = WIRE_TIMEOUT_MAX_MS,
		.message_limit_bytes = transport->message_limit_bytes,
	};
	connection_configure(connection, options);
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		struct send_flow *send = &connection->send[priority];
		struct receive_flow *receive = &connection->receive[priority];

		flight_init(&send->flight);
		send->loss_deadline_ns = NEVER;
		send->echo = WIRE_ORIGIN - 1;
		send->credit_limit = WIRE_CREDIT_ORIGIN;
		send->credit_spent = WIRE_CREDIT_ORIGIN;
		send->credit_acked = WIRE_CREDIT_ORIGIN;

		window_init(&receive->window, WIRE_ORIGIN);
		credit_init(&receive->credit, &transport->budget, options->window_bytes);
		TAILQ_INIT(&receive->backlog);
		TAILQ_INIT(&receive->retained);
		receive->echo = WIRE_ORIGIN - 1;
		receive->priority = priority;
	}
}

void
connection_configure(struct connection *connection, const struct weft_endpoint_options *options)
{
	connection->context = options->context;
	connection->arena_share_bytes = options->arena_share_bytes;
	connection->timeout_ms = MIN(connection->timeout_ms, options->timeout_ns / MS_NS);
	connection->window_bytes = options->window_bytes;
	connection->queue_bytes = options->queue_bytes;
	connection->channel = options->channel;
	connection->tag = options->tag;
}

void
connection_abandon(struct connection *connection)
{
	connection_reset(connection, WIRE_REASON_ABANDONED, NULL);
	connection->abandoned = true;
	connection->owed = 0;
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		send_queue_release(&connection->send[priority].queue, connection->transport);
		delivery_stop(connection, &connection->receive[priority]);
		delivery_forget_retained(&connection->receive[priority]);
	}
}

void
connection_destroy(struct connection *connection)
{
	delivery_settle(connection);
	connection_trim(connection);
	if (connection->owns_reason)
		pool_release(&connection->transport->pool, (void *)connection->reason,
			     strlen(connection->reason) + 1);
}

void
connection_trim(struct connection *connection)
{
	struct transport *transport = connection->transport;

	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		struct send_flow *send = &connection->send[priority];

		if (send->queue.reported == send->queue.accepted)
			send_queue_release(&send->queue, transport);
		if (!flight_span(&send->flight))
			flight_release(&send->flight, &transport->pool);
		window_trim(&connection->receive[priority].window, &transport->window_allocator);
	}
}

static enum weft_state
public_state(const struct connection *connection)
{
	switch (connection->state) {
	case CONNECTION_CONNECTING:
		return WEFT_STATE_CONNECTING;
	case CONNECTION_CONNECT_ACK:
		return WEFT_STATE_CONNECT_ACK;
	case CONNECTION_CONNECTED:
		return connection->closed || connection->closing_heard ? WEFT_STATE_CLOSING
								       : WEFT_STATE_CONNECTED;
	case CONNECTION_FAILED:
		return WEFT_STATE_FAILED;
	default:
		return WEFT_STATE_CLOSED;
	}
}

void
connection_describe(const struct connection *connection, struct weft_endpoint_info *info)
{
	*info = (struct weft_endpoint_info){
		.state = public_state(connection),
		.error = connection->error,
		.reason = connection->error ? connection->reason : "",
		.peer_reason = connection_peer_reason(connection),
		.timeout_ns = connection_timeout_ns(connection),
		.packet_bytes = connection->packet_bytes,
		.channel = connection->channel,
		.peer_tag = connection->peer_tag,
		.message_limit_bytes = connection->message_limit_bytes,
	};
	link_address_format(&connection->peer, info->peer, sizeof(info->peer));
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		const struct send_flow *send = &connection->send[priority];

		info->accepted[priority] = send->queue.accepted;
		info->received[priority] = send->queue.received;
		info->consumed[priority] = send->consumed;
		info->round_trip_ns[priority] = send->loss.smoothed_ns;
	}
}
