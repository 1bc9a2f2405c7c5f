#include "transport/connection.h"

#include <errno.h>

#include "transport/lossless.h"
#include "transport/rx/delivery.h"

/* Applies the options that are not in the hello. */
static void
configure(struct connection *connection, const struct weft_endpoint_options *options)
{
	connection->context = options->context;
	connection->send_options.arena_share_bytes = options->arena_share_bytes;
	connection->send_options.window_bytes = options->window_bytes;
	connection->send_options.queue_bytes = options->queue_bytes;
}

int
connection_init(struct connection *connection, struct transport *transport,
		const struct connection_setup *setup, const struct weft_endpoint_options *options)
{
	*connection = (struct connection){
		.transport = transport,
		.index = setup->index,
		.token = setup->token,
		.next_number = WIRE_ORIGIN,
		.highest_number = WIRE_ORIGIN - 1,
		.timers.check_ns = NEVER,
		.terms.timeout_ms = options->timeout_ns / MS_NS,
		.terms.channel = options->channel,
		.terms.message_limit_bytes = transport->message_limit_bytes,
		.failure.connect_timeout_ms = options->connect_timeout_ns / MS_NS,
		.failure.awaits_stopped_peer = options->awaits_stopped_peer,
	};
	configure(connection, options);
	path_init(&connection->path, &setup->addresses, setup->packet_bytes);
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		send_flow_init(&connection->send[priority]);
		receive_flow_init(&connection->receive[priority], transport, priority,
				  options->window_bytes);
	}
	if (!handshake_create(connection, options->tag))
		return -ENOMEM;
	if (!migration_init(connection, setup->peers, setup->peer_count) ||
	    (setup->keyring &&
	     !(connection->session = session_create(transport, setup->keyring)))) {
		migration_destroy(connection);
		handshake_destroy(connection);
		return -ENOMEM;
	}
	if (setup->is_lossless)
		lossless_offer(connection);
	return 0;
}

const char *
connection_adopt(struct connection *connection, const struct weft_endpoint_options *listener,
		 const struct weft_endpoint_options *options)
{
	struct budget *budget = &connection->transport->budget;
	uint32_t timeout_ms = options->timeout_ns / MS_NS;

	if (options->tag != listener->tag)
		return "tag";
	if (timeout_ms < connection->terms.timeout_ms ||
	    (timeout_ms > connection->terms.timeout_ms && !connection->terms.timeout_is_peers))
		return "timeout_ns";
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		if (credit_open_bytes(&connection->receive[priority].credit) >
		    options->window_bytes)
			return "window_bytes";
	budget->promised_bytes -= lossless_promised_bytes(connection);
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		credit_set_window(&connection->receive[priority].credit, budget,
				  options->window_bytes);
	budget->promised_bytes += lossless_promised_bytes(connection);
	configure(connection, options);
	connection->passive = false;
	return NULL;
}

void
connection_abandon(struct connection *connection)
{
	connection_reset(connection, WIRE_REASON_ABANDONED, NULL);
	connection->abandoned = true;
	connection->events_owed = 0;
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
	lossless_withdraw(connection);
	if (connection->session)
		session_destroy(connection->transport, connection->session);
	handshake_destroy(connection);
	migration_destroy(connection);
	failure_destroy(connection);
}

static void
trim_sending(struct connection *connection, unsigned priority)
{
	struct transport *transport = connection->transport;
	struct send_flow *flow = &connection->send[priority];

	if (flow->queue.reported == flow->queue.accepted)
		send_queue_release(&flow->queue, transport);
	if (flight_span(&flow->flight))
		return;
	flight_release(&flow->flight, &transport->pool);
	if (connection->path.recovery[priority] && !flow->queue.ring) {
		stalls_keep(connection, priority);
		path_end_recovery(&connection->path, priority, &transport->pool);
	}
}

void
connection_trim(struct connection *connection)
{
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		trim_sending(connection, priority);
		receive_flow_trim(connection->transport, &connection->receive[priority]);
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
		return connection->closing.requested || connection->closing.received
			       ? WEFT_STATE_CLOSING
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
		.error = connection->failure.error,
		.reason = connection->failure.error ? connection->failure.reason : "",
		.peer_reason = connection_peer_reason(connection),
		.timeout_ns = connection_timeout_ns(connection),
		.packet_bytes = connection->path.pmtu.packet_bytes,
		.channel = connection->terms.channel,
		.peer_tag = connection->terms.peer_tag,
		.message_limit_bytes = connection->terms.message_limit_bytes,
	};
	link_address_format(&connection->path.addresses.peer, info->peer, sizeof(info->peer));
	timers_describe(connection, info);
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		const struct send_flow *send = &connection->send[priority];

		info->accepted[priority] = send->queue.accepted;
		info->received[priority] = send->queue.received;
		info->consumed[priority] = send_flow_consumed(send);
		info->round_trip_ns[priority] = connection->path.rtt[priority].smoothed_ns;
	}
}
