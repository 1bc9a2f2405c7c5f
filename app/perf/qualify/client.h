/* The link that is being qualified, its connections to the listener, and the requests on them. */
#ifndef PERF_QUALIFY_CLIENT_H
#define PERF_QUALIFY_CLIENT_H

#include <jansson.h>

#include "app/perf/qualify/message.h"
#include "app/perf/report/histogram.h"
#include "app/perf/run/links.h"

#define CLIENT_CONNECTIONS_MAX 128

struct client_connection {
	struct weft_endpoint *endpoint;
	unsigned waiting; /* requests */
	bool has_failed;
	uint64_t asked_ns;
};

struct client {
	const struct settings *settings;
	struct host_link link;
	unsigned worker_count;
	struct weft_worker *workers[WORKERS_MAX];
	unsigned connection_count;
	struct client_connection connections[CLIENT_CONNECTIONS_MAX];
	uint64_t tag;
	uint32_t next_number;
	json_t *remote_counters; /* the last answer to MESSAGE_COUNTERS */

	/* Since client_disconnect() */
	struct error_text failure; /* the first, or "" */
	int error; /* its status */
	uint64_t answers, damaged;
	uint64_t answered_ns, longest_silence_ns;
	struct histogram
		round_trips_ns; /* less the listener's delay; good for one request a connection */
};

/* Counters by name, of the link and its workers at each end. `remote` is NULL if silent. */
struct snapshot {
	json_t *local, *remote;
};

/* Plans the link, and opens nothing. */
void client_init(struct client *client, const struct settings *settings, unsigned workers);

/* Opens the link, anew if it is open in another way. False, with `failure` set, if that fails. */
bool client_open(struct client *client, unsigned workers, bool offloads);
void client_close(struct client *client);

/* Ends every connection, and starts the figures afresh. */
void client_disconnect(struct client *client);

/* `local_port` may be 0. A connection that cannot be made has failed. */
struct client_connection *client_connect(struct client *client, unsigned worker,
					 uint16_t local_port);

struct weft_endpoint_info client_connection_info(const struct client_connection *connection);

/* Returns false if the connection has failed or has no room. */
bool client_ask(struct client *client, struct client_connection *connection, uint32_t bytes,
		struct message_header request);

/* Polls every worker once. Without `may_sleep`, it gives the CPU up but not the link. */
void client_poll(struct client *client, bool may_sleep);

/* Polls until no request waits. Returns false if any connection has failed. */
bool client_settle(struct client *client, bool may_sleep);

/* Asks for an answer of the request's own size, and settles. */
bool client_echo(struct client *client, struct client_connection *connection, uint32_t bytes);

struct snapshot client_snapshot(struct client *client, struct client_connection *connection);

/* How far a counter has risen, or 0 if either side is NULL. */
uint64_t snapshot_rise(const json_t *before, const json_t *after, const char *name);
void snapshot_free(struct snapshot *snapshot);

#endif
