/* The arena, and what each call of weft.h returns when it is misused. */
#include <weft_counters.h>

#include "test/sim/scenario.h"

#define ARENA_BYTES (64 * KIB)

static void
arena_attaches_once_at_any_alignment_and_comes_back_as_it_was(void)
{
	struct party *party = connected_pair(ENDPOINT());
	struct weft_worker *worker = party->host->worker;
	const size_t least_bytes = 1 + WEFT_ARENA_OVERHEAD;
	char *memory = new_zeroed(world.seed + least_bytes);
	void *region;
	size_t bytes;

	expect_that(party_send(party, 1, WEFT_BUFFERED), ==, -ENOBUFS);
	expect_that(host_detach_arena(party->host, 0, &region, &bytes), ==, -ENOENT);
	expect_that(weft_arena_attach(worker, memory, 1), ==, -EINVAL);
	expect_that(weft_arena_attach(worker, NULL, ARENA_BYTES), ==, -EINVAL);
	expect_that(weft_arena_attach(worker, memory + world.seed, least_bytes), ==, 0);
	expect_that(weft_arena_attach(worker, memory, least_bytes), ==, -EBUSY);
	expect_that(party_send(party, 1, WEFT_BUFFERED), ==, 0);
	expect_that(host_detach_arena(party->host, SECOND_NS, &region, &bytes), ==, 0);
	expect(region == memory + world.seed && bytes == least_bytes);
	free(memory);
	close_cleanly(party);
}

static unsigned
fill_arena(struct party *party, uint32_t length)
{
	unsigned count = 0;
	int status;

	while ((status = party_send(party, length, WEFT_BUFFERED)) == 0)
		count++;
	expect_that(status, ==, -ENOBUFS);
	return count;
}

static void
buffered_sends_are_taken_while_connecting_until_the_arena_is_full(void)
{
	struct app *client = new_client(WORKER());
	struct party *party = party_connect(client, new_server(WORKER(), ENDPOINT())->host,
					    ENDPOINT(.queue_bytes = 1));
	uint32_t length = scaled_between(1, 10000);

	app_attach_arena(client, ARENA_BYTES);

	unsigned count = fill_arena(party, length);

	expect_that(count, >=, ARENA_BYTES / (length + WEFT_ARENA_OVERHEAD));
	expect_that(party_info(party).state, ==, WEFT_STATE_CONNECTING);
	for (unsigned i = 0; i < 1000; i++)
		expect_that(party_send(party, 0, WEFT_BUFFERED), ==, 0);
	run_for(10 * MS_NS);
	expect(party_delivered(party));
	/* Everything has merged again. */
	expect_that(party_send(party, ARENA_BYTES - WEFT_ARENA_OVERHEAD, WEFT_BUFFERED), ==, 0);
	close_cleanly(party);
}

static void
stalled_endpoint_holds_only_its_share_of_the_arena(void)
{
	struct app *client = new_client(WORKER());
	struct party *stalled = party_connect(client, host_add(DATAGRAM_BYTES),
					      ENDPOINT(.arena_share_bytes = ARENA_BYTES / 4));
	struct party *other = connected(client, new_server(WORKER(), ENDPOINT()), ENDPOINT());
	const uint32_t length = KIB - WEFT_ARENA_OVERHEAD;

	app_attach_arena(client, ARENA_BYTES);
	expect_that(fill_arena(stalled, length), ==, 16);
	expect_that(party_send(stalled, length, WEFT_BUFFERED | WEFT_HIGH), ==, -ENOBUFS);
	expect_that(fill_arena(other, length), >=, 48);
	run_for(MS_NS);
	party_free(stalled);
	expect_that(fill_arena(other, length), >=, 64);
}

