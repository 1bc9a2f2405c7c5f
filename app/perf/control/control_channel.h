/*
 * The connection over which a client asks a listener for a test, and which then carries their
 * control messages. It shares its worker and port with the test's own connections.
 */
#ifndef PERF_CONTROL_CHANNEL_H
#define PERF_CONTROL_CHANNEL_H

#include <weft.h>

#include "app/perf/control/control.h"
#include "app/perf/options/settings.h"

/* A pointer to the channel is the context of its own endpoints, and of every newly accepted one. */
struct control_channel {
	/* The channel's owner sets these. */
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
	bool is_qualifier; /* the endpoint is no control channel, and is for a responder to adopt */
	bool ended; /* by the peer */
	struct control control;

	struct weft_endpoint *closing_endpoint; /* the last test's, which may have yet to close */
	uint64_t words[1 + sizeof(struct control_message) / sizeof(uint64_t) + HISTOGRAM_BUCKETS];
};

/* Each of these returns false after a failure, which is in `control`. */

/* Listens, or changes the options for new connections. NULL options are the defaults. */
bool control_channel_listen(struct control_channel *channel,
			    const struct weft_endpoint_options *options);

bool control_channel_request_test(struct control_channel *channel, const char *listener,
				  const struct settings *step);

/* Waits for the request of a client that has connected. */
bool control_channel_await_request(struct control_channel *channel);

/* Sends a message to the mailbox in the other end's `control`. */
void control_channel_send(struct control_channel *channel, const struct control_message *message);

/* Polls the worker, for when no carrier does. Returns the number of events. */
int control_channel_poll(struct control_channel *channel);

/*
 * Handles an event whose context is the channel. Returns true if the event is a new connection of
 * the test, which the caller must take.
 */
bool control_channel_handle(struct control_channel *channel, const struct weft_event *event);

uint64_t control_channel_round_trip_ns(const struct control_channel *channel);

/* Closes the connection, or after a failure resets it with the reason, which stays in `control`. */
void control_channel_close(struct control_channel *channel);

/* Waits for a listener's last close to arrive: destroying the worker sooner would reset it. */
void control_channel_finish(struct control_channel *channel);

/* Makes the channel ready for the next test. */
void control_channel_clear(struct control_channel *channel);

#endif
