/*
 * The connection over which a client asks a listener for a test, and which then carries their
 * notes. It shares its worker and port with the test's own connections.
 */
#ifndef PERF_LINE_H
#define PERF_LINE_H

#include <weft.h>

#include "app/perf/control/control.h"
#include "app/perf/options/settings.h"

/* The line's address is the context of its endpoints, and of every new one. */
struct line {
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
	uint64_t ticket; /* the tag of the test's connections; 0 until there is a request */
	struct settings request; /* at a listener */
	bool connected;
	bool ended; /* by the peer */
	struct control control;

	struct weft_endpoint *leaving; /* the last one, which may have yet to close */
	uint64_t words[1 + sizeof(struct note) / sizeof(uint64_t) + HISTOGRAM_BUCKETS];
};

/* Each of these returns false after a failure, which is in `control`. */

/* Again after the first time, it changes the options of new connections. NULL for the defaults. */
bool line_listen(struct line *line, const struct weft_endpoint_options *options);

bool line_ask(struct line *line, const char *listener, const struct settings *step);

/* For a listener whose line has an endpoint. */
bool line_await_request(struct line *line);

/* The other end finds it in its `control`. */
void line_tell(struct line *line, const struct note *note);

/* For when nothing else polls the worker. Returns the number of events. */
int line_poll(struct line *line);

/* For whatever else does: an event with the line as context. True if it is a test's connection. */
bool line_handle(struct line *line, const struct weft_event *event);

uint64_t line_round_trip_ns(const struct line *line);

/* Closes it, or after a failure gives the other end the reason. `control` keeps that. */
void line_hang_up(struct line *line);

/* Makes it ready for the next test. */
void line_clear(struct line *line);

#endif
