#include "app/perf/control/line.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "app/perf/control/request.h"

/* "weftprf1". Any change to what travels on a line needs a new one. */
#define LINE_TAG UINT64_C(0x7765667470726631)

#define EVENTS_PER_POLL 64
#define ANSWER_LIMIT_NS (10 * SECOND_NS)

/*
 * A message is little-endian words. The first is a new ticket before a request, or 0 before a note.
 */
#define NOTE_WORDS (sizeof(struct note) / sizeof(uint64_t))

static_assert(REQUEST_WORDS_MAX <= HISTOGRAM_BUCKETS, "a request must fit a line's words");

static const char *
other_end(const struct line *line)
{
	return line->role == ROLE_CLIENT ? "listener" : "client";
}

static bool
fail(struct line *line, const char *what)
{
	return control_fail(&line->control, STATUS_FAILED, "the %s at %s %s", other_end(line),
			    line->peer, what);
}

/* Sending */

static void
send_words(struct line *line, size_t count)
{
	for (size_t i = 0; i < count; i++)
		line->words[i] = htole64(line->words[i]);

	int error = weft_send(line->endpoint, line->words, count * sizeof(uint64_t),
			      WEFT_HIGH | WEFT_COPY);

	/* A failed endpoint's event gives the reason. */
	if (error < 0 && error != -ENOTCONN)
		fail(line, "takes no more messages");
}

void
line_tell(struct line *line, const struct note *note)
{
	size_t count = 1 + NOTE_WORDS;

	line->words[0] = 0;
	memcpy(line->words + 1, note, sizeof(*note));
	if (note->has_round_trips) {
		memcpy(line->words + count, &line->control.round_trips_ns,
		       sizeof(struct histogram));
		count += HISTOGRAM_BUCKETS;
	}
	send_words(line, count);
}

/* Receiving */

static void
take_request(struct line *line, size_t count)
{
	struct complaint complaint;

	if (line->role != ROLE_SERVER || line->ticket)
		fail(line, "sent a request out of turn");
	else if (!request_decode(&line->request, line->words + 1, count - 1, &complaint))
		control_fail(&line->control, STATUS_FAILED, "%s", complaint.text);
	else
		line->ticket = line->words[0];
}

static void
take_note(struct line *line, size_t count)
{
	struct note note;

	memcpy(&note, line->words + 1, sizeof(note));
	if (count != 1 + NOTE_WORDS + (note.has_round_trips ? HISTOGRAM_BUCKETS : 0) ||
	    !line->ticket || control_waiting(&line->control, line->role) == CONTROL_NOTES) {
		fail(line, "sent a message out of turn");
		return;
	}
	if (note.has_round_trips)
		memcpy(&line->control.round_trips_ns, line->words + 1 + NOTE_WORDS,
		       sizeof(struct histogram));
	control_post(&line->control, !line->role, &note);
}

static void
take_message(struct line *line, const struct weft_event *event)
{
	size_t count = event->total / sizeof(uint64_t);

	if (count == 0 || event->total % sizeof(uint64_t) || event->total > sizeof(line->words)) {
		fail(line, "sent a message of the wrong length");
		return;
	}
	if (event->type == WEFT_EVENT_INCOMING)
		return;
	memcpy(line->words, event->data, event->total);
	for (size_t i = 0; i < count; i++)
		line->words[i] = le64toh(line->words[i]);
	if (line->words[0])
		take_request(line, count);
	else
		take_note(line, count);
}

static bool
take_connection(struct line *line, struct weft_endpoint *endpoint)
{
	struct weft_endpoint_info info = { .size = sizeof(info) };

	weft_endpoint_info(endpoint, &info);
	if (line->role == ROLE_SERVER && line->ticket && info.peer_tag == line->ticket)
		return true;
	if (line->role != ROLE_SERVER || info.peer_tag != LINE_TAG) {
		weft_reset(endpoint, "this port is for clients of weft-perf " WEFT_VERSION);
	} else if (*line->stopped) {
		weft_reset(endpoint, "it has been stopped");
	} else if (line->endpoint) {
		weft_reset(endpoint, "it is busy with another client");
	} else {
		line->endpoint = endpoint;
		line->connected = true;
		memcpy(line->peer, info.peer, sizeof(line->peer));
	}
	return false;
}

static void
take_failure(struct line *line)
{
	struct weft_endpoint_info info = { .size = sizeof(info) };

	weft_endpoint_info(line->endpoint, &info);
	if (info.peer_reason)
		control_fail(&line->control, STATUS_FAILED, "the %s at %s ended the test: %s",
			     other_end(line), line->peer, info.peer_reason);
	else
		control_fail(&line->control, STATUS_FAILED, "%s %s at %s: %s",
			     line->connected ? "lost the" : "cannot reach a", other_end(line),
			     line->peer, info.reason);
}

