/* The traffic over Weft, through the public API alone. */
#include "carrier.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>

#include <weft_counters.h>

/* A poll has room for the completions of one turn's sends, and for as many messages again. */
#define SENDS_PER_TURN 512u
#define EVENTS_PER_POLL (2 * SENDS_PER_TURN)

#define BURST_MESSAGES 128u
#define BURST_BYTES (64 * KIB)

/* Shared out among a stream's endpoints, so that it drains quickly however many there are. */
#define STREAM_QUEUE_BYTES (256 * KIB)
#define STREAM_QUEUE_MIN_BYTES (2 * KIB)

/* Nothing else would hold back a stream of empty buffered sends, as they take no room. */
#define EMPTY_STREAM_WINDOW 16384u

#define ARENA_MIN_BYTES (4 * MIB)

#define COUNTERS_MAX 256
#define CACHED_CONNECTIONS 256

enum sender_state {
	SENDER_IDLE,
	SENDER_READY, /* in the ready list */
	SENDER_BLOCKED, /* until WEFT_EVENT_WRITABLE */
};

struct connection {
	struct lane lane;
	struct weft_endpoint *endpoint;
	uint8_t *inbox;
	uint64_t next_number;
	STAILQ_ENTRY(connection) next_ready;
	enum sender_state state;
};

struct weft_carrier {
	struct carrier carrier;
	const struct station *station;
	struct traffic *traffic;
	struct weft_worker *worker;
	void *arena;
	struct connection *connections;
	uint32_t connection_count;
	uint32_t connected_count;
	uint32_t settled_count;
	uint32_t closed_count;
	STAILQ_HEAD(, connection) ready; /* those with messages due */
	uint64_t completions_awaited;
	uint64_t loss_seed;
	uint32_t burst_messages;
	bool completes; /* each send has a WEFT_EVENT_SENT */
	bool paced_by_completions; /* a stream with a window */
	struct iovec parts[BURST_MESSAGES];
	struct weft_message messages[BURST_MESSAGES];
	struct weft_event events[EVENTS_PER_POLL];
};

static struct weft_carrier *
weft_of(struct carrier *carrier)
{
	return (struct weft_carrier *)carrier;
}

static bool
fail(struct weft_carrier *weft, const char *what, const char *why)
{
	return control_fail(weft->station->control, STATUS_FAILED, "the %s %s: %s",
			    role_names[weft->station->role], what, why);
}

/* Sending */

static inline void
list_if_due(struct weft_carrier *weft, struct connection *connection)
{
	if (connection->lane.due > 0 && connection->state == SENDER_IDLE) {
		connection->state = SENDER_READY;
		STAILQ_INSERT_TAIL(&weft->ready, connection, next_ready);
	}
}

/* The pattern never changes, so a direct send's memory is good until its completion and beyond. */
static int
send_burst(struct weft_carrier *weft, struct connection *connection)
{
	struct lane *lane = &connection->lane;
	uint32_t count = MIN(weft->burst_messages, PAYLOAD_POSITIONS - lane->send_position);

	count = MIN(count, lane->due);
	for (uint32_t i = 0; i < count; i++)
		weft->parts[i].iov_base =
			payload_at(&weft->traffic->payload, lane->send_position + i);
	for (uint32_t i = 0; weft->paced_by_completions && i < count; i++)
		weft->messages[i].context = connection;

	int accepted = weft_send_burst(connection->endpoint, weft->messages, count);

	if (accepted > 0) {
		lane_sent(lane, weft->traffic, accepted);
		weft->completions_awaited += weft->completes ? accepted : 0;
	}
	return accepted;
}

static void
send_due(struct weft_carrier *weft)
{
	for (unsigned sent = 0; sent < SENDS_PER_TURN && !STAILQ_EMPTY(&weft->ready);) {
		struct connection *connection = STAILQ_FIRST(&weft->ready);
		int accepted = send_burst(weft, connection);

		/* The arena makes room by itself, and a failed endpoint's event gives the reason.
		 */
		if (accepted == -ENOBUFS || accepted == -ENOTCONN)
			return;
		STAILQ_REMOVE_HEAD(&weft->ready, next_ready);
		connection->state = accepted == -EAGAIN ? SENDER_BLOCKED : SENDER_IDLE;
		if (accepted == -EAGAIN)
			continue;
		if (accepted < 0) {
			fail(weft, "cannot send", strerror(-accepted));
			return;
		}
		sent += accepted;
		list_if_due(weft, connection);
	}
}

/* Events */

static inline void
on_message(struct weft_carrier *weft, const struct weft_event *event)
{
	struct connection *connection = event->context;

	/* A message that fits a packet comes in place. Raw pays for a copy, so this does too. */
	lane_received(&connection->lane, weft->traffic, connection->inbox, event->data,
		      event->length, event->number == connection->next_number++);
	list_if_due(weft, connection);
}

