/* The traffic over Weft, through the public API alone: opening, slices and closing. */
#include "app/perf/carriers/weft_carrier.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "app/perf/control/control_channel.h"
#include "app/perf/run/counters.h"

#define BURST_BYTES (64 * KIB)

/* Shared out among a stream's endpoints, so that it drains quickly however many there are. */
#define STREAM_QUEUE_BYTES (256 * KIB)
#define STREAM_QUEUE_MIN_BYTES (2 * KIB)

/* Nothing else would hold back a stream of empty buffered sends, as they take no room. */
#define EMPTY_STREAM_WINDOW 16384u

#define ARENA_MIN_BYTES (4 * MIB)

/* Shared out among a remote end's endpoints, so that a peer cannot make it hold more. */
#define REMOTE_WINDOW_BYTES (512 * MIB)
#define WINDOW_MIN_BYTES (64 * KIB)
#define WINDOW_DEFAULT_BYTES (32 * MIB)

bool
weft_carrier_fail(struct weft_carrier *weft, const char *what, const char *why)
{
	return control_fail(weft->test->control, STATUS_FAILED, "the %s %s: %s",
			    role_names[weft->test->role], what, why);
}

/* Slices */

static void
carrier_prepare(struct carrier *carrier)
{
	weft_of(carrier)->settled_count = 0;
}

static bool
carrier_settled(struct carrier *carrier)
{
	struct weft_carrier *weft = weft_of(carrier);
	unsigned priority = weft->test->settings->priority;

	if (weft->completes)
		return weft->completions_awaited == 0;
	for (; weft->settled_count < weft->connection_count; weft->settled_count++) {
		struct weft_endpoint_info info = { .size = sizeof(info) };

		weft_endpoint_info(weft->connections[weft->settled_count].endpoint, &info);
		if (info.received[priority] != info.accepted[priority])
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
		.seed = ++weft->loss_seed * ROLES + weft->test->role,
	};
	int error = weft_link_impair(weft->test->link, &impairment);

	if (error < 0)
		weft_carrier_fail(weft, "cannot set the loss", strerror(-error));
}

uint64_t
weft_carrier_retransmissions(struct carrier *carrier)
{
	struct counters counters;

	counters_of_worker(&counters, weft_of(carrier)->worker);
	return counters_find(&counters, "retransmissions");
}

