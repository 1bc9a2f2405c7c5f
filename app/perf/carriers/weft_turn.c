/* Sending and receiving over Weft. Where a function takes `full`, that is a constant. */
#include "app/perf/carriers/weft_carrier.h"

#include <errno.h>
#include <sys/param.h>

#include "app/perf/control/control_channel.h"

#define CACHED_CONNECTIONS 256

/* NULL without a fixed rate. */
static ALWAYS_INLINE struct schedule *
schedule_of(struct weft_carrier *weft, const struct test_connection *connection, bool full)
{
	return full && weft->schedules ? &weft->schedules[connection - weft->connections] : NULL;
}

/* Sending */

static ALWAYS_INLINE uint64_t
sendable(struct weft_carrier *weft, const struct test_connection *connection, bool full)
{
	const struct schedule *schedule = schedule_of(weft, connection, full);

	return schedule ? MIN(connection->sequence.due, schedule->backlog)
			: connection->sequence.due;
}

static ALWAYS_INLINE void
list_if_due(struct weft_carrier *weft, struct test_connection *connection, bool full)
{
	if (sendable(weft, connection, full) > 0 && connection->state == SENDER_IDLE) {
		connection->state = SENDER_READY;
		STAILQ_INSERT_TAIL(&weft->ready, connection, next_ready);
	}
}

/* Queues the messages that are due. Any left for a later turn still count from their due time. */
static void
offer(struct weft_carrier *weft)
{
	uint64_t count = pace_count_before(&weft->pace, weft_now_ns(), weft->traffic->deadline_ns);

	for (unsigned i = 0; i < SENDS_PER_TURN && weft->offered < count; i++, weft->offered++) {
		weft->schedules[weft->next_offer].backlog++;
		list_if_due(weft, &weft->connections[weft->next_offer], true);
		if (++weft->next_offer == weft->connection_count)
			weft->next_offer = 0;
	}
}

/* The pattern never changes, so a direct send's memory is good until its completion and beyond. */
static ALWAYS_INLINE int
send_burst(struct weft_carrier *weft, struct test_connection *connection, bool full)
{
	struct traffic *traffic = weft->traffic;
	struct schedule *schedule = schedule_of(weft, connection, full);
	struct message_sequence *sequence = &connection->sequence;
	uint32_t count = MIN(weft->burst_messages, PAYLOAD_POSITIONS - sequence->send_position);
	bool mixed = full && traffic->sizes_bytes;

	count = MIN(count, sendable(weft, connection, full));
	for (uint32_t i = 0; i < count; i++)
		weft->parts[i].iov_base =
			payload_at(&traffic->payload, sequence->send_position + i);
	for (uint32_t i = 0; mixed && i < count; i++)
		weft->parts[i].iov_len = traffic->sizes_bytes[sequence->send_position + i];
	for (uint32_t i = 0; weft->paced_by_completions && i < count; i++)
		weft->messages[i].context = connection;

	int accepted = weft_send_burst(connection->endpoint, weft->messages, count);

	if (accepted <= 0)
		return accepted;
	sequence_sent(sequence, traffic, accepted);
	weft->completions_awaited += weft->completes ? accepted : 0;
	for (int i = 0; mixed && i < accepted; i++)
		traffic->tally.sent_bytes += weft->parts[i].iov_len;
	if (schedule)
		schedule->backlog -= accepted;
	return accepted;
}

static ALWAYS_INLINE void
send_due(struct weft_carrier *weft, bool full)
{
	for (unsigned sent = 0; sent < SENDS_PER_TURN && !STAILQ_EMPTY(&weft->ready);) {
		struct test_connection *connection = STAILQ_FIRST(&weft->ready);
		int accepted = send_burst(weft, connection, full);

		/* The arena makes room by itself, and a failed endpoint's event says why. */
		if (accepted == -ENOBUFS || accepted == -ENOTCONN)
			return;
		STAILQ_REMOVE_HEAD(&weft->ready, next_ready);
		connection->state = accepted == -EAGAIN ? SENDER_BLOCKED : SENDER_IDLE;
		if (accepted == -EAGAIN)
			continue;
		if (accepted < 0) {
			weft_carrier_fail(weft, "cannot send", strerror(-accepted));
			return;
		}
		sent += accepted;
		list_if_due(weft, connection, full);
	}
}

void
weft_carrier_start(struct carrier *carrier, uint64_t now_ns)
{
	struct weft_carrier *weft = weft_of(carrier);

	if (weft->schedules) {
		weft->pace = pace_begin(weft->test->settings, now_ns);
		weft->offered = weft->next_offer = 0;
	}
	for (uint32_t i = 0; i < weft->connection_count; i++) {
		if (weft->schedules)
			weft->schedules[i] = (struct schedule){ .next_answer = i };
		sequence_start(&weft->connections[i].sequence, now_ns);
		list_if_due(weft, &weft->connections[i], true);
	}
}

