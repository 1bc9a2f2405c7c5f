#include "app/perf/control/control_channel.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "app/perf/control/request.h"
#include "app/perf/qualify/message.h"

/* "weftprf1". Any change to what travels on a control channel needs a new tag. */
#define CONTROL_CHANNEL_TAG UINT64_C(0x7765667470726631)

#define EVENTS_PER_POLL 64
#define ANSWER_LIMIT_NS (10 * SECOND_NS)

/*
 * A message is little-endian words. The first word is the test's tag if a request follows, or 0 if
 * a control message does.
 */
#define MESSAGE_WORDS (sizeof(struct control_message) / sizeof(uint64_t))

static_assert(REQUEST_WORDS_MAX <= HISTOGRAM_BUCKETS, "a request must fit a channel's words");

static const char *
other_end(const struct control_channel *channel)
{
	return channel->role == ROLE_CLIENT ? "listener" : "client";
}

static bool
fail(struct control_channel *channel, const char *what)
{
	return control_fail(&channel->control, STATUS_FAILED, "the %s at %s %s", other_end(channel),
			    channel->peer, what);
}

/* Sending */

static void
send_words(struct control_channel *channel, size_t count)
{
	for (size_t i = 0; i < count; i++)
		channel->words[i] = htole64(channel->words[i]);

	int error = weft_send(channel->endpoint, channel->words, count * sizeof(uint64_t),
			      WEFT_HIGH | WEFT_COPY);

	/* A failed endpoint's event gives the reason. */
	if (error < 0 && error != -ENOTCONN)
		fail(channel, "takes no more messages");
}

void
control_channel_send(struct control_channel *channel, const struct control_message *message)
{
	size_t count = 1 + MESSAGE_WORDS;

	channel->words[0] = 0;
	memcpy(channel->words + 1, message, sizeof(*message));
	if (message->has_round_trips) {
		memcpy(channel->words + count, &channel->control.round_trips_ns,
		       sizeof(struct histogram));
		count += HISTOGRAM_BUCKETS;
	}
	send_words(channel, count);
}

/* Receiving */

static void
take_request(struct control_channel *channel, size_t count)
{
	struct error_text error;

	if (channel->role != ROLE_SERVER || channel->test_tag)
		fail(channel, "sent a request out of turn");
	else if (!request_decode(&channel->request, channel->words + 1, count - 1, &error))
		control_fail(&channel->control, STATUS_FAILED, "%s", error.text);
	else
		channel->test_tag = channel->words[0];
}

static void
take_control_message(struct control_channel *channel, size_t count)
{
	struct control_message message;

	memcpy(&message, channel->words + 1, sizeof(message));
	if (count != 1 + MESSAGE_WORDS + (message.has_round_trips ? HISTOGRAM_BUCKETS : 0) ||
	    !channel->test_tag ||
	    control_waiting(&channel->control, channel->role) == CONTROL_MESSAGES_MAX) {
		fail(channel, "sent a message out of turn");
		return;
	}
	if (message.has_round_trips)
		memcpy(&channel->control.round_trips_ns, channel->words + 1 + MESSAGE_WORDS,
		       sizeof(struct histogram));
	control_post(&channel->control, !channel->role, &message);
}

static void
take_message(struct control_channel *channel, const struct weft_event *event)
{
	size_t count = event->total / sizeof(uint64_t);

	if (count == 0 || event->total % sizeof(uint64_t) ||
	    event->total > sizeof(channel->words)) {
		fail(channel, "sent a message of the wrong length");
		return;
	}
	if (event->type == WEFT_EVENT_INCOMING)
		return;
	memcpy(channel->words, event->data, event->total);
	for (size_t i = 0; i < count; i++)
		channel->words[i] = le64toh(channel->words[i]);
	if (channel->words[0])
		take_request(channel, count);
	else
		take_control_message(channel, count);
}

static bool
take_connection(struct control_channel *channel, struct weft_endpoint *endpoint)
{
	struct weft_endpoint_info info = { .size = sizeof(info) };

	weft_endpoint_info(endpoint, &info);
	if (channel->role == ROLE_SERVER && channel->test_tag && info.peer_tag == channel->test_tag)
		return true;
	if (channel->role != ROLE_SERVER ||
	    (info.peer_tag != CONTROL_CHANNEL_TAG && !is_qualify_tag(info.peer_tag))) {
		weft_reset(endpoint, "this port is for clients of weft-perf " WEFT_VERSION);
	} else if (*channel->stopped) {
		weft_reset(endpoint, "it has been stopped");
	} else if (channel->endpoint) {
		weft_reset(endpoint, "it is busy with another client");
	} else {
		channel->endpoint = endpoint;
		channel->connected = true;
		channel->is_qualifier = is_qualify_tag(info.peer_tag);
		memcpy(channel->peer, info.peer, sizeof(channel->peer));
	}
	return false;
}

static void
take_failure(struct control_channel *channel)
{
	struct weft_endpoint_info info = { .size = sizeof(info) };

	weft_endpoint_info(channel->endpoint, &info);
	if (info.peer_reason)
		control_fail(&channel->control, STATUS_FAILED, "the %s at %s ended the test: %s",
			     other_end(channel), channel->peer, info.peer_reason);
	else
		control_fail(&channel->control, STATUS_FAILED, "%s %s at %s: %s",
			     channel->connected ? "lost the" : "cannot reach a", other_end(channel),
			     channel->peer, info.reason);
}

