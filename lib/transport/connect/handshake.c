#include "transport/connect/handshake.h"

#include "link/link.h"
#include "transport/connect/closing.h"

/* For when the handshake was repeated, and so measured nothing. */
#define INITIAL_RTT_NS MS_NS

static void
enter(struct connection *connection, enum connection_state state)
{
	connection->state = state;
	connection->heard_ns = connection->transport->now_ns;
	connection_start_asking(connection);
}

void
handshake_connect(struct connection *connection)
{
	memset(connection->cookie, 0, sizeof(connection->cookie));
	if (connection->session)
		session_restart(connection->session);
	enter(connection, CONNECTION_CONNECTING);
}

static bool
within(uint32_t value, uint32_t least, uint32_t most)
{
	return value >= least && value <= most;
}

enum wire_reason
handshake_check(uint16_t version, const struct wire_hello *hello, bool has_key)
{
	if (version != WIRE_VERSION)
		return WIRE_REASON_VERSION;
	if (hello->features_required & ~WIRE_FEATURE_KEY)
		return WIRE_REASON_FEATURES;
	if (has_key != (hello->features_required & WIRE_FEATURE_KEY))
		return has_key ? WIRE_REASON_KEY_NEEDED : WIRE_REASON_KEY_UNKNOWN;
	if (!within(hello->message_limit_bytes, 1, WEFT_MESSAGE_LIMIT_MAX) ||
	    !within(hello->timeout_ms, WIRE_TIMEOUT_MIN_MS, WIRE_TIMEOUT_MAX_MS) ||
	    !within(hello->credit_bytes, WIRE_CREDIT_MIN, WIRE_CREDIT_MAX) ||
	    !within(hello->packet_bytes, LINK_DATAGRAM_MIN, LINK_DATAGRAM_MAX))
		return WIRE_REASON_PARAMETERS;
	return 0;
}

bool
handshake_yields(const struct connection *connection, const struct wire_hello *hello)
{
	if (connection->state == CONNECTION_IDLE)
		return true;
	if (connection->token != hello->token)
		return hello->token < connection->token;
	return hello->index < connection->index;
}

static void
agree(struct connection *connection, const struct wire_hello *hello)
{
	connection->peer_index = hello->index;
	connection->peer_token = hello->token;
	connection->peer_tag = hello->tag;
	connection->packet_bytes = MIN(connection->packet_bytes, hello->packet_bytes);
	connection->path.limit_bytes = connection->packet_bytes;
	connection->timeout_is_peers = hello->timeout_ms <= connection->timeout_ms;
	connection->timeout_ms = MIN(connection->timeout_ms, hello->timeout_ms);
	connection->message_limit_bytes =
		MIN(connection->message_limit_bytes, hello->message_limit_bytes);
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		struct send_flow *flow = &connection->send[priority];

		flow->credit_limit = WIRE_CREDIT_ORIGIN + hello->credit_bytes;
		loss_init(&flow->loss, INITIAL_RTT_NS);
	}
}

static uint8_t *
write_hello(const struct connection *connection, uint8_t *at)
{
	uint32_t features = connection->session ? WIRE_FEATURE_KEY : 0;
	const struct wire_hello hello = {
		.index = connection->index,
		.token = connection->token,
		.features_offered = features,
		.features_required = features,
		.channel = connection->channel,
		.message_limit_bytes = connection->message_limit_bytes,
		.timeout_ms = connection->timeout_ms,
		.credit_bytes = connection->receive[WEFT_LOW].credit.high_watermark_bytes,
		.packet_bytes = connection->packet_bytes,
		.tag = connection->tag,
	};

	return wire_write_hello(at, &hello);
}

void
handshake_accept(struct connection *connection, const struct wire_hello *hello, struct noise *noise)
{
	uint8_t ours[WIRE_HELLO_BYTES];

	agree(connection, hello);
	if (connection->session) {
		write_hello(connection, ours);
		/* Before it has keys, it must not be in a state that would send a reset. */
		if (!session_write_accept(connection->session, connection->transport, noise,
					  ours)) {
			connection_reset(connection, WIRE_REASON_MEMORY, NULL);
			return;
		}
	}
	enter(connection, CONNECTION_CONNECT_ACK);
}

static bool
queues_fit_the_limit(const struct connection *connection)
{
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		const struct send_queue *queue = &connection->send[priority].queue;

		for (uint64_t number = 0; number < queue->accepted; number++)
			if (send_queue_at(queue, number)->length > connection->message_limit_bytes)
				return false;
	}
	return true;
}

