#include "transport/connect/handshake.h"

#include "link/link.h"
#include "transport/events.h"
#include "transport/lossless.h"
#include "transport/wire/seal.h"

/* The RTT that is assumed when the handshake was repeated, and so measured nothing. */
#define INITIAL_RTT_NS MS_NS

bool
handshake_create(struct connection *connection, uint64_t tag)
{
	connection->handshake =
		pool_allocate(&connection->transport->pool, sizeof(struct handshake));
	if (connection->handshake)
		*connection->handshake = (struct handshake){ .tag = tag };
	return connection->handshake;
}

void
handshake_destroy(struct connection *connection)
{
	if (connection->handshake)
		pool_release(&connection->transport->pool, connection->handshake,
			     sizeof(struct handshake));
	connection->handshake = NULL;
}

static void
enter(struct connection *connection, enum connection_state state)
{
	connection->state = state;
	connection->timers.heard_ns = connection->transport->now_ns;
	connection->handshake->transmissions = 0;
	control_start_asking(&connection->control);
}

__rte_noinline void
handshake_connect(struct connection *connection)
{
	memset(connection->handshake->cookie, 0, WIRE_COOKIE_BYTES);
	connection->handshake->attempts =
		(struct attempts){ .begun_ns = connection->transport->now_ns };
	/* Forgets the sender of a stale CONNECT that this endpoint had merged with. */
	connection->terms.peer_tag = 0;
	connection->terms.features &= WIRE_FEATURE_LOSSLESS;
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
	if (hello->features_required & ~WIRE_FEATURES_KNOWN)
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

static uint32_t
features_offered(const struct connection *connection)
{
	return WIRE_FEATURE_WIDE | WIRE_FEATURE_MIGRATION |
	       (connection->session ? WIRE_FEATURE_KEY : 0) |
	       (connection->terms.features & WIRE_FEATURE_LOSSLESS);
}

static void
agree(struct connection *connection, const struct wire_hello *hello)
{
	connection->peer_index = hello->index;
	connection->peer_token = hello->token;
	connection->terms.peer_tag = hello->tag;
	if (!(hello->features_offered & WIRE_FEATURE_LOSSLESS))
		lossless_withdraw(connection);
	connection->terms.features = features_offered(connection) & hello->features_offered;
	/* A move would repeat the flight. */
	if (connection_is_lossless(connection))
		connection->terms.features &= ~WIRE_FEATURE_MIGRATION;
	connection->terms.timeout_is_peers = hello->timeout_ms <= connection->terms.timeout_ms;
	connection->terms.timeout_ms = MIN(connection->terms.timeout_ms, hello->timeout_ms);
	connection->terms.message_limit_bytes =
		MIN(connection->terms.message_limit_bytes, hello->message_limit_bytes);
	pmtu_agree(&connection->path.pmtu, hello->packet_bytes);
	path_guess_rtt(&connection->path, INITIAL_RTT_NS);
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		connection->send[priority].credit_limit = WIRE_CREDIT_ORIGIN + hello->credit_bytes;
}

static uint8_t *
write_hello(const struct connection *connection, uint8_t *at)
{
	const struct wire_hello hello = {
		.index = connection->index,
		.token = connection->token,
		.features_offered = features_offered(connection),
		.features_required = connection->session ? WIRE_FEATURE_KEY : 0,
		.channel = connection->terms.channel,
		.message_limit_bytes = connection->terms.message_limit_bytes,
		.timeout_ms = connection->terms.timeout_ms,
		.credit_bytes = connection->receive[WEFT_LOW].credit.high_watermark_bytes,
		.packet_bytes = connection->path.pmtu.packet_bytes,
		.tag = connection->handshake->tag,
	};

	return wire_write_hello(at, &hello);
}

void
handshake_accept(struct connection *connection, struct connect_request *request, bool passive)
{
	uint8_t ours[WIRE_HELLO_BYTES];

	connection->passive = passive;
	connection->path.addresses.local_id = request->local_id;
	agree(connection, &request->hello);
	if (connection->session) {
		write_hello(connection, ours);
		/*
		 * Before it has keys, the connection must not be in a state that would send a
		 * reset.
		 */
		if (!session_write_accept(connection->session, connection->transport,
					  &request->noise, ours)) {
			connection_reset(connection, WIRE_REASON_MEMORY, NULL);
			return;
		}
	}
	enter(connection, CONNECTION_CONNECT_ACK);
}

void
handshake_repeat(struct connection *connection)
{
	if (connection->state != CONNECTION_CONNECTED)
		control_owe_packet(&connection->control);
}

void
handshake_on_delay(struct connection *connection)
{
	connection->handshake->transmissions = UINT8_MAX;
}

static bool
queues_fit_the_limit(const struct connection *connection)
{
	for (unsigned priority = 0; priority < PRIORITIES; priority++) {
		const struct send_queue *queue = &connection->send[priority].queue;

		for (uint64_t number = 0; number < queue->accepted; number++)
			if (send_queue_at(queue, number)->length >
			    connection->terms.message_limit_bytes)
				return false;
	}
	return true;
}

void
handshake_complete(struct connection *connection)
{
	uint64_t now_ns = connection->transport->now_ns;

	if (connection->handshake->transmissions == 1)
		path_guess_rtt(&connection->path, now_ns - connection->timers.asked_ns);
	connection->path.is_lossless = connection_is_lossless(connection);
	for (unsigned priority = 0; priority < PRIORITIES; priority++)
		if (connection->path.recovery[priority])
			path_restart_recovery(&connection->path, priority, connection->next_number,
					      now_ns);
	handshake_destroy(connection);
	transport_count(connection->transport, COUNT_ENDPOINTS_CONNECTED);
	connection->state = CONNECTION_CONNECTED;
	stalls_on_connected(&connection->stalls, now_ns);
	connection->timers.heard_ns = now_ns;
	connection->timers.asked_ns = MIN(connection->timers.asked_ns, now_ns);
	connection->control.asks = 0;
	control_clear(&connection->control);
	connection->events_owed |= OWED_OPENED;
	if (queues_fit_the_limit(connection))
		closing_advance(connection);
	else
		connection_reset(connection, WIRE_REASON_MESSAGE_LIMIT, NULL);
}

static void
on_cookie(struct connection *connection, const uint8_t *cookie)
{
	static const uint8_t none[WIRE_COOKIE_BYTES];
	struct attempts *attempts = &connection->handshake->attempts;
	bool first = !memcmp(connection->handshake->cookie, none, sizeof(none));

	memcpy(connection->handshake->cookie, cookie, WIRE_COOKIE_BYTES);
	connection->failure.report = 0;
	if (first)
		enter(connection, CONNECTION_CONNECTING);
	/*
	 * An attempt's later cookies wait for the timer, or a peer that rejects every cookie would
	 * start a storm.
	 */
	if (!attempts->has_cookie) {
		attempts->has_cookie = true;
		attempts->rejected = false;
		attempts->begun_ns = connection->transport->now_ns;
		control_start_asking(&connection->control);
	}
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
	control_owe_acks(&connection->control);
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
	control_owe_acks(&connection->control);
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
	else if (attempts_on_refusal(connection, packet->header.sequence))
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

	connection->handshake->transmissions += connection->handshake->transmissions < UINT8_MAX;
	if (!connecting)
		return seal_crc(packet,
				session ? mempcpy(at, session->message, SESSION_ACCEPT_BYTES)
					: write_hello(connection, at));
	at = mempcpy(write_hello(connection, at), connection->handshake->cookie, WIRE_COOKIE_BYTES);
	if (session && session->has_connect)
		at = mempcpy(at, session->message, SESSION_CONNECT_BYTES);
	return seal_crc(packet, at);
}
