/*
 * One connection's state, and its life from first to last. Each step of the protocol has a file of
 * its own. None of them calls the engine: after any call, the engine asks what the connection has
 * to send (output.h), what it has to tell (events.h) and when it next needs the time (timers.h).
 */
#ifndef TRANSPORT_CONNECTION_H
#define TRANSPORT_CONNECTION_H

#include "link/address.h"
#include "transport/path/congestion.h"
#include "transport/rx/buffered_segment.h"
#include "transport/rx/credit.h"
#include "transport/tx/flight.h"
#include "transport/tx/loss.h"
#include "transport/tx/send_queue.h"
#include "transport/wire/session.h"

#define PRIORITIES 2

enum stall {
	STALL_APPLICATION, /* nothing waits to be sent */
	STALL_CREDIT,
	STALL_CONGESTION,
	STALL_HOST, /* it waits for its turn at the CPU or the device */
};

#define STALLS_TIMED STALL_HOST /* all but the first, which is the rest of the time */

/* What a flow needs only while it has messages. After an idle time it starts slowly again. */
struct sending {
	struct congestion congestion;
	uint64_t probe_from_ns;
	uint64_t loss_deadline_ns;
	uint64_t held_since_ns;
	uint64_t held_ns[STALLS_TIMED];
};

struct send_flow {
	struct send_queue queue;
	struct flight flight;
	struct loss loss;
	struct sending *sending; /* not NULL while the queue or the flight holds anything */
	uint64_t consumed; /* by the peer's application */
	uint64_t ack_number; /* of the packet whose acknowledgement was last used */
	uint32_t base_ns; /* the congestion control's, while there is none */
	uint32_t echo;
	uint32_t credit_limit;
	uint32_t credit_spent;
	uint32_t credit_acked;
	uint16_t stride; /* of the first unsent message */
	uint8_t marks; /* the receiver's count of ECN marks, as last seen */
	bool probe_due : 1;
	bool wants_writable : 1;
};

enum long_state {
	LONG_NONE,
	LONG_ANNOUNCED, /* the application may still say where it goes */
	LONG_WAITING, /* for room in the budget */
	LONG_PLACING, /* fragments go straight into the buffer, and the backlog is empty */
	LONG_PIECES,
	LONG_COMPLETE,
};

/* The long message at the head of a flow. */
struct long_message {
	uint8_t *buffer;
	uint32_t total_bytes;
	uint32_t passed_bytes; /* in order */
	uint32_t first_sequence;
	uint32_t watched_bytes; /* `passed_bytes` when it was last looked at */
	uint64_t watched_ns; /* and when that was, or 0 */
	uint64_t stalled_ns; /* for how long it has been seen not to move */
	uint16_t stride;
	uint8_t state;
	bool in_pieces : 1;
	bool own_buffer : 1; /* the data of a struct buffered_segment */
};

/*
 * What a flow needs only for long messages, parts and retained messages. Until then it shares an
 * empty one, which is read-only: call receive_extra_claim() before filling it.
 */
struct receive_extra {
	struct long_message incoming;
	const uint8_t *long_delivered; /* by the last poll */
	bool long_delivered_is_own;
	struct buffered_segment_list retained; /* by message number */
	struct buffered_segment *parts; /* the segment that is being joined */
	struct receive_flow *flow;
	TAILQ_ENTRY(receive_extra) room_link;
};

struct receive_flow {
	struct window window;
	struct credit credit;
	uint32_t settled; /* the low half of `delivered` when the last poll began */
	struct buffered_segment_list backlog; /* in order, and not yet delivered */
	struct buffered_segment
		*lent; /* delivered by the last poll; chained through link.tqe_next */
	struct receive_extra *extra;
	uint64_t delivered; /* messages */
	uint64_t echo_ns;
	uint32_t echo;
	uint32_t echo_sequence;
	uint8_t congested;
	uint8_t duplicates;
	uint16_t echo_wait_us;
	uint8_t priority;
	bool paused;
};

struct path_size {
	uint16_t limit_bytes; /* agreed with the peer */
	uint16_t ceiling_bytes; /* the largest that has not failed */
	uint16_t probe_bytes;
	uint16_t heard_bytes; /* of the peer's probe, until it is answered */
};

enum connection_state {
	CONNECTION_IDLE,
	CONNECTION_CONNECTING,
	CONNECTION_CONNECT_ACK,
	CONNECTION_CONNECTED,
	CONNECTION_CLOSED,
	CONNECTION_FAILED,
};

/* Control output that is due. The first three are the wire's flags for it. */
#define DUE_ACK(priority) WIRE_FLAG_ACK(priority)
#define DUE_ACKS (DUE_ACK(WEFT_LOW) | DUE_ACK(WEFT_HIGH))
#define DUE_ASK WIRE_FLAG_ASK
#define DUE_CONTROL 0x80 /* whichever packet the state calls for */

/* With a key, anyone could have said that the peer no longer knows the connection. */
#define REPORT_FORGOTTEN 0x80

/* Events that are owed. */
#define OWED_OPENED 0x01
#define OWED_END 0x02
#define OWED_CONFIRMED 0x04
#define OWED_LAST 0x08
/* No event: after ACCEPTED the application has until the next poll to set the context. */
#define AWAITING_CONTEXT 0x10
#define OWED_FIRST (OWED_OPENED | AWAITING_CONTEXT)