static void
detach_repairs_loss_and_at_its_deadline_stays_attached(void)
{
	struct party *party = connected_pair(ENDPOINT());
	void *region;
	size_t bytes;

	app_attach_arena(party->app, ARENA_BYTES);
	fill_arena(party, 3000);
	party->host->cut_off = true;

	uint64_t start_ns = world.now_ns;

	expect_that(host_detach_arena(party->host, 10 * MS_NS, &region, &bytes), ==, -ETIMEDOUT);
	expect_that((world.now_ns - start_ns) / MS_NS, ==, 10);
	expect_that(weft_arena_attach(party->host->worker, &region, ARENA_BYTES), ==, -EBUSY);
	party->host->cut_off = false;
	party->host->path.loss = 0.2;
	expect_that(host_detach_arena(party->host, UINT64_MAX, &region, &bytes), ==, 0);
	memset(region, 0, bytes);
	expect_that(counter(party, "retransmissions"), >, 0);
	close_cleanly(party);
}

static void
detach_returns_when_the_peer_is_found_dead(void)
{
	struct party *party = connected_pair(ENDPOINT());
	void *region;
	size_t bytes;

	app_attach_arena(party->app, ARENA_BYTES);
	fill_arena(party, 3000);
	app_crash(party->peer->app);
	expect_that(host_detach_arena(party->host, 2 * TIMEOUT_NS, &region, &bytes), ==, 0);
	run_until(party->error == -ETIMEDOUT, MS_NS);
}

static void
full_queue_says_eagain_and_then_writable(void)
{
	struct party *party = connected_pair(ENDPOINT(.queue_bytes = 10000));
	unsigned count = 0;

	while (party_send(party, 1000, WEFT_COPY) == 0)
		count++;
	expect(count >= 9 && count <= 11 && party->out[WEFT_LOW].blocked);
	expect_that(party_send(party, 1000, WEFT_DIRECT), ==, -EAGAIN);
	expect_that(party_send(party, MIB, WEFT_HIGH), ==, 0);
	run_until(!party->out[WEFT_LOW].blocked, ROUND_TRIP_NS);
	expect_that(party_send(party, 1000, WEFT_COPY), ==, 0);
	close_cleanly(party);
}

static void
bad_message_is_refused_and_stops_its_burst(void)
{
	struct party *party = connected_pair(ENDPOINT());
	const struct iovec parts[WEFT_PARTS_MAX + 1] = { 0 };
	const struct iovec overflowing[] = { { NULL, SIZE_MAX }, { NULL, 2 } };
	const struct {
		struct weft_message message;
		int error;
	} cases[] = {
		{ { parts, 1, WEFT_BUFFERED | WEFT_DIRECT }, -EINVAL },
		{ { parts, 1, 2 * WEFT_NOTIFY }, -EINVAL },
		{ { parts, WEFT_PARTS_MAX + 1 }, -EINVAL },
		{ { overflowing, 2 }, -EMSGSIZE },
	};

	expect_that(weft_send_burst(party->endpoint, NULL, 0), ==, 0);
	expect_that(weft_send(party->endpoint, parts, (UINT64_C(1) << 32) + 1, 0), ==, -EMSGSIZE);
	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		const struct weft_message burst[] = { { 0 }, cases[i].message, { 0 } };

		expect_that(weft_send_burst(party->endpoint, &burst[1], 2), ==, cases[i].error);
		expect_that(weft_send_burst(party->endpoint, burst, 3), ==, 1);
		party_book(party, 0);
	}
	party->host->memory.failing = true;
	expect_that(party_send(party, MIB, WEFT_COPY), ==, -ENOMEM);
	party->host->memory.failing = false;
	close_cleanly(party);
}

static void
expect_error(int status, int error, const char *words)
{
	expect_that(status, ==, error);
	require(strstr(weft_last_error(), words), "\"%s\" does not say \"%s\"", weft_last_error(),
		words);
}

