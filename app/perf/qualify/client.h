/* The link that is being qualified, its connections to the listener, and the requests on them. */
#ifndef PERF_QUALIFY_CLIENT_H
#define PERF_QUALIFY_CLIENT_H

#include <jansson.h>

#include "app/perf/qualify/message.h"
#include "app/perf/report/histogram.h"
#include "app/perf/run/links.h"

#define CLIENT_CALLS_MAX 128

/* A connection. */
struct call {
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
	unsigned call_count;
	struct call calls[CLIENT_CALLS_MAX];
	uint32_t next_number;
	json_t *far_counters; /* the last answer to MESSAGE_COUNTERS */

	/* Since client_hang_up() */
	struct error_text failure; /* the first, or "" */
	uint64_t answers, damaged;
	uint64_t answered_ns, longest_silence_ns;
	struct histogram
		round_trips_ns; /* less the listener's delay; good for one request a call */
};

/* Counters by name, of the link and its workers at each end. `far` is NULL if it did not answer. */
struct snapshot {
	json_t *near, *far;
};

/* Plans the link, and opens nothing. */
void client_init(struct client *client, const struct settings *settings, unsigned workers);

/* Closes the link if it is open, and opens it anew. False, with `failure` set, if that fails. */
bool client_open(struct client *client, unsigned workers, bool offloads);
void client_close(struct client *client);

/* Ends every call, and starts the figures afresh. */
void client_hang_up(struct client *client);

/* `local_port` may be 0. A call that cannot be made has failed. */
struct call *client_call(struct client *client, unsigned worker, uint16_t local_port);

/* Returns false if the call has failed or has no room. */
bool client_ask(struct client *client, struct call *call, uint32_t bytes,
		struct message_header request);

/* Polls every worker once. Without `may_sleep`, it gives the CPU up but not the link. */
void client_poll(struct client *client, bool may_sleep);

/* Polls until no request waits. Returns false if any call has failed. */
bool client_settle(struct client *client, bool may_sleep);

/* Asks for an answer of the request's own size, and settles. */
bool client_echo(struct client *client, struct call *call, uint32_t bytes);

struct snapshot client_snapshot(struct client *client, struct call *call);

/* How far a counter has risen, or 0 if either side is NULL. */
uint64_t snapshot_rise(const json_t *before, const json_t *after, const char *name);
void snapshot_free(struct snapshot *snapshot);

#endif
