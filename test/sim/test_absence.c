/* Workers that run seldom, or for a while not at all. */
#include <string.h>

#include "test/sim/scenario.h"

#define CROWD 3000

static struct party *crowd[CROWD];

static void
dial_crowd(struct app *client, struct host *server, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		crowd[i] = party_connect(client, server, ENDPOINT(.channel = i + 1));
		expect_that(party_send(crowd[i], 1, WEFT_COPY), ==, 0);
	}
}

static void
await_crowd(unsigned count, uint64_t limit_ns)
{
	uint64_t start_ns = world.now_ns;

	for (unsigned i = 0; i < count; i++)
		run_until(party_delivered(crowd[i]), start_ns + limit_ns - world.now_ns);
}

/* Odd seeds make the acceptor slow, and even ones the connector. */
static void
side_that_leaves_after_an_empty_poll_serves_a_crowd(void)
{
	struct app *sides[] = { new_client(WORKER()), new_server(WORKER(), ENDPOINT()) };

	sides[world.seed % 2]->tick_ns = 100 * MS_NS;
	dial_crowd(sides[0], sides[1]->host, CROWD);
	await_crowd(CROWD, TIMEOUT_NS / 2);
}

/* Its events take longer than the timeout in all, but each poll's take far less. */
static void
acceptor_that_is_slow_over_its_events_serves_a_crowd(void)
{
	struct app *server = new_server(WORKER(), ENDPOINT());

	server->event_capacity = EVENTS_MAX;
	server->event_ns = 2 * MS_NS;
	dial_crowd(new_client(WORKER()), server->host, CROWD);
	await_crowd(CROWD, 3 * TIMEOUT_NS);
}

static void
poll_without_events_reads_128_bursts_and_no_more(void)
{
	struct party *party = connected_pair(ENDPOINT());
	struct host *host = party->peer_host;
	struct rule *keepalive = RULE(RECORD, .to = host, .limit = 1);
	struct weft_event event;

	run_until(keepalive->count, TIMEOUT_NS);
	run_for(MS_NS);
	host_freeze(host, SECOND_NS);
	for (unsigned i = 0; i < 200 * DEVICE_BURST; i++) {
		const struct packet *packet = TAILQ_FIRST(&keepalive->kept);

		network_inject(packet_new(packet, packet->data, packet->length), 0);
	}
	run_for(MS_NS);

	uint64_t before = host->device.counters[LINK_PACKETS_RECEIVED];

	expect_that(weft_poll(host->worker, &event, 1), ==, 0);
	expect_that(host->device.counters[LINK_PACKETS_RECEIVED] - before, ==, 128 * DEVICE_BURST);
	weft_progress(host->worker);
	expect(TAILQ_EMPTY(&host->device.inbox));
}

static void
retries_thin_out_while_a_peer_does_not_answer(void)
{
	struct app *server = new_server(WORKER(), ENDPOINT());

	host_freeze(server->host, 2 * SECOND_NS);
	dial_crowd(new_client(WORKER()), server->host, CROWD);
	run_for(SECOND_NS);

	struct rule *connects = RULE(WATCH, .types = TYPE(WIRE_CONNECT));

	run_for(SECOND_NS - MS_NS);
	expect_that(connects->count, <=, 2 * CROWD);
	await_crowd(CROWD, SECOND_NS);
}

static void
cookie_ends_the_silence_of_a_connect(void)
{
	struct app *server = new_server(WORKER(), ENDPOINT());

	server->tick_ns = TIMEOUT_NS / 10 * 7;
	host_freeze(server->host, server->tick_ns);
	dial_crowd(new_client(WORKER()), server->host, 1);
	run_until(crowd[0]->connected, 2 * TIMEOUT_NS);
}

static void
rare_progress_keeps_a_crowd_alive(void)
{
	struct app *server = new_server(WORKER(), ENDPOINT());

	dial_crowd(new_client(WORKER()), server->host, CROWD / 3);
	await_crowd(CROWD / 3, SECOND_NS);
	server->progress = 1;
	server->tick_ns = TIMEOUT_NS / 10;
	run_for(3 * TIMEOUT_NS);
	server->progress = 0;
	server->tick_ns = 0;
	run_for(TIMEOUT_NS / 5);
	for (unsigned i = 0; i < CROWD / 3; i++)
		expect(!party_info(crowd[i]).error && !party_info(crowd[i]->peer).error);
}