bool
control_channel_handle(struct control_channel *channel, const struct weft_event *event)
{
	bool is_last = event->type == WEFT_EVENT_CLOSED || event->type == WEFT_EVENT_FAILED;

	if (event->type == WEFT_EVENT_ACCEPTED)
		return take_connection(channel, event->endpoint);
	if (event->endpoint != channel->endpoint) {
		if (is_last && event->endpoint == channel->closing_endpoint)
			channel->closing_endpoint = NULL;
		if (is_last)
			weft_endpoint_free(event->endpoint);
	} else if (event->type == WEFT_EVENT_MESSAGE || event->type == WEFT_EVENT_INCOMING) {
		take_message(channel, event);
	} else if (event->type == WEFT_EVENT_CONNECTED) {
		channel->connected = true;
	} else if (event->type == WEFT_EVENT_END) {
		channel->ended = true;
	} else if (event->type == WEFT_EVENT_FAILED && !channel->ended) {
		take_failure(channel);
	}
	return false;
}

int
control_channel_poll(struct control_channel *channel)
{
	struct weft_event events[EVENTS_PER_POLL];
	int count = weft_poll(channel->worker, events, EVENTS_PER_POLL);

	for (int i = 0; i < count; i++)
		if (control_channel_handle(channel, &events[i]))
			weft_reset(events[i].endpoint, "the test is not ready for connections");
	return count;
}

/* Opening and closing */

bool
control_channel_listen(struct control_channel *channel, const struct weft_endpoint_options *options)
{
	struct weft_endpoint_options own = { .size = sizeof(own) };

	if (options)
		own = *options;
	own.context = channel;
	if (channel->port)
		weft_unlisten(channel->worker, channel->link, channel->port);

	int port = weft_listen(channel->worker, channel->link, channel->port, &own);

	if (port < 0)
		return control_fail(&channel->control, STATUS_FAILED,
				    "cannot listen on port %u: %s", channel->port,
				    weft_last_error());
	channel->port = port;
	return true;
}

bool
control_channel_request_test(struct control_channel *channel, const char *listener,
			     const struct settings *step)
{
	struct weft_endpoint_options options = { .size = sizeof(options),
						 .context = channel,
						 .tag = CONTROL_CHANNEL_TAG };
	struct weft_endpoint_info info = { .size = sizeof(info) };

	if (weft_endpoint_create(channel->worker, channel->link, listener, &options,
				 &channel->endpoint) < 0)
		return control_fail(&channel->control, STATUS_FAILED, "cannot connect to %s: %s",
				    listener, weft_last_error());
	weft_endpoint_info(channel->endpoint, &info);
	memcpy(channel->peer, info.peer, sizeof(channel->peer));
	while (!channel->test_tag)
		arc4random_buf(&channel->test_tag, sizeof(channel->test_tag));
	channel->words[0] = channel->test_tag;
	send_words(channel, 1 + request_encode(step, channel->words + 1));
	return true;
}

static bool
has_request(const struct control_channel *channel)
{
	return channel->test_tag != 0;
}

static bool
has_ended(const struct control_channel *channel)
{
	return channel->ended;
}

static bool
await(struct control_channel *channel, bool (*met)(const struct control_channel *channel),
      const char *fault)
{
	uint64_t deadline_ns = weft_now_ns() + ANSWER_LIMIT_NS;

	while (!met(channel) && !control_failed(&channel->control)) {
		if (weft_now_ns() > deadline_ns)
			fail(channel, fault);
		else if (control_channel_poll(channel) == 0)
			weft_wait(channel->worker, 100 * MS_NS);
	}
	return !control_failed(&channel->control);
}

bool
control_channel_await_request(struct control_channel *channel)
{
	return await(channel, has_request, "asked for no test");
}

uint64_t
control_channel_round_trip_ns(const struct control_channel *channel)
{
	struct weft_endpoint_info info = { .size = sizeof(info) };

	weft_endpoint_info(channel->endpoint, &info);
	return info.round_trip_ns[WEFT_HIGH];
}

/*
 * The listener closes last, so a client that has seen its end will find it free for the next test.
 */
void
control_channel_close(struct control_channel *channel)
{
	if (!channel->endpoint)
		return;
	if (channel->role == ROLE_CLIENT && !control_failed(&channel->control))
		weft_close(channel->endpoint);
	if (await(channel, has_ended, "did not close")) {
		weft_confirm(channel->endpoint);
		if (channel->role == ROLE_SERVER)
			weft_close(channel->endpoint);
	} else {
		weft_reset(channel->endpoint, channel->control.reason.text);
	}
	if (channel->closing_endpoint)
		weft_endpoint_free(channel->closing_endpoint);
	channel->closing_endpoint = channel->endpoint;
	channel->endpoint = NULL;
}

static bool
has_closed(const struct control_channel *channel)
{
	struct weft_endpoint_info info = { .size = sizeof(info) };

	if (channel->closing_endpoint)
		weft_endpoint_info(channel->closing_endpoint, &info);
	return info.state != WEFT_STATE_CLOSING;
}

void
control_channel_finish(struct control_channel *channel)
{
	if (channel->role == ROLE_SERVER)
		await(channel, has_closed, "did not confirm the end");
}

void
control_channel_clear(struct control_channel *channel)
{
	channel->test_tag = 0;
	channel->connected = channel->ended = false;
	memset(&channel->control, 0, sizeof(channel->control));
}
