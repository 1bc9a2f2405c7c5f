/*
 * The connection over which a client asks a listener for a test, and which then carries their
 * control messages. It shares its worker and port with the test's own connections.
 */
#ifndef PERF_CONTROL_CHANNEL_H
#define PERF_CONTROL_CHANNEL_H

#include <weft.h>

#include "app/perf/control/control.h"
#include "app/perf/options/settings.h"

/* The control channel's address is the context of its endpoints, and of every new one. */
struct control_channel {
	/* Its owner sets these. */
	enum role role;
	struct weft_link *link;
	struct weft_worker *worker;
	const atomic_bool *stopped; /* a listener then refuses clients */
	const char *own_address; /* or NULL for any */
	bool shares_link; /* with other workers */
	uint16_t port; /* the listener's */
	uint16_t raw_port; /* 0 for a free one */

	/* Of one test */
	struct weft_endpoint *endpoint;
	char peer[WEFT_ADDRESS_TEXT_BYTES];
	uint64_t test_tag; /* the tag of the test's connections; 0 until there is a request */
	struct settings request; /* at a listener */
	bool connected;
	bool ended; /* by the peer */
	struct control control;

	struct weft_endpoint *closing_endpoint; /* the last one, which may have yet to close */
	uint64_t words[1 + sizeof(struct control_message) / sizeof(uint64_t) + HISTOGRAM_BUCKETS];
};

/* Each of these returns false after a failure, which is in `control`. */

/* Again after the first time, it changes the options of new connections. NULL for the defaults. */
bool control_channel_listen(struct control_channel *channel,
			    const struct weft_endpoint_options *options);

bool control_channel_request_test(struct control_channel *channel, const char *listener,
				  const struct settings *step);

/* For a listener whose control channel has an endpoint. */
bool control_channel_await_request(struct control_channel *channel);

/* The other end finds it in its `control`. */
void control_channel_send(struct control_channel *channel, const struct control_message *message);

/* For when nothing else polls the worker. Returns the number of events. */
int control_channel_poll(struct control_channel *channel);

/* For whatever else does: an event with the control channel as context. True if it is a test's
 * connection. */
bool control_channel_handle(struct control_channel *channel, const struct weft_event *event);

uint64_t control_channel_round_trip_ns(const struct control_channel *channel);

/* Closes it, or after a failure gives the other end the reason. `control` keeps that. */
void control_channel_close(struct control_channel *channel);

/* Makes it ready for the next test. */
void control_channel_clear(struct control_channel *channel);

#endif