/* They wake in either order, up to half a timeout apart. */
static void
suspend_both(struct host *first, struct host *second)
{
	uint64_t duration_ns = between(TIMEOUT_NS, 10 * TIMEOUT_NS);

	host_freeze(first, duration_ns + scaled_between(0, TIMEOUT_NS / 2));
	host_freeze(second, duration_ns + scaled_between(0, TIMEOUT_NS / 2));
	run_for(duration_ns);
}

/* The seed picks the moment: in the handshake, the transfer, the close, or an idle time. */
static void
both_sides_survive_being_suspended(void)
{
	struct app *client = new_client(WORKER());
	struct app *server = new_server(WORKER(), ENDPOINT());
	bool idles = world.seed % 4 == 0;

	client->habits.closes_when_done = server->habits.closes_when_done = !idles;
	client->host->device.stinginess = 0.5;

	struct party *party = party_connect(client, server->host, ENDPOINT());

	STREAM(party, .count = 20, .length = 3000);
	run_for(between(0, idles ? TIMEOUT_NS : 8 * ROUND_TRIP_NS));
	suspend_both(client->host, server->host);
	run_until(party->peer, TIMEOUT_NS);
	close_cleanly(party);
}

static void
suspension_between_a_keepalives_timer_and_its_packet_is_survived(void)
{
	struct party *party = connected_pair(ENDPOINT());

	party->host->cut_off = true;
	run_until(counter(party, "keepalives"), TIMEOUT_NS);
	suspend_both(party->host, party->peer_host);
	party->host->cut_off = false;
	close_cleanly(party);
}

static void
suspension_does_not_cost_a_long_message_its_room(void)
{
	struct app *server =
		new_server(WORKER(.budget_bytes = MIB, .message_limit_bytes = MIB / 2), ENDPOINT());
	struct app *client = new_client(WORKER());
	struct rule *fragments = RULE(DROP, .types = TYPE(WIRE_MORE), .skip = 10);

	for (unsigned i = 0; i < 2; i++) {
		crowd[i] = connected(client, server, ENDPOINT(.channel = i + 1));
		expect_that(party_send(crowd[i], MIB / 2, WEFT_DIRECT), ==, 0);
	}
	run_for(TIMEOUT_NS / 4);
	suspend_both(client->host, server->host);
	run_for(TIMEOUT_NS / 10);
	fragments->action = WATCH;
	await_crowd(2, 10 * TIMEOUT_NS);
}

/* Odd seeds are suspended once, and even ones poll every half timeout. */
static void
absent_worker_still_finds_its_peer_dead(void)
{
	struct party *party = connected_pair(ENDPOINT());

	app_crash(party->peer->app);
	if (world.seed % 2) {
		host_freeze(party->host, 3 * TIMEOUT_NS);
		run_until(party->error, 4 * TIMEOUT_NS);
	} else {
		party->app->tick_ns = TIMEOUT_NS / 2;
		run_until(party->error, 5 * TIMEOUT_NS / 2);
	}
	expect(strstr(party->reason, "stopped answering"));
}

static void
side_that_alone_was_suspended_is_told_so(void)
{
	struct party *party = connected_pair(ENDPOINT());

	model.silence_possible = true;
	host_freeze(party->host, 2 * TIMEOUT_NS);
	run_until(party->error, 2 * TIMEOUT_NS + MS_NS);
	expect(party->peer->error == -ETIMEDOUT && strstr(party->reason, "hear from this side"));
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(side_that_leaves_after_an_empty_poll_serves_a_crowd, 2),
		SCENARIO(acceptor_that_is_slow_over_its_events_serves_a_crowd, 1),
		SCENARIO(poll_without_events_reads_128_bursts_and_no_more, 1),
		SCENARIO(retries_thin_out_while_a_peer_does_not_answer, 1),
		SCENARIO(cookie_ends_the_silence_of_a_connect, 1),
		SCENARIO(rare_progress_keeps_a_crowd_alive, 1),
		SCENARIO(both_sides_survive_being_suspended, 200),
		SCENARIO(suspension_between_a_keepalives_timer_and_its_packet_is_survived, 10),
		SCENARIO(suspension_does_not_cost_a_long_message_its_room, 10),
		SCENARIO(absent_worker_still_finds_its_peer_dead, 2),
		SCENARIO(side_that_alone_was_suspended_is_told_so, 1),
	};

	return scenarios_run("absence", scenarios, RTE_DIM(scenarios));
}