void
handshake_complete(struct connection *connection)
{
	uint64_t now_ns = connection->transport->now_ns;
	bool measured = connection->transmissions == 1;

	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		struct send_flow *flow = &connection->send[priority];

		if (measured) {
			loss_init(&flow->loss, now_ns - connection->asked_ns);
			flow->base_ns = saturate32(now_ns - connection->asked_ns);
		}
		if (flow->sending)
			sending_restart(connection, flow);
	}
	transport_count(connection->transport, COUNT_ENDPOINTS_CONNECTED);
	connection->state = CONNECTION_CONNECTED;
	connection->has_connected = true;
	connection->connected_ns = now_ns;
	connection->heard_ns = now_ns;
	connection->asked_ns = MIN(connection->asked_ns, now_ns);
	connection->asks = 0;
	connection->due = 0;
	connection->owed |= OWED_OPENED;
	if (queues_fit_the_limit(connection))
		closing_advance(connection);
	else
		connection_reset(connection, WIRE_REASON_MESSAGE_LIMIT, NULL);
}

static void
on_cookie(struct connection *connection, const uint8_t *cookie)
{
	static const uint8_t none[WIRE_COOKIE_BYTES];
	bool first = !memcmp(connection->cookie, none, sizeof(none));

	memcpy(connection->cookie, cookie, WIRE_COOKIE_BYTES);
	connection->report = 0;
	/*
	 * Later ones wait for the timer, or a peer that rejects every cookie would start a storm.
	 */
	if (first)
		enter(connection, CONNECTION_CONNECTING);
	if (connection->session && !connection->session->has_connect) {
		uint8_t hello[WIRE_HELLO_BYTES];

		write_hello(connection, hello);
		if (!session_write_connect(connection->session, connection->transport, hello))
			connection_reset(connection, WIRE_REASON_MEMORY, NULL);
	}
}

static void
on_accept(struct connection *connection, const struct wire_packet *packet)
{
	uint8_t opened[WIRE_HELLO_BYTES];

	if (connection->session &&
	    (packet->header.detail != WIRE_VERSION ||
	     !session_read_accept(connection->session, packet->body, opened))) {
		transport_count(connection->transport, DROP_NOT_AUTHENTIC);
		return;
	}

	struct wire_hello hello = wire_read_hello(connection->session ? opened : packet->body);
	enum wire_reason refusal =
		handshake_check(packet->header.detail, &hello, connection->session);

	if (refusal) {
		connection_reset(connection, refusal, NULL);
		return;
	}
	agree(connection, &hello);
	handshake_complete(connection);
	connection->due |= DUE_ACKS;
}

/* The peer has not heard this side since it accepted. */
static void
on_repeated_accept(struct connection *connection, const struct wire_packet *packet)
{
	const struct session *session = connection->session;

	/* A sealed hello cannot be read again, so it only earns a sealed answer. */
	if (session ? !session->has_keys || connection->state == CONNECTION_CONNECT_ACK
		    : wire_read_hello(packet->body).token != connection->peer_token) {
		transport_count(connection->transport, DROP_UNEXPECTED);
		return;
	}
	/* Each side took a crossing connect from the other, one of them stale. */
	if (connection->state == CONNECTION_CONNECT_ACK)
		handshake_complete(connection);
	connection->due |= DUE_ACKS;
}

void
handshake_on_answer(struct connection *connection, const struct wire_packet *packet)
{
	uint8_t type = packet->header.type;

	if ((type == WIRE_COOKIE && packet->body_bytes < WIRE_COOKIE_BYTES) ||
	    (type == WIRE_ACCEPT &&
	     packet->body_bytes < (connection->session ? SESSION_ACCEPT_BYTES : WIRE_HELLO_BYTES)))
		transport_count(connection->transport, DROP_TRUNCATED);
	else if (connection->state > CONNECTION_CONNECTING && type == WIRE_ACCEPT)
		on_repeated_accept(connection, packet);
	else if (connection->state != CONNECTION_CONNECTING)
		transport_count(connection->transport, DROP_UNEXPECTED);
	else if (type == WIRE_COOKIE)
		on_cookie(connection, packet->body);
	else if (type == WIRE_ACCEPT)
		on_accept(connection, packet);
	else
		connection_fail_by_peer(connection, packet);
}

void
handshake_on_unknown(struct connection *connection)
{
	/*
	 * An endpoint of the application's merged with a stale connect, and can still make its own.
	 */
	if (connection->passive)
		connection_forgotten(connection);
	else
		handshake_connect(connection);
}

uint16_t
handshake_write(struct connection *connection, uint8_t *packet)
{
	bool connecting = connection->state == CONNECTION_CONNECTING;
	const struct wire_header header = {
		.type = connecting ? WIRE_CONNECT : WIRE_ACCEPT,
		.detail = WIRE_VERSION,
		.index = connecting ? 0 : connection->peer_index,
		.token = connecting ? 0 : connection->peer_token,
	};
	const struct session *session = connection->session;
	uint8_t *at = wire_write_header(packet, &header);

	connection->transmissions += connection->transmissions < UINT8_MAX;
	if (!connecting)
		return wire_seal(packet,
				 session ? mempcpy(at, session->message, SESSION_ACCEPT_BYTES)
					 : write_hello(connection, at));
	at = mempcpy(write_hello(connection, at), connection->cookie, WIRE_COOKIE_BYTES);
	if (session && session->has_connect)
		at = mempcpy(at, session->message, SESSION_CONNECT_BYTES);
	return wire_seal(packet, at);
}
