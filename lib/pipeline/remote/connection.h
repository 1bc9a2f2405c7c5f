/*
 * An endpoint with a stream on each direction that is in use. It turns the end of the outbound
 * stream into a close, the inbound stream's answer into a confirmation, and a failure of either
 * into a reset that carries the reason.
 */
#ifndef PIPELINE_REMOTE_CONNECTION_H
#define PIPELINE_REMOTE_CONNECTION_H

#include "pipeline/remote/inbound.h"
#include "pipeline/remote/notices.h"
#include "pipeline/remote/outbound.h"

#define TIMEOUT_MIN_NS (10 * MS_NS)
#define TIMEOUT_MAX_NS (3600 * SECOND_NS)

/* After a signal, how long a sender waits for a receiver that says nothing. */
#define STOP_WAIT_NS (3 * SECOND_NS)

#define REASON_CUT "the receiver was stopped before the sender had finished"

/* The key that send and recv share. */
#define TIMEOUT_OPTION(type) \
	{ \
		"timeout", OPTION_DURATION, offsetof(type, timeout_ns), \
			.fallback = "5s", .min = TIMEOUT_MIN_NS, .max = TIMEOUT_MAX_NS, \
			.help = "the silence after which a peer counts as dead" \
	}

LIST_HEAD(connection_list, remote_connection);

/* A stage's connections. Each keeps the pipeline running until it has ended. */
struct connection_set {
	struct stage *stage;
	uint64_t timeout_ns;
	bool is_hurried; /* its peers may be silent for STOP_WAIT_NS at most */
	bool allows_drops; /* that its senders report */
	/*
	 * If not NULL, the stage reconnects: this tells it of each success, by the outbound stream.
	 */
	void (*on_connected)(struct stream *stream);
	struct connection_list all;
	struct connection_list waiting; /* those that have more to do than wait for an event */
	TAILQ_HEAD(, remote_connection) lingering; /* their work is done; the oldest first */
	unsigned count; /* of `all` */
	uint64_t review_ns; /* see health.h */
	uint64_t played_ns; /* after a dismissal: when the stages' delays have run out */
	/* Of those that have ended. */
	uint64_t unread_messages;
	uint64_t direct_messages;
	uint64_t upstream_drops;
};

struct remote_connection {
	struct event_handler handler;
	struct connection_set *set;
	struct weft_endpoint *endpoint;
	char peer[WEFT_ADDRESS_TEXT_BYTES];
	struct inbound inbound;
	struct outbound outbound;
	struct notices notices;
	struct reply_path reply_path;
	uint32_t envelope_bytes; /* that each inbound message must have */
	bool accepted; /* the peer began it */
	bool has_connected;
	bool is_waiting;
	bool is_lingering;

	bool closed_ours;
	bool peer_confirmed;
	bool peer_ended;
	bool confirmed;
	bool lost_data;
	bool is_dismissed; /* it takes no more messages, which the sender will send again */
	bool gone; /* the endpoint has had its last event */
	uint64_t deadline_ns; /* of a delayed reset, or of the linger at the end; 0 for none */
	uint64_t outage_ns; /* when the peer fell silent, once that has been logged; or 0 */
	struct error_text failure; /* empty until it fails */
	LIST_ENTRY(remote_connection) all_entry;
	LIST_ENTRY(remote_connection) waiting_entry;
	TAILQ_ENTRY(remote_connection) lingering_entry;
};

static inline bool
connection_has_failed(const struct remote_connection *connection)
{
	return connection->failure.text[0] != '\0';
}

static inline struct weft_endpoint_info
connection_info(const struct remote_connection *connection)
{
	struct weft_endpoint_info info = { .size = sizeof(info) };

	weft_endpoint_info(connection->endpoint, &info);
	return info;
}

/* The set must be zeroed. */
void connection_set_init(struct connection_set *set, struct stage *stage, uint64_t timeout_ns);

/*
 * Both calls take over the endpoint and, if the stage has a next one, open a stream to that.
 * Without memory they free the endpoint, break the pipeline and return NULL.
 */
struct remote_connection *connection_accept(struct connection_set *set,
					    struct weft_endpoint *endpoint);
struct remote_connection *connection_open(struct connection_set *set,
					  struct weft_endpoint *endpoint,
					  const struct outbound *outbound);

/* For the stream in `outbound`: a stage's `push`. */
unsigned connection_push(struct remote_connection *connection, const struct message *messages,
			 unsigned count);

/* The next connection_set_poll() looks at the connection. */
void connection_note_change(struct remote_connection *connection);

/* Resets the connection at once, and logs nothing. */
void connection_abort(struct remote_connection *connection, const char *reason);

/* For the inbound stream: a stage's `answered` and `woken`. */
void connection_answered(struct stage *stage, struct stream *stream);
void connection_woken(struct stage *stage, struct stream *stream);

bool connection_set_poll(struct connection_set *set);

/* A signal has come: a peer that answers is still waited for, but an outage is not ridden out. */
void connection_set_hurry(struct connection_set *set);

/* The stage is stopping: senders that can resume get their last receipts, and then a reset. */
void connection_set_dismiss(struct connection_set *set);

/* Fails every connection whose peer has not finished sending. */
void connection_set_cut(struct connection_set *set);

void connection_set_close(struct connection_set *set);

#endif