struct connection {
	struct transport *transport;
	void *context;
	struct session *session; /* NULL on a link without a key */
	struct link_address peer;
	uint16_t local_port;
	uint16_t packet_bytes;
	uint8_t local_id;
	uint8_t state;
	uint8_t due;
	uint8_t report; /* from the present silence: the marks of an ICMP report, REPORT_FORGOTTEN
			   or 0 */
	uint8_t wire_reason;
	uint8_t size_probe_tries : 4;
	uint8_t held_by : 2; /* enum stall */
	bool held_high : 1;
	bool has_connected : 1;
	uint32_t index;
	uint32_t token;
	uint32_t peer_index;
	uint32_t peer_token;
	uint32_t timeout_ms;
	uint64_t next_number;
	uint64_t highest_number; /* of the peer's */
	uint64_t heard_ns; /* or when connecting or lingering began */
	uint64_t asked_ns;
	uint64_t active_ns; /* when a segment last came or went */
	uint64_t arena_share_bytes;
	union {
		uint64_t tag; /* until it has connected */
		uint64_t connected_ns;
	};
	uint64_t size_probe_until_ns;
	struct path_size path;
	uint32_t held_earlier_ms[STALLS_TIMED]; /* before the flows were last idle */
	uint32_t retransmissions;
	uint32_t message_limit_bytes;
	uint32_t window_bytes;
	uint32_t queue_bytes;
	uint32_t channel;
	uint8_t asks; /* without the answer that was wanted */
	uint8_t transmissions; /* of the handshake's current packet, saturating */
	uint8_t owed;
	uint8_t closing_said;
	uint8_t closing_heard;
	bool passive : 1; /* a listener made it */
	bool closed : 1; /* by the application */
	bool abandoned : 1; /* nobody holds it */
	bool lingering : 1;
	bool owns_reason : 1;
	bool awaited_turn : 1; /* so its next repeat is not put off again */
	bool timeout_is_peers : 1; /* the peer asked for no more than was agreed */
	int16_t error;
	union {
		uint8_t cookie[WIRE_COOKIE_BYTES]; /* while connecting */
		struct {
			uint64_t peer_tag; /* after that */
			const char *reason; /* once failed */
		};
	};
	struct send_flow send[PRIORITIES];
	struct receive_flow receive[PRIORITIES];
};

/* The options are complete. The engine sets the addresses, index and token. */
void connection_init(struct connection *connection, struct transport *transport,
		     const struct weft_endpoint_options *options, uint16_t packet_bytes);

/*
 * Hands a connection that a listener has accepted to a creator with these complete options.
 * Returns NULL, or changes nothing and names an option that contradicts what the peer was told.
 */
const char *connection_adopt(struct connection *connection,
			     const struct weft_endpoint_options *listener,
			     const struct weft_endpoint_options *options);

/* The application lets go: resets it if it is open, and drops every event and borrowed buffer. */
void connection_abandon(struct connection *connection);

/* After connection_abandon(). */
void connection_destroy(struct connection *connection);

/* Fails for a cause on this side, and tells the peer. `text` is the application's, or NULL. */
void connection_reset(struct connection *connection, enum wire_reason reason, const char *text);

/* Fails because the peer said so, in a RESET or REFUSE. */
void connection_fail_by_peer(struct connection *connection, const struct wire_packet *packet);

/* As `peer_reason` in struct weft_endpoint_info. */
const char *connection_peer_reason(const struct connection *connection);

/* The peer answered UNKNOWN. */
void connection_forgotten(struct connection *connection);

/* These two are false for lack of memory. */
bool receive_extra_claim(struct transport *transport, struct receive_flow *flow);
bool sending_claim(struct connection *connection, struct send_flow *flow);

/* Starts its congestion control afresh. */
void sending_restart(const struct connection *connection, struct send_flow *flow);

/* Gives back the memory of flows that are empty. */
void connection_trim(struct connection *connection);

void connection_describe(const struct connection *connection, struct weft_endpoint_info *info);

static inline uint64_t
connection_timeout_ns(const struct connection *connection)
{
	return connection->timeout_ms * MS_NS;
}

/* What a packet of its has beyond a plain one. */
static inline uint32_t
connection_sealing_bytes(const struct connection *connection)
{
	return connection->session ? SESSION_EXTRA_BYTES : 0;
}

/* The length of a packet that carries only this segment. */
static inline uint32_t
connection_packet_for(const struct connection *connection, const struct segment *segment)
{
	return segment_weight(segment) + connection_sealing_bytes(connection);
}

static inline bool
connection_has_ended(const struct connection *connection)
{
	return connection->state >= CONNECTION_CLOSED;
}

/* Ended, and with nothing more to say: to the peer it no longer exists. */
static inline bool
connection_is_gone(const struct connection *connection)
{
	return connection_has_ended(connection) && !connection->lingering && !connection->due;
}

/* Sends the state's control packet now, and repeats it from the shortest wait. */
static inline void
connection_start_asking(struct connection *connection)
{
	connection->due |= DUE_CONTROL | DUE_ASK;
	connection->asks = 0;
	connection->transmissions = 0;
}

static inline void
connection_start_lingering(struct connection *connection)
{
	connection->lingering = true;
	connection->heard_ns = connection->transport->now_ns;
	connection_start_asking(connection);
}

#endif
