/*
 * A connection: its identity, and its parts, each declared by the module that owns it. The
 * transport never calls the engine, and the engine writes none of these fields. After any call, the
 * engine asks what there is to send (tx/output.h), to tell (events.h) and when time is next needed
 * (timers.h).
 */
#ifndef TRANSPORT_CONNECTION_H
#define TRANSPORT_CONNECTION_H

#include "transport/connect/closing.h"
#include "transport/connect/failure.h"
#include "transport/connect/handshake.h"
#include "transport/path/migration.h"
#include "transport/rx/receive_flow.h"
#include "transport/timers.h"
#include "transport/tx/control.h"
#include "transport/tx/send_flow.h"
#include "transport/tx/stalls.h"
#include "transport/wire/session.h"

enum connection_state {
	CONNECTION_IDLE,
	CONNECTION_CONNECTING,
	CONNECTION_CONNECT_ACK,
	CONNECTION_CONNECTED,
	CONNECTION_CLOSED,
	CONNECTION_FAILED,
};

/*
 * The order avoids padding, since an idle endpoint must stay under 1 KiB. It also keeps what every
 * packet needs together, from `transport` to the low priority's send flow.
 */
struct connection {
	struct receive_flow receive[PRIORITIES];
	struct peer_list *peers; /* NULL unless the peer has several addresses */
	struct handshake *handshake; /* NULL once connected */
	struct failure failure;
	struct stalls stalls;
	struct transport *transport;
	void *context; /* the application's */
	struct session *session; /* the keys; NULL on a link without one */
	uint32_t index;
	uint32_t token;
	uint32_t peer_index;
	uint32_t peer_token;
	uint64_t next_number; /* of this side's next packet */
	uint64_t highest_number; /* of the peer's packets */
	uint8_t state; /* enum connection_state */
	bool passive; /* a listener made the connection */
	bool abandoned; /* the application has freed the endpoint, or will never see it */
	uint8_t events_owed; /* see events.h */
	uint32_t retransmissions;
	struct control control;
	struct closing closing;
	uint8_t steady_flows; /* see steady.h */
	struct timers timers;
	struct terms terms;
	struct send_options send_options;
	struct path path;
	struct send_flow send[PRIORITIES];
};

/* A set of priorities, for calls that need look at only those flows which have changed. */
#define FLOWS_OF(priority) (1u << (priority))
#define FLOWS_ALL (FLOWS_OF(WEFT_LOW) | FLOWS_OF(WEFT_HIGH))

/* What the engine chooses for a new connection. */
struct connection_setup {
	struct path_addresses addresses;
	const struct link_address *peers; /* all of the peer's addresses, if it has several */
	unsigned peer_count;
	const struct keyring *keyring; /* or NULL */
	uint32_t index;
	uint32_t token;
	uint16_t packet_bytes; /* the most that the link carries */
	bool is_lossless; /* the link */
};

/* The options are complete. After -ENOMEM there is nothing to destroy. */
int connection_init(struct connection *connection, struct transport *transport,
		    const struct connection_setup *setup,
		    const struct weft_endpoint_options *options);

/*
 * Hands a connection that a listener has accepted to a creator with these complete options.
 * Returns NULL, or changes nothing and names an option that contradicts what the peer was told.
 */
const char *connection_adopt(struct connection *connection,
			     const struct weft_endpoint_options *listener,
			     const struct weft_endpoint_options *options);

/*
 * The application has let go. Resets the connection if it is open, and drops every event and
 * borrowed buffer.
 */
void connection_abandon(struct connection *connection);

/* Frees the connection's memory. Call connection_abandon() first. */
void connection_destroy(struct connection *connection);

/* Gives back the memory of flows that are empty. */
void connection_trim(struct connection *connection);

void connection_describe(const struct connection *connection, struct weft_endpoint_info *info);

static inline void
connection_set_context(struct connection *connection, void *context)
{
	connection->context = context;
}

/* Whether both hellos offered this WIRE_FEATURE bit. */
static inline bool
connection_has_feature(const struct connection *connection, uint32_t feature)
{
	return connection->terms.features & feature;
}

static inline bool
connection_is_lossless(const struct connection *connection)
{
	return connection_has_feature(connection, WIRE_FEATURE_LOSSLESS);
}

/* The most segment numbers that a flow may have outstanding. */
static inline uint32_t
connection_span_limit(const struct connection *connection)
{
	return connection_has_feature(connection, WIRE_FEATURE_WIDE) ? WINDOW_SPAN
								     : WIRE_NARROW_SPAN;
}

/*
 * Whether the peer can have sent this segment number by the rules. The window's ring grows to hold
 * an early number, so a stray one must not be taken.
 */
static inline bool
connection_expects_segment(const struct connection *connection, const struct receive_flow *flow,
			   uint32_t sequence)
{
	uint32_t ahead = sequence - flow->window.next;

	return likely(!ahead) ||
	       (!connection_is_lossless(connection) && ahead < connection_span_limit(connection) &&
		credit_reaches(&flow->credit, ahead));
}

static inline unsigned
connection_priority_of(const struct connection *connection, const struct send_flow *flow)
{
	return flow != &connection->send[WEFT_LOW];
}

static inline struct recovery *
connection_recovery(const struct connection *connection, const struct send_flow *flow)
{
	return connection->path.recovery[connection_priority_of(connection, flow)];
}

static inline const struct rtt *
connection_rtt(const struct connection *connection, const struct send_flow *flow)
{
	return &connection->path.rtt[connection_priority_of(connection, flow)];
}

static inline uint64_t
connection_timeout_ns(const struct connection *connection)
{
	return connection->terms.timeout_ms * MS_NS;
}

/* How much longer a key makes each packet. */
static inline uint32_t
connection_encryption_bytes(const struct connection *connection)
{
	return connection->session ? SESSION_EXTRA_BYTES : 0;
}

/* The length of a packet that carries only this segment. */
static inline uint32_t
connection_packet_for(const struct connection *connection, const struct segment *segment)
{
	return segment_weight(segment) + connection_encryption_bytes(connection);
}

static inline bool
connection_has_ended(const struct connection *connection)
{
	return connection->state >= CONNECTION_CLOSED;
}

/* Whether the connection has ended and has nothing more to send: to the peer it does not exist. */
static inline bool
connection_is_gone(const struct connection *connection)
{
	return connection_has_ended(connection) && !connection->closing.lingering &&
	       !connection->control.due;
}

#endif