static void
bad_worker_options_are_named(void)
{
	struct host *host = host_add(DATAGRAM_BYTES);
	struct weft_worker *worker;
	const struct {
		struct weft_worker_options options;
		const char *words;
	} cases[] = {
		{ { .message_limit_bytes = WEFT_MESSAGE_LIMIT_MAX + 1 }, "message_limit_bytes" },
		{ { .message_limit_bytes = MIB, .budget_bytes = 2 * MIB - 1 }, "budget_bytes" },
		{ { .endpoint_limit = UINT32_MAX }, "endpoint_limit" },
	};

	for (size_t i = 0; i < RTE_DIM(cases); i++)
		expect_error(worker_create(&host->environment, &cases[i].options, &worker), -EINVAL,
			     cases[i].words);
	expect_that(host->memory.live_bytes, ==, 0);
}

static void
bad_endpoint_options_are_named(void)
{
	struct host *host = new_client(WORKER())->host;
	struct weft_endpoint *endpoint;
	const size_t size = sizeof(struct weft_endpoint_options);
	const struct {
		struct weft_endpoint_options options;
		const char *words;
	} cases[] = {
		{ { 0 }, "size" },
		{ { size, .timeout_ns = 10 * MS_NS - 1 }, "timeout_ns" },
		{ { size, .timeout_ns = 3600 * SECOND_NS + 1 }, "timeout_ns" },
		{ { size, .window_bytes = 64 * KIB - 1 }, "window_bytes" },
		{ { size, .window_bytes = 1024 * MIB + 1 }, "window_bytes" },
	};

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		expect_error(weft_listen(host->worker, &host->device.link, PORT, &cases[i].options),
			     -EINVAL, cases[i].words);
		expect_error(weft_endpoint_create(host->worker, &host->device.link,
						  host_address_text(host, PORT), &cases[i].options,
						  &endpoint),
			     -EINVAL, cases[i].words);
	}
	expect_error(weft_endpoint_create(host->worker, &host->device.link, "198.18.0.2", NULL,
					  &endpoint),
		     -EINVAL, "198.18.0.2");
	expect_that(host->device.port_count, ==, 0);
}

static void
ports_and_links_are_not_shared_by_accident(void)
{
	struct host *host = new_client(WORKER())->host;
	struct weft_link *link = &host->device.link;
	int port = weft_listen(host->worker, link, 0, NULL);

	expect_that(port, >, 0);
	expect_error(weft_listen(host->worker, link, port, NULL), -EADDRINUSE, "port");
	expect_error(weft_listen(new_client(WORKER())->host->worker, link, PORT, NULL), -EBUSY,
		     "worker");
	expect_that(weft_unlisten(host->worker, link, port), ==, 0);
	expect_that(host->device.port_count, ==, 0);
	expect_that(weft_unlisten(host->worker, link, port), ==, -ENOENT);
	expect_that(weft_listen(host->worker, link, port, NULL), ==, port);
}

static void
channel_and_endpoint_limit_refuse_a_create_until_there_is_room(void)
{
	struct app *client = new_client(WORKER(.endpoint_limit = 2));
	struct app *server = new_server(WORKER(), ENDPOINT());
	struct party *first = connected(client, server, ENDPOINT(.channel = 1));
	int status;

	party_try_connect(client, server->host, ENDPOINT(.channel = 1), &status);
	expect_error(status, -EEXIST, "channel");
	connected(client, server, ENDPOINT(.channel = 2));
	party_try_connect(client, server->host, ENDPOINT(.channel = 3), &status);
	expect_error(status, -ENOSPC, "limit");
	party_free(first);
	run_for(MS_NS);
	close_cleanly(connected(client, server, ENDPOINT(.channel = 1)));
}