const struct weft_endpoint *
weft_carrier_endpoint(struct carrier *carrier, uint32_t index)
{
	struct weft_carrier *weft = weft_of(carrier);

	return index < weft->connection_count ? weft->connections[index].endpoint : NULL;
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

/* Removes this test's endpoints and arena from the control channel's worker. */
static void
return_worker(struct weft_carrier *weft)
{
	struct control *control = weft->test->control;
	void *region;
	size_t bytes;

	for (uint32_t i = 0; i < weft->connection_count; i++) {
		struct weft_endpoint *endpoint = weft->connections[i].endpoint;

		if (endpoint && control_failed(control))
			weft_reset(endpoint, control->reason.text);
		if (endpoint)
			weft_endpoint_free(endpoint);
	}
	/* The endpoints' messages have gone with them, so this does not wait. */
	if (weft->arena)
		weft_arena_detach(weft->worker, SECOND_NS, &region, &bytes);
	if (weft->test->role == ROLE_SERVER)
		control_channel_listen(weft->test->channel, NULL);
}

static void
carrier_destroy(struct carrier *carrier)
{
	struct weft_carrier *weft = weft_of(carrier);

	if (weft->test->channel)
		return_worker(weft);
	else
		weft_worker_destroy(weft->worker);
	free(weft->arena);
	free(weft->connections);
	free(weft->schedules);
	free(weft);
}

static const struct carrier_ops lean_ops = {
	.prepare = carrier_prepare,
	.start = weft_carrier_start,
	.turn = weft_carrier_lean_turn,
	.settled = carrier_settled,
	.destroy = carrier_destroy,
};

static const struct carrier_ops full_ops = {
	.prepare = carrier_prepare,
	.start = weft_carrier_start,
	.turn = weft_carrier_full_turn,
	.settled = carrier_settled,
	.destroy = carrier_destroy,
};

static uint32_t
window_of(const struct settings *settings)
{
	if (settings->window == 0 && settings->send == SEND_BUFFERED &&
	    settings_mean_size_bytes(settings) < 1)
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
	const struct settings *settings = weft->test->settings;
	uint32_t flags = settings->priority | mode_flags[settings->send];
	uint32_t mean_bytes = (uint32_t)settings_mean_size_bytes(settings);

	weft->paced_by_completions = settings->mode == MODE_STREAM && window_of(settings) > 0;
	weft->completes = weft->paced_by_completions || settings->send == SEND_DIRECT;
	if (weft->completes && settings->send != SEND_DIRECT)
		flags |= WEFT_NOTIFY;
	weft->burst_messages = MIN(settings->burst, BURST_BYTES / (mean_bytes + 1) + 1);
	for (unsigned i = 0; i < BURST_MAX; i++) {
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
	const struct settings *settings = weft->test->settings;
	struct weft_worker_options options = {
		.size = sizeof(options),
		.name = role_names[weft->test->role],
		.message_limit_bytes = MAX(settings->size_bytes, WEFT_MESSAGE_LIMIT_DEFAULT),
	};

	if (weft->test->channel)
		weft->worker = weft->test->channel->worker;
	else if (weft_worker_create(&options, &weft->worker) < 0)
		return weft_carrier_fail(weft, "cannot create a worker", weft_last_error());
	if (settings->send != SEND_BUFFERED)
		return true;

	/* One message is packed while the one before it goes out. */
	size_t bytes = ARENA_MIN_BYTES + 2 * (size_t)settings->size_bytes;

	weft->arena = malloc(bytes);

	int error = weft->arena ? weft_arena_attach(weft->worker, weft->arena, bytes) : -ENOMEM;

	return error == 0 || weft_carrier_fail(weft, "cannot attach an arena", strerror(-error));
}

static struct weft_endpoint_options
endpoint_options(const struct test_context *test)
{
	const struct settings *settings = test->settings;
	struct weft_endpoint_options options = {
		.size = sizeof(options),
		.timeout_ns = settings_timeout_ns(settings),
	};

	if (test->channel) {
		options.window_bytes =
			MIN(MAX(REMOTE_WINDOW_BYTES / settings->endpoints, WINDOW_MIN_BYTES),
			    WINDOW_DEFAULT_BYTES);
		options.queue_bytes = MIN(options.window_bytes, STREAM_QUEUE_BYTES);
	}
	if (settings->mode == MODE_STREAM && settings->endpoints > 1)
		options.queue_bytes =
			MAX(STREAM_QUEUE_BYTES / settings->endpoints, STREAM_QUEUE_MIN_BYTES);
	return options;
}

static bool
allocate_connections(struct weft_carrier *weft)
{
	const struct settings *settings = weft->test->settings;
	bool paced = settings->rate > 0 && traffic_initiates(settings, weft->test->role);

	weft->connections = calloc(settings->endpoints, sizeof(*weft->connections));
	if (paced)
		weft->schedules = calloc(settings->endpoints, sizeof(*weft->schedules));
	if (!weft->connections || (paced && !weft->schedules))
		return weft_carrier_fail(weft, "cannot create its endpoints", strerror(ENOMEM));
	weft->connection_count = settings->endpoints;
	for (uint32_t i = 0; i < settings->endpoints; i++) {
		sequence_init(&weft->connections[i].sequence, weft->traffic, i,
			      window_of(settings));
		weft->connections[i].inbox = traffic_inbox(weft->traffic, i);
	}
	return true;
}

static bool
listen_for_connections(struct weft_carrier *weft, uint16_t *port)
{
	const struct test_context *test = weft->test;
	struct weft_endpoint_options options = endpoint_options(test);

	if (test->channel)
		return control_channel_listen(test->channel, &options);

	int result = weft_listen(weft->worker, test->link, 0, &options);

	*port = MAX(result, 0);
	return result >= 0 || weft_carrier_fail(weft, "cannot listen", weft_last_error());
}

static bool
make_connections(struct weft_carrier *weft, uint16_t port)
{
	const struct test_context *test = weft->test;
	const struct control_channel *channel = test->channel;
	struct weft_endpoint_options options = endpoint_options(test);
	struct address_text server;

	if (!channel)
		server = address_format(test->server_address, port);
	options.connect_now = true;
	options.tag = channel ? channel->test_tag : 0;
	for (uint32_t i = 0; i < weft->connection_count; i++) {
		options.context = &weft->connections[i];
		options.channel = i + 1;
		if (weft_endpoint_create(weft->worker, test->link,
					 channel ? channel->peer : server.text, &options,
					 &weft->connections[i].endpoint) < 0)
			return weft_carrier_fail(weft, "cannot create an endpoint",
						 weft_last_error());
	}
	return true;
}

struct carrier *
weft_carrier_create(const struct test_context *test, struct traffic *traffic, uint16_t *port)
{
	const struct settings *settings = test->settings;
	bool lean = !test->channel && !settings->mix.count && settings->rate == 0;
	struct weft_carrier *weft = calloc(1, sizeof(*weft));

	if (!weft) {
		control_fail(test->control, STATUS_FAILED, "out of memory");
		return NULL;
	}
	weft->carrier.ops = lean ? &lean_ops : &full_ops;
	weft->test = test;
	weft->traffic = traffic;
	STAILQ_INIT(&weft->ready);
	prepare_messages(weft);
	if (!create_worker(weft) || !allocate_connections(weft) ||
	    !(test->role == ROLE_SERVER ? listen_for_connections(weft, port)
					: make_connections(weft, *port))) {
		carrier_destroy(&weft->carrier);
		return NULL;
	}
	return &weft->carrier;
}
