#include "transport/connection.h"

#include "transport/rx/delivery.h"
#include "transport/tx/stalls.h"

static const struct receive_extra no_extra;
#define NO_EXTRA ((struct receive_extra *)&no_extra)

/* Takes the options that the peer is not told. */
static void
configure(struct connection *connection, const struct weft_endpoint_options *options)
{
	connection->context = options->context;
	connection->arena_share_bytes = options->arena_share_bytes;
	connection->window_bytes = options->window_bytes;
	connection->queue_bytes = options->queue_bytes;
}

void
connection_init(struct connection *connection, struct transport *transport,
		const struct weft_endpoint_options *options, uint16_t packet_bytes)
{
	*connection = (struct connection){
		.transport = transport,
		.packet_bytes = packet_bytes,
		.next_number = WIRE_ORIGIN,
		.highest_number = WIRE_ORIGIN - 1,
		.timeout_ms = options->timeout_ns / MS_NS,
		.channel = options->channel,
		.tag = options->tag,
		.message_limit_bytes = transport->message_limit_bytes,
	};
	configure(connection, options);
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		struct send_flow *send = &connection->send[priority];
		struct receive_flow *receive = &connection->receive[priority];

		flight_init(&send->flight);
		send->base_ns = UINT32_MAX;
		send->echo = WIRE_ORIGIN - 1;
		send->credit_limit = WIRE_CREDIT_ORIGIN;
		send->credit_spent = WIRE_CREDIT_ORIGIN;
		send->credit_acked = WIRE_CREDIT_ORIGIN;

		window_init(&receive->window, WIRE_ORIGIN);
		credit_init(&receive->credit, &transport->budget, options->window_bytes);
		TAILQ_INIT(&receive->backlog);
		receive->extra = NO_EXTRA;
		receive->echo = WIRE_ORIGIN - 1;
		receive->priority = priority;
	}
}

const char *
connection_adopt(struct connection *connection, const struct weft_endpoint_options *listener,
		 const struct weft_endpoint_options *options)
{
	const struct budget *budget = &connection->transport->budget;
	uint32_t timeout_ms = options->timeout_ns / MS_NS;

	if (options->tag != listener->tag)
		return "tag";
	if (timeout_ms < connection->timeout_ms ||
	    (timeout_ms > connection->timeout_ms && !connection->timeout_is_peers))
		return "timeout_ns";
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		if (credit_open_bytes(&connection->receive[priority].credit) >
		    options->window_bytes)
			return "window_bytes";
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		credit_set_window(&connection->receive[priority].credit, budget,
				  options->window_bytes);
	configure(connection, options);
	connection->passive = false;
	return NULL;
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
	if (connection->session)
		session_destroy(connection->transport, connection->session);
	if (connection->owns_reason)
		pool_release(&connection->transport->pool, (void *)connection->reason,
			     strlen(connection->reason) + 1);
}

bool
receive_extra_claim(struct transport *transport, struct receive_flow *flow)
{
	if (flow->extra != NO_EXTRA)
		return true;

	struct receive_extra *extra = pool_allocate(&transport->pool, sizeof(*extra));

	if (!extra)
		return false;
	*extra = (struct receive_extra){ .flow = flow };
	TAILQ_INIT(&extra->retained);
	flow->extra = extra;
	return true;
}

void
sending_restart(const struct connection *connection, struct send_flow *flow)
{
	struct congestion *congestion = &flow->sending->congestion;

	*flow->sending = (struct sending){ .loss_deadline_ns = NEVER };
	congestion_init(congestion, connection->packet_bytes, flow == &connection->send[WEFT_HIGH],
			connection->transport->now_ns);
	congestion->base_rtt_ns = flow->base_ns;
	congestion->round_number = connection->next_number;
}

bool
sending_claim(struct connection *connection, struct send_flow *flow)
{
	flow->sending = pool_allocate(&connection->transport->pool, sizeof(*flow->sending));
	if (flow->sending)
		sending_restart(connection, flow);
	return flow->sending;
}

static void
trim_sending(struct connection *connection, struct send_flow *flow)
{
	struct transport *transport = connection->transport;

	if (flow->queue.reported == flow->queue.accepted)
		send_queue_release(&flow->queue, transport);
	if (flight_span(&flow->flight))
		return;
	flight_release(&flow->flight, &transport->pool);
	if (flow->sending && !flow->queue.ring) {
		stalls_keep(connection, flow);
		flow->base_ns = flow->sending->congestion.base_rtt_ns;
		pool_release(&transport->pool, flow->sending, sizeof(*flow->sending));
		flow->sending = NULL;
	}
}

static void
trim_receiving(struct transport *transport, struct receive_flow *flow)
{
	struct receive_extra *extra = flow->extra;

	window_trim(&flow->window, &transport->window_allocator);
	if (extra != NO_EXTRA && extra->incoming.state == LONG_NONE && !extra->long_delivered &&
	    !extra->parts && TAILQ_EMPTY(&extra->retained)) {
		pool_release(&transport->pool, extra, sizeof(*extra));
		flow->extra = NO_EXTRA;
	}
}

void
connection_trim(struct connection *connection)
{
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		trim_sending(connection, &connection->send[priority]);
		trim_receiving(connection->transport, &connection->receive[priority]);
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
		.peer_tag = connection->state == CONNECTION_CONNECTING ? 0 : connection->peer_tag,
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