static void
answer_to_incoming_is_good_only_until_a_poll_finds_the_flow_running(void)
{
	struct party *party = connected_pair(ENDPOINT());
	struct party *peer = party->peer;
	struct rule *rest = RULE(HOLD, .types = TYPE(WIRE_MORE));
	char buffer[5000];

	expect_that(weft_receive_pieces(peer->endpoint, WEFT_LOW), ==, -EINVAL);
	expect_that(party_send(party, sizeof(buffer), WEFT_COPY), ==, 0);
	run_for(ROUND_TRIP_NS);
	expect_that(peer->in[WEFT_LOW].intake, ==, INTAKE_WHOLE);
	expect_that(weft_receive_into(peer->endpoint, WEFT_LOW, buffer), ==, -EINVAL);
	expect_that(weft_receive_pieces(peer->endpoint, WEFT_LOW), ==, -EINVAL);
	network_release(rest);
	close_cleanly(party);
}

/* Sends messages that share a packet, and polls the peer's worker past the model. */
static void
poll_by_hand(struct party *sender, struct weft_event *events, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		expect_that(party_send(sender, 300, WEFT_COPY), ==, 0);
	run_until(!TAILQ_EMPTY(&sender->peer_host->device.inbox), ROUND_TRIP_NS);
	expect_that(weft_poll(sender->peer_host->worker, events, count), ==, count);
}

static void
retain_without_memory_changes_nothing(void)
{
	struct party *party = connected_pair(ENDPOINT());
	struct host *host = party->peer_host;
	struct weft_event event;

	poll_by_hand(party, &event, 1);

	const void *data = event.data;

	host->memory.failing = true;
	expect_that(weft_retain(&event), ==, -ENOMEM);
	expect(event.data == data);
	host->memory.failing = false;
	expect_that(weft_retain(&event), ==, 0);
	run_for(MS_NS);
	expect_that(party_info(party).consumed[WEFT_LOW], ==, 0);
}

static void
long_message_without_memory_fails_both_sides_by_name(void)
{
	struct party *party = connected_pair(ENDPOINT());

	party->peer->allowed_error = -ENOMEM;
	expect_that(party_send(party, MIB, WEFT_DIRECT), ==, 0);
	run_until(party->peer->in[WEFT_LOW].intake, ROUND_TRIP_NS);
	party->peer_host->memory.failing = true;
	run_until(party->error && party->peer->error, MS_NS);
	expect(strstr(party->reason, "out of memory"));
}

static void
info_and_counters_fill_only_the_room_they_are_given(void)
{
	struct party *party = connected_pair(ENDPOINT(.channel = 5));
	struct weft_endpoint_info info = party_info(party);
	struct weft_counter counters[2] = { 0 };

	expect(strcmp(info.peer, "198.18.0.2:7400") == 0 && info.channel == 5);
	info = (struct weft_endpoint_info){ .size = offsetof(struct weft_endpoint_info, channel) };
	expect_that(weft_endpoint_info(party->endpoint, &info), ==, 0);
	expect(info.state == WEFT_STATE_CONNECTED && info.channel == 0);
	info.size = 0;
	expect_that(weft_endpoint_info(party->endpoint, &info), ==, -EINVAL);
	expect_that(weft_worker_counters(party->host->worker, counters, 1), >, 2);
	expect(counters[0].name && !counters[1].name);
}

static void
oldest_retained_message_holds_back_the_consumed_count(void)
{
	struct party *party = connected_pair(ENDPOINT());
	struct weft_event events[4];

	poll_by_hand(party, events, RTE_DIM(events));
	party->peer->in[WEFT_LOW].finished = RTE_DIM(events);
	expect_that(weft_retain(&events[3]), ==, 0);
	expect_that(weft_retain(&events[1]), ==, 0);
	run_for(ROUND_TRIP_NS);
	expect_that(party_info(party).consumed[WEFT_LOW], <=, 1);
	weft_release(party->peer->endpoint, events[1].data);
	run_for(TIMEOUT_NS);
	expect_that(party_info(party).consumed[WEFT_LOW], ==, 3);
	weft_release(party->peer->endpoint, events[3].data);
	run_for(ROUND_TRIP_NS);
	expect_that(party_info(party).consumed[WEFT_LOW], ==, 4);
}