/* A send that failed needs no handling: its endpoint's failure follows. */
static inline void
on_sent(struct weft_carrier *weft, const struct weft_event *event)
{
	weft->completions_awaited--;
	if (weft->paced_by_completions) {
		struct connection *connection = event->context;

		connection->lane.due++;
		list_if_due(weft, connection);
	}
}

static void
on_incoming(struct weft_carrier *weft, const struct weft_event *event)
{
	struct connection *connection = event->context;

	/* One of the wrong length is left to arrive in the worker's memory, and counted then. */
	if (event->total == weft->traffic->payload.size_bytes && weft->traffic->inbox_stride_bytes)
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
		fail(weft, "accepted a connection", "the client did not make it");
		return;
	}
	weft->connections[index].endpoint = endpoint;
	weft_endpoint_set_context(endpoint, &weft->connections[index]);
	weft->connected_count++;
}

static void
on_other_event(struct weft_carrier *weft, const struct weft_event *event)
{
	struct connection *connection = event->context;

	switch (event->type) {
	case WEFT_EVENT_INCOMING:
		on_incoming(weft, event);
		break;
	case WEFT_EVENT_WRITABLE:
		if (connection->state == SENDER_BLOCKED)
			connection->state = SENDER_IDLE;
		list_if_due(weft, connection);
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
		fail(weft, "lost a connection", event->data);
		break;
	default:
		break;
	}
}

static void
carrier_turn(struct carrier *carrier)
{
	struct weft_carrier *weft = weft_of(carrier);
	int count = weft_poll(weft->worker, weft->events, EVENTS_PER_POLL);

	traffic_begin_burst(weft->traffic);
	for (int i = 0; weft->connection_count > CACHED_CONNECTIONS && i < count; i++)
		__builtin_prefetch(weft->events[i].context);
	for (int i = 0; i < count; i++) {
		const struct weft_event *event = &weft->events[i];

		if (event->type == WEFT_EVENT_MESSAGE)
			on_message(weft, event);
		else if (event->type == WEFT_EVENT_SENT)
			on_sent(weft, event);
		else
			on_other_event(weft, event);
	}
	if (weft->traffic->sending)
		send_due(weft);
}

/* Slices */

static void
carrier_prepare(struct carrier *carrier)
{
	weft_of(carrier)->settled_count = 0;
}

static void
carrier_start(struct carrier *carrier, uint64_t now_ns)
{
	struct weft_carrier *weft = weft_of(carrier);

	for (uint32_t i = 0; i < weft->connection_count; i++) {
		lane_start(&weft->connections[i].lane, now_ns);
		list_if_due(weft, &weft->connections[i]);
	}
}

static bool
carrier_settled(struct carrier *carrier)
{
	struct weft_carrier *weft = weft_of(carrier);

	if (weft->completes)
		return weft->completions_awaited == 0;
	for (; weft->settled_count < weft->connection_count; weft->settled_count++) {
		struct weft_endpoint_info info = { .size = sizeof(info) };

		weft_endpoint_info(weft->connections[weft->settled_count].endpoint, &info);
		if (info.received[WEFT_LOW] != info.accepted[WEFT_LOW])
			return false;
	}
	return true;
}

void
weft_carrier_set_loss(struct carrier *carrier, double loss)
{
	struct weft_carrier *weft = weft_of(carrier);
	/* With one seed, every slice and both ends would lose the same packets. */
	struct weft_impairment impairment = {
		.size = sizeof(impairment),
		.loss = loss,
		.seed = ++weft->loss_seed * ROLES + weft->station->role,
	};
	int error = weft_link_impair(weft->station->link, &impairment);

	if (error < 0)
		fail(weft, "cannot set the loss", strerror(-error));
}

uint64_t
weft_carrier_retransmissions(struct carrier *carrier)
{
	struct weft_counter counters[COUNTERS_MAX];
	unsigned count = weft_worker_counters(weft_of(carrier)->worker, counters, COUNTERS_MAX);

	for (unsigned i = 0; i < MIN(count, COUNTERS_MAX); i++)
		if (strcmp(counters[i].name, "retransmissions") == 0)
			return counters[i].value;
	return 0;
}

/* Opening and closing */

bool
weft_carrier_connected(struct carrier *carrier)
{
	return weft_of(carrier)->connected_count == weft_of(carrier)->connection_count;
}

void
weft_carrier_close(struct carrier *carrier)
{
	struct weft_carrier *weft = weft_of(carrier);

	for (uint32_t i = 0; i < weft->connection_count; i++)
		weft_close(weft->connections[i].endpoint);
}

bool
weft_carrier_closed(struct carrier *carrier)
{
	return weft_of(carrier)->closed_count == weft_of(carrier)->connection_count;
}

static void
carrier_destroy(struct carrier *carrier)
{
	struct weft_carrier *weft = weft_of(carrier);

	if (weft->worker)
		weft_worker_destroy(weft->worker);
	free(weft->arena);
	free(weft->connections);
	free(weft);
}