/* Events */

static ALWAYS_INLINE void
on_message(struct weft_carrier *weft, const struct weft_event *event, bool full)
{
	struct traffic *traffic = weft->traffic;
	struct test_connection *connection = event->context;
	struct schedule *schedule = schedule_of(weft, connection, full);
	struct message_sequence *sequence = &connection->sequence;

	if (full && traffic->sizes_bytes) {
		traffic->payload.size_bytes = traffic->sizes_bytes[sequence->receive_position];
		traffic->tally.received_bytes += event->length;
	}
	if (schedule && sequence->asked_ns) {
		sequence->asked_ns[sequence->oldest] =
			pace_due_ns(&weft->pace, schedule->next_answer);
		schedule->next_answer += weft->connection_count;
	}
	/* A message that fits a packet comes in place. Raw pays for a copy, so this does too. */
	sequence_received(sequence, traffic, connection->inbox, event->data, event->length,
			  event->number == connection->next_number++);
	list_if_due(weft, connection, full);
}

/* A send that failed needs no handling: its endpoint's failure follows. */
static ALWAYS_INLINE void
on_sent(struct weft_carrier *weft, const struct weft_event *event, bool full)
{
	weft->completions_awaited--;
	if (weft->paced_by_completions) {
		struct test_connection *connection = event->context;

		connection->sequence.due++;
		list_if_due(weft, connection, full);
	}
}

static void
on_incoming(struct weft_carrier *weft, const struct weft_event *event)
{
	struct test_connection *connection = event->context;

	/* A message that is too long is left to arrive in the worker's memory, and counted then. */
	if (event->total <= weft->test->settings->size_bytes && weft->traffic->inbox_stride_bytes)
		weft_receive_into(event->endpoint, event->priority, connection->inbox);
}

/* Connects arrive in any order; the channel says which of the client's connections this is. */
static void
on_accepted(struct weft_carrier *weft, struct weft_endpoint *endpoint)
{
	struct weft_endpoint_info info = { .size = sizeof(info) };

	weft_endpoint_info(endpoint, &info);

	uint32_t index = info.channel - 1;

	if (index >= weft->connection_count || weft->connections[index].endpoint) {
		weft_endpoint_free(endpoint);
		weft_carrier_fail(weft, "accepted a connection", "the client did not make it");
		return;
	}
	weft->connections[index].endpoint = endpoint;
	weft_endpoint_set_context(endpoint, &weft->connections[index]);
	weft->connected_count++;
}

static void
on_other_event(struct weft_carrier *weft, const struct weft_event *event)
{
	struct test_connection *connection = event->context;

	switch (event->type) {
	case WEFT_EVENT_INCOMING:
		on_incoming(weft, event);
		break;
	case WEFT_EVENT_WRITABLE:
		if (connection->state == SENDER_BLOCKED)
			connection->state = SENDER_IDLE;
		list_if_due(weft, connection, true);
		break;
	case WEFT_EVENT_ACCEPTED:
		on_accepted(weft, event->endpoint);
		break;
	case WEFT_EVENT_CONNECTED:
		weft->connected_count++;
		break;
	case WEFT_EVENT_END:
		weft_confirm(event->endpoint);
		break;
	case WEFT_EVENT_CLOSED:
		weft->closed_count++;
		break;
	case WEFT_EVENT_FAILED:
		weft_carrier_fail(weft, "lost a connection", event->data);
		break;
	default:
		break;
	}
}

static ALWAYS_INLINE void
take_events(struct weft_carrier *weft, bool full)
{
	struct control_channel *channel = full ? weft->test->channel : NULL;
	int count = weft_poll(weft->worker, weft->events, EVENTS_PER_POLL);

	traffic_begin_burst(weft->traffic);
	for (int i = 0; weft->connection_count > CACHED_CONNECTIONS && i < count; i++)
		__builtin_prefetch(weft->events[i].context);
	for (int i = 0; i < count; i++) {
		const struct weft_event *event = &weft->events[i];

		if (channel && event->context == channel && !control_channel_handle(channel, event))
			continue;
		if (event->type == WEFT_EVENT_MESSAGE)
			on_message(weft, event, full);
		else if (event->type == WEFT_EVENT_SENT)
			on_sent(weft, event, full);
		else
			on_other_event(weft, event);
	}
}

void
weft_carrier_poll(struct carrier *carrier)
{
	take_events(weft_of(carrier), true);
}

void
weft_carrier_lean_turn(struct carrier *carrier)
{
	struct weft_carrier *weft = weft_of(carrier);

	take_events(weft, false);
	if (weft->traffic->sending)
		send_due(weft, false);
}

void
weft_carrier_full_turn(struct carrier *carrier)
{
	struct weft_carrier *weft = weft_of(carrier);

	weft_carrier_poll(carrier);
	if (!weft->traffic->sending)
		return;
	if (weft->schedules)
		offer(weft);
	send_due(weft, true);
}