static void
freed_endpoint_keeps_its_data_and_ignores_calls_until_the_next_poll(void)
{
	struct party *party = connected_pair(ENDPOINT());
	struct weft_endpoint *endpoint = party->peer->endpoint;
	struct weft_event events[2];
	char copies[2][300];

	poll_by_hand(party, events, RTE_DIM(events));
	expect_that(weft_retain(&events[0]), ==, 0);
	for (unsigned i = 0; i < 2; i++)
		memcpy(copies[i], events[i].data, sizeof(copies[i]));
	party_free(party->peer);
	weft_progress(party->peer_host->worker);
	weft_release(endpoint, events[0].data);
	weft_pause(endpoint, WEFT_LOW);
	weft_resume(endpoint, WEFT_LOW);
	expect(weft_retain(&events[1]) < 0 && weft_receive_pieces(endpoint, WEFT_LOW) < 0);
	expect(weft_close(endpoint) < 0 && weft_confirm(endpoint) < 0);
	for (unsigned i = 0; i < 2; i++)
		expect(memcmp(copies[i], events[i].data, sizeof(copies[i])) == 0);
	run_until(party->error, ROUND_TRIP_NS);
	expect_that(party_info(party).consumed[WEFT_LOW], ==, 0);
}

/* Each seed has an arena or none, and a share or none. */
static void
empty_buffered_sends_are_bounded_and_resume(void)
{
	uint64_t arena_bytes = world.seed % 2 * ARENA_BYTES;
	uint64_t share_bytes = world.seed / 2 % 2 ? 4 * KIB : ARENA_BYTES;
	struct party *party = connected_pair(
		ENDPOINT(.queue_bytes = 8 * KIB,
			 .arena_share_bytes = share_bytes < ARENA_BYTES ? share_bytes : 0));
	uint64_t most = (MIN(arena_bytes, share_bytes) + 8 * KIB) / WEFT_ARENA_OVERHEAD;

	if (arena_bytes)
		app_attach_arena(party->app, arena_bytes);
	for (unsigned round = 0; round < 2; round++) {
		for (uint64_t i = 0; i < most; i++)
			expect_that(party_send(party, 0, WEFT_BUFFERED), ==, 0);
		expect_that(party_send(party, 0, WEFT_BUFFERED), ==, -ENOBUFS);
		run_until(party_delivered(party), SECOND_NS);
	}
	close_cleanly(party);
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(arena_attaches_once_at_any_alignment_and_comes_back_as_it_was, 16),
		SCENARIO(buffered_sends_are_taken_while_connecting_until_the_arena_is_full, 20),
		SCENARIO(stalled_endpoint_holds_only_its_share_of_the_arena, 4),
		SCENARIO(detach_repairs_loss_and_at_its_deadline_stays_attached, 4),
		SCENARIO(detach_returns_when_the_peer_is_found_dead, 1),
		SCENARIO(full_queue_says_eagain_and_then_writable, 1),
		SCENARIO(bad_message_is_refused_and_stops_its_burst, 1),
		SCENARIO(bad_worker_options_are_named, 1),
		SCENARIO(bad_endpoint_options_are_named, 1),
		SCENARIO(ports_and_links_are_not_shared_by_accident, 1),
		SCENARIO(channel_and_endpoint_limit_refuse_a_create_until_there_is_room, 1),
		SCENARIO(answer_to_incoming_is_good_only_until_a_poll_finds_the_flow_running, 1),
		SCENARIO(retain_without_memory_changes_nothing, 1),
		SCENARIO(long_message_without_memory_fails_both_sides_by_name, 1),
		SCENARIO(info_and_counters_fill_only_the_room_they_are_given, 1),
		SCENARIO(oldest_retained_message_holds_back_the_consumed_count, 1),
		SCENARIO(freed_endpoint_keeps_its_data_and_ignores_calls_until_the_next_poll, 1),
		SCENARIO(empty_buffered_sends_are_bounded_and_resume, 4),
	};

	return scenarios_run("calls", scenarios, RTE_DIM(scenarios));
}