bool
line_handle(struct line *line, const struct weft_event *event)
{
	bool is_last = event->type == WEFT_EVENT_CLOSED || event->type == WEFT_EVENT_FAILED;

	if (event->type == WEFT_EVENT_ACCEPTED)
		return take_connection(line, event->endpoint);
	if (event->endpoint != line->endpoint) {
		if (is_last && event->endpoint == line->leaving)
			line->leaving = NULL;
		if (is_last)
			weft_endpoint_free(event->endpoint);
	} else if (event->type == WEFT_EVENT_MESSAGE || event->type == WEFT_EVENT_INCOMING) {
		take_message(line, event);
	} else if (event->type == WEFT_EVENT_CONNECTED) {
		line->connected = true;
	} else if (event->type == WEFT_EVENT_END) {
		line->ended = true;
	} else if (event->type == WEFT_EVENT_FAILED && !line->ended) {
		take_failure(line);
	}
	return false;
}

int
line_poll(struct line *line)
{
	struct weft_event events[EVENTS_PER_POLL];
	int count = weft_poll(line->worker, events, EVENTS_PER_POLL);

	for (int i = 0; i < count; i++)
		if (line_handle(line, &events[i]))
			weft_reset(events[i].endpoint, "the test is not ready for connections");
	return count;
}

/* Opening and closing */

bool
line_listen(struct line *line, const struct weft_endpoint_options *options)
{
	struct weft_endpoint_options own = { .size = sizeof(own) };

	if (options)
		own = *options;
	own.context = line;
	if (line->port)
		weft_unlisten(line->worker, line->link, line->port);

	int port = weft_listen(line->worker, line->link, line->port, &own);

	if (port < 0)
		return control_fail(&line->control, STATUS_FAILED, "cannot listen on port %u: %s",
				    line->port, weft_last_error());
	line->port = port;
	return true;
}

bool
line_ask(struct line *line, const char *listener, const struct settings *step)
{
	struct weft_endpoint_options options = { .size = sizeof(options),
						 .context = line,
						 .tag = LINE_TAG };
	struct weft_endpoint_info info = { .size = sizeof(info) };

	if (weft_endpoint_create(line->worker, line->link, listener, &options, &line->endpoint) < 0)
		return control_fail(&line->control, STATUS_FAILED, "cannot connect to %s: %s",
				    listener, weft_last_error());
	weft_endpoint_info(line->endpoint, &info);
	memcpy(line->peer, info.peer, sizeof(line->peer));
	while (!line->ticket)
		arc4random_buf(&line->ticket, sizeof(line->ticket));
	line->words[0] = line->ticket;
	send_words(line, 1 + request_encode(step, line->words + 1));
	return true;
}

static bool
has_request(const struct line *line)
{
	return line->ticket != 0;
}

static bool
has_ended(const struct line *line)
{
	return line->ended;
}

static bool
await(struct line *line, bool (*met)(const struct line *line), const char *fault)
{
	uint64_t deadline_ns = weft_now_ns() + ANSWER_LIMIT_NS;

	while (!met(line) && !control_failed(&line->control)) {
		if (weft_now_ns() > deadline_ns)
			fail(line, fault);
		else if (line_poll(line) == 0)
			weft_wait(line->worker, 100 * MS_NS);
	}
	return !control_failed(&line->control);
}

bool
line_await_request(struct line *line)
{
	return await(line, has_request, "asked for no test");
}

uint64_t
line_round_trip_ns(const struct line *line)
{
	struct weft_endpoint_info info = { .size = sizeof(info) };

	weft_endpoint_info(line->endpoint, &info);
	return info.round_trip_ns[WEFT_HIGH];
}

/*
 * The listener closes last, so a client that has seen its end will find it free for the next test.
 */
void
line_hang_up(struct line *line)
{
	if (!line->endpoint)
		return;
	if (line->role == ROLE_CLIENT && !control_failed(&line->control))
		weft_close(line->endpoint);
	if (await(line, has_ended, "did not close")) {
		weft_confirm(line->endpoint);
		if (line->role == ROLE_SERVER)
			weft_close(line->endpoint);
	} else {
		weft_reset(line->endpoint, line->control.reason);
	}
	if (line->leaving)
		weft_endpoint_free(line->leaving);
	line->leaving = line->endpoint;
	line->endpoint = NULL;
}

void
line_clear(struct line *line)
{
	line->ticket = 0;
	line->connected = line->ended = false;
	memset(&line->control, 0, sizeof(line->control));
}