static const struct carrier_ops weft_ops = {
	.prepare = carrier_prepare,
	.start = carrier_start,
	.turn = carrier_turn,
	.settled = carrier_settled,
	.destroy = carrier_destroy,
};

static uint32_t
window_of(const struct settings *settings)
{
	if (settings->window == 0 && settings->send == SEND_BUFFERED && settings->size_bytes == 0)
		return howmany(EMPTY_STREAM_WINDOW, settings->endpoints);
	return settings->window;
}

static void
prepare_messages(struct weft_carrier *weft)
{
	static const uint32_t mode_flags[] = {
		[SEND_COPY] = WEFT_COPY,
		[SEND_BUFFERED] = WEFT_BUFFERED,
		[SEND_DIRECT] = WEFT_DIRECT,
	};
	const struct settings *settings = weft->station->settings;
	uint32_t flags = WEFT_LOW | mode_flags[settings->send];

	weft->paced_by_completions = settings->mode == MODE_STREAM && window_of(settings) > 0;
	weft->completes = weft->paced_by_completions || settings->send == SEND_DIRECT;
	if (weft->completes && settings->send != SEND_DIRECT)
		flags |= WEFT_NOTIFY;
	weft->burst_messages = MIN(BURST_MESSAGES, BURST_BYTES / (settings->size_bytes + 1) + 1);
	for (unsigned i = 0; i < BURST_MESSAGES; i++) {
		weft->parts[i].iov_len = settings->size_bytes;
		weft->messages[i] = (struct weft_message){
			.parts = &weft->parts[i],
			.part_count = 1,
			.flags = flags,
		};
	}
}

static bool
create_worker(struct weft_carrier *weft)
{
	const struct settings *settings = weft->station->settings;
	struct weft_worker_options options = {
		.size = sizeof(options),
		.message_limit_bytes = MAX(settings->size_bytes, WEFT_MESSAGE_LIMIT_DEFAULT),
	};

	if (weft_worker_create(&options, &weft->worker) < 0)
		return fail(weft, "cannot create a worker", weft_last_error());
	if (settings->send != SEND_BUFFERED)
		return true;

	/* One message is packed while the one before it goes out. */
	size_t bytes = ARENA_MIN_BYTES + 2 * (size_t)settings->size_bytes;

	weft->arena = malloc(bytes);

	int error = weft->arena ? weft_arena_attach(weft->worker, weft->arena, bytes) : -ENOMEM;

	return error == 0 || fail(weft, "cannot attach an arena", strerror(-error));
}

static bool
create_connections(struct weft_carrier *weft, uint16_t *port)
{
	const struct station *station = weft->station;
	const struct settings *settings = station->settings;
	struct weft_endpoint_options options = {
		.size = sizeof(options),
		.timeout_ns = settings_timeout_ns(settings),
	};
	char server[WEFT_ADDRESS_TEXT_BYTES];

	weft->connection_count = settings->endpoints;
	weft->connections = calloc(settings->endpoints, sizeof(*weft->connections));
	if (!weft->connections)
		return fail(weft, "cannot create its endpoints", strerror(ENOMEM));
	for (uint32_t i = 0; i < settings->endpoints; i++) {
		lane_init(&weft->connections[i].lane, weft->traffic, i, window_of(settings));
		weft->connections[i].inbox = traffic_inbox(weft->traffic, i);
	}
	if (station->role == ROLE_SERVER) {
		int result = weft_listen(weft->worker, station->link, 0, &options);

		*port = MAX(result, 0);
		return result >= 0 || fail(weft, "cannot listen", weft_last_error());
	}

	snprintf(server, sizeof(server), "%s:%d", station->server_address, *port);
	options.connect_now = true;
	if (settings->mode == MODE_STREAM && settings->endpoints > 1)
		options.queue_bytes =
			MAX(STREAM_QUEUE_BYTES / settings->endpoints, STREAM_QUEUE_MIN_BYTES);
	for (uint32_t i = 0; i < settings->endpoints; i++) {
		options.context = &weft->connections[i];
		options.channel = i + 1;
		if (weft_endpoint_create(weft->worker, station->link, server, &options,
					 &weft->connections[i].endpoint) < 0)
			return fail(weft, "cannot create an endpoint", weft_last_error());
	}
	return true;
}

struct carrier *
weft_carrier_create(const struct station *station, struct traffic *traffic, uint16_t *port)
{
	struct weft_carrier *weft = calloc(1, sizeof(*weft));

	if (!weft) {
		control_fail(station->control, STATUS_FAILED, "out of memory");
		return NULL;
	}
	weft->carrier.ops = &weft_ops;
	weft->station = station;
	weft->traffic = traffic;
	STAILQ_INIT(&weft->ready);
	prepare_messages(weft);
	if (!create_worker(weft) || !create_connections(weft, port)) {
		carrier_destroy(&weft->carrier);
		return NULL;
	}
	return &weft->carrier;
}
