/* Peers that would take what others need: room for messages, and places for endpoints. */
#include <errno.h>
#include <string.h>

#include "test/sim/puppet.h"
#include "transport/connection.h"

#define LARGEST_BYTES (512 * KIB)

static struct app *
small_server(void)
{
	return new_server(
		WORKER(.budget_bytes = 2 * LARGEST_BYTES, .message_limit_bytes = LARGEST_BYTES),
		ENDPOINT());
}

static void
sender_that_stops_halfway_loses_its_room_to_those_that_wait(void)
{
	struct app *server = small_server();
	struct party *stalled = connected(new_client(WORKER()), server, ENDPOINT());
	struct party *others[8];

	for (unsigned i = 0; i < RTE_DIM(others); i++)
		others[i] = connected(new_client(WORKER()), server, ENDPOINT());

	/* In a crowd, timers are treated differently. */
	for (unsigned i = 1; world.seed % 2 && i <= 300; i++)
		party_connect(others[0]->app, server->host,
			      ENDPOINT(.channel = i, .connect_now = true));
	run_for(MS_NS);

	size_t idle_bytes = server->host->memory.live_bytes;

	/* It still answers keepalives. */
	RULE(DROP, .from = stalled->host, .types = TYPE(WIRE_MORE) | TYPE(WIRE_PART),
	     .skip = between(0, 300));
	expect_that(party_send(stalled, LARGEST_BYTES, WEFT_DIRECT), ==, 0);
	run_for(between(1, 3) * TIMEOUT_NS);
	expect(!stalled->error && !stalled->peer->error);
	stalled->peer->allowed_error = -ETIMEDOUT;
	for (unsigned i = 0; i < RTE_DIM(others); i++)
		expect_that(party_send(others[i], LARGEST_BYTES, WEFT_DIRECT), ==, 0);
	for (unsigned i = 0; i < RTE_DIM(others); i++)
		run_until(party_delivered(others[i]), 2 * TIMEOUT_NS);
	expect(strstr(stalled->reason, "the rest of a message") &&
	       strstr(stalled->peer->reason, "stopped within a message"));
	expect_that(server->peak_bytes - idle_bytes, <=, 2 * LARGEST_BYTES + LARGEST_BYTES / 2);
}

static void
slow_sender_keeps_its_room(void)
{
	struct app *server = small_server();
	struct party *slow = connected(new_client(WORKER()), server, ENDPOINT());
	struct party *other = connected(new_client(WORKER()), server, ENDPOINT());

	slow->host->device.line.bits_per_second = MBIT / 4;
	expect_that(party_send(slow, LARGEST_BYTES, WEFT_DIRECT), ==, 0);
	run_for(SECOND_NS);
	expect_that(party_send(other, LARGEST_BYTES, WEFT_DIRECT), ==, 0);
	run_until(party_delivered(slow) && party_delivered(other), 60 * SECOND_NS);
	expect_that(other->peer->in[WEFT_LOW].worst_latency_ns, >, 2 * TIMEOUT_NS);
}

/* Congestion control can come to such a pace after heavy loss. */
static void
sender_whose_pace_is_longer_than_the_timeout_keeps_its_room(void)
{
	struct app *server = small_server();
	struct party *slow = connected(new_client(WORKER()), server, ENDPOINT());
	struct party *other = connected(new_client(WORKER()), server, ENDPOINT());

	expect_that(party_send(slow, LARGEST_BYTES, WEFT_DIRECT), ==, 0);
	run_until(slow->peer->in[WEFT_LOW].intake, MS_NS);

	/* An endpoint starts with its connection. */
	const struct connection *connection = (const struct connection *)slow->endpoint;

	congestion_set_next_send_ns(&connection->path.recovery[WEFT_LOW]->congestion,
				    connection->transport->now_ns + 3 * TIMEOUT_NS);
	expect_that(party_send(other, LARGEST_BYTES, WEFT_DIRECT), ==, 0);
	run_until(party_delivered(slow) && party_delivered(other), 4 * TIMEOUT_NS);
}

/* With every default: each seed takes 1-byte messages or the largest. */
static void
reader_that_stops_keeps_memory_flat_and_slows_nobody(void)
{
	struct app *server = new_server(WORKER(), ENDPOINT());
	struct party *stopped = connected(new_client(WORKER()), server, ENDPOINT());
	struct party *other = connected(new_client(WORKER()), server, ENDPOINT());
	uint64_t times_ns[2];

	stopped->peer->habits.dawdle_ns = NEVER;
	party_pause(stopped->peer, WEFT_LOW);
	for (unsigned beside = 0; beside < 2; beside++) {
		uint64_t start_ns = world.now_ns;

		STREAM(other, .count = 10, .length = MIB);
		run_until(party_delivered(other), SECOND_NS);
		times_ns[beside] = world.now_ns - start_ns;
		if (beside)
			break;
		STREAM(stopped, .count = UINT64_MAX,
		       .length = world.seed % 2 ? 1 : WEFT_MESSAGE_LIMIT_DEFAULT,
		       .flags = WEFT_DIRECT);
		run_for(TIMEOUT_NS);

		size_t held_bytes = server->host->memory.live_bytes;

		run_for(10 * TIMEOUT_NS);
		expect_that(server->host->memory.live_bytes, <=, held_bytes);
		expect_that(held_bytes, <, 4 * MIB);
	}
	expect(!stopped->error);
	expect_that(times_ns[1], <=, times_ns[0] + times_ns[0] / 20);
}

static void
flood_of_connects_costs_nothing_and_keeps_nobody_out(void)
{
	struct app *server = new_server(WORKER(), ENDPOINT());
	struct puppet puppet = puppet_make(server);
	uint64_t allocations = server->host->memory.allocations;

	/* Ten million a second, for two milliseconds. */
	for (uint64_t i = 0; i < 20000; i++) {
		puppet.port = between(1, UINT16_MAX);
		puppet.hello.token = random_next(&world.random);
		network_inject(puppet_forge_connect(&puppet, NULL), i * 100);
	}
	run_for(MS_NS);
	expect_that(server->host->memory.allocations, ==, allocations);

	struct party *party =
		party_connect(new_client(WORKER()), server->host, ENDPOINT(.connect_now = true));

	run_until(party->connected, 3 * ROUND_TRIP_NS);
}

static void
connects_that_return_a_cookie_and_stop_give_way_at_the_limit(void)
{
	struct app *server = new_server(WORKER(.endpoint_limit = 50), ENDPOINT());
	struct puppet puppet = puppet_make(server);

	for (unsigned i = 0; i < 500; i++) {
		puppet.hello.token++;
		puppet_prove_address(&puppet);
	}
	run_for(TIMEOUT_NS / 50);
	expect_that(server->host->memory.live_bytes, <, 100 * KIB);
	for (unsigned i = 0; i < 50; i++)
		connected(new_client(WORKER()), server, ENDPOINT());
	expect_that(host_counter(server->host, "connects_evicted"), >=, 50);

	struct party *late =
		party_connect(new_client(WORKER()), server->host, ENDPOINT(.connect_now = true));

	late->allowed_error = -ECONNREFUSED;
	run_until(late->error, 3 * ROUND_TRIP_NS);
	expect(strstr(late->reason, "endpoint limit"));
}

static void
connects_whose_tokens_collide_are_two_connections(void)
{
	struct puppet puppet = puppet_make(new_server(WORKER(), ENDPOINT()));
	uint32_t indexes[2];

	for (unsigned i = 0; i < 2; i++, puppet.hello.index++) {
		puppet_prove_address(&puppet);
		expect_that(packet_header(puppet_heard(&puppet, WIRE_ACCEPT)).index, ==,
			    puppet.hello.index);
		indexes[i] = packet_hello(puppet_heard(&puppet, WIRE_ACCEPT)).index;
	}
	expect_that(indexes[0], !=, indexes[1]);
}

/* Host N is 198.18.0.N, and the server is the first. */
static void
only_allowed_addresses_connect(void)
{
	static const char *const allow[] = { "198.18.0.4/30", "198.18.0.2", "::/0", NULL };
	struct app *server = new_server(WORKER(), ENDPOINT(.allow = allow));

	for (unsigned number = 2; number <= 9; number++) {
		struct party *party = party_connect(new_client(WORKER()), server->host,
						    ENDPOINT(.connect_now = true));

		party->allowed_error = -EACCES;
		run_for(3 * ROUND_TRIP_NS);
		expect_that(party->connected, ==, number == 2 || number / 4 == 1);
		expect(party->connected || strstr(party->reason, "does not allow this address"));
	}
}

#define STOPPED_FLOWS 64
#define SHARED_BYTES (8 * MIB)

/* Sends short messages and long ones, with and without loss. */
static uint64_t
time_of_healthy_flow_ns(struct party *party)
{
	static const uint32_t lengths[] = { 1000, 2000, SHARED_BYTES / 4 };
	uint64_t start_ns = world.now_ns;

	/* The budget is a 32nd of the default, so the path is scaled down too. */
	party->host->device.line.bits_per_second = 10 * GBIT;
	for (unsigned i = 0; i < 2 * RTE_DIM(lengths); i++) {
		uint32_t length = lengths[i / 2];

		party->host->path.loss = i % 2 * 0.02;
		STREAM(party, .count = MAX(MIB / length, 2), .length = length,
		       .flags = WEFT_DIRECT);
		run_until(party_delivered(party), SECOND_NS);
	}
	return world.now_ns - start_ns;
}

/*
 * Their credit adds up to twice the budget. With even seeds they pause before their data, and with
 * odd ones only after the worker has held what it could for them.
 */
static void
crowd_of_paused_flows_does_not_hold_up_a_healthy_one(void)
{
	struct app *server = new_server(
		WORKER(.budget_bytes = SHARED_BYTES, .message_limit_bytes = SHARED_BYTES / 4),
		ENDPOINT());
	struct party *healthy = connected(new_client(WORKER()), server, ENDPOINT());
	struct app *client = new_client(WORKER());
	struct party *stopped[STOPPED_FLOWS];
	uint64_t alone_ns = time_of_healthy_flow_ns(healthy);
	bool pauses_late = world.seed % 2;

	for (unsigned i = 0; i < STOPPED_FLOWS; i++) {
		stopped[i] = connected(client, server, ENDPOINT(.channel = i + 1));
		stopped[i]->peer->habits.dawdle_ns = NEVER;
	}
	server->progress = pauses_late;
	server->host->turn_ns = pauses_late ? 10 * US_NS : server->host->turn_ns;
	for (unsigned i = 0; i < STOPPED_FLOWS; i++) {
		STREAM(stopped[i], .count = 300, .length = 1000);
		if (pauses_late)
			continue;
		party_pause(stopped[i]->peer, WEFT_LOW);
		run_for(100 * US_NS);
	}
	run_for(20 * MS_NS);
	for (unsigned i = 0; pauses_late && i < STOPPED_FLOWS; i++)
		party_pause(stopped[i]->peer, WEFT_LOW);
	server->progress = 0;
	server->host->turn_ns = client->host->turn_ns;
	expect_that(host_counter(server->host, "drop_no_budget"), >, 0);
	/* Late pauses leave too little room for the credit that it already had, which costs
	 * repairs. */
	expect_that(time_of_healthy_flow_ns(healthy), <=,
		    pauses_late ? 4 * alone_ns : alone_ns + alone_ns / 10);
	for (unsigned i = 0; i < STOPPED_FLOWS; i++)
		party_resume(stopped[i]->peer, WEFT_LOW);
	for (unsigned i = 0; i < STOPPED_FLOWS; i++)
		run_until(party_delivered(stopped[i]), TIMEOUT_NS);
}

/* Their first windows add up to twice the budget. */
static void
senders_that_wait_for_room_do_not_take_it(void)
{
	struct app *server = new_server(
		WORKER(.budget_bytes = SHARED_BYTES, .message_limit_bytes = SHARED_BYTES / 8),
		ENDPOINT());
	struct app *client = new_client(WORKER());
	struct party *crowd[STOPPED_FLOWS];

	for (unsigned i = 0; i < STOPPED_FLOWS; i++)
		crowd[i] = connected(client, server, ENDPOINT(.channel = i + 1));
	for (unsigned i = 0; i < STOPPED_FLOWS; i++)
		expect_that(party_send(crowd[i], SHARED_BYTES / 8, WEFT_DIRECT), ==, 0);

	const struct transport *transport =
		((const struct connection *)crowd[0]->peer->endpoint)->transport;

	for (unsigned i = 0; i < STOPPED_FLOWS; i++) {
		run_until(party_delivered(crowd[i]), TIMEOUT_NS);
		if (!TAILQ_EMPTY(&transport->room_queue))
			expect_that(transport->budget.long_bytes, >=, SHARED_BYTES / 4);
	}
}

/* Most are refused for long, which must leave them neither slow nor asleep at their turn. */
static void
crowd_of_long_messages_keeps_the_link_busy(void)
{
	struct app *server = new_server(
		WORKER(.budget_bytes = 2 * MIB, .message_limit_bytes = MIB / 2), ENDPOINT());
	struct app *client = new_client(WORKER());
	struct party *crowd[300];

	client->host->device.line.bits_per_second = GBIT;
	for (unsigned i = 0; i < RTE_DIM(crowd); i++)
		crowd[i] = connected(client, server, ENDPOINT(.channel = i + 1));

	uint64_t start_ns = world.now_ns;

	for (unsigned i = 0; i < RTE_DIM(crowd); i++)
		expect_that(party_send(crowd[i], MIB / 2, WEFT_DIRECT), ==, 0);
	for (unsigned i = 0; i < RTE_DIM(crowd); i++)
		run_until(party_delivered(crowd[i]), 10 * TIMEOUT_NS);
	expect_that(world.now_ns - start_ns, <=, 3 * RTE_DIM(crowd) * MIB / 2 * 8 / 2);
}

/* With a long timeout its probes come so seldom that a gap between them could be an outage. */
static void
refused_sender_does_not_search_for_another_path(void)
{
	const struct weft_endpoint_options options = ENDPOINT(.timeout_ns = 45 * SECOND_NS);
	struct app *server =
		new_server(WORKER(.budget_bytes = MIB, .message_limit_bytes = MIB / 4), options);
	struct party *crowd[16];

	for (unsigned i = 0; i < RTE_DIM(crowd); i++) {
		crowd[i] = connected(new_client(WORKER()), server, options);
		crowd[i]->peer->habits.dawdle_ns = NEVER;
		party_pause(crowd[i]->peer, WEFT_LOW);
		STREAM(crowd[i], .count = 1000, .length = 1000);
	}
	run_for(3 * SECOND_NS);
	expect_that(host_counter(server->host, "drop_no_budget"), >, 0);
	for (unsigned i = 0; i < RTE_DIM(crowd); i++)
		expect_that(counter(crowd[i], "path_challenges"), ==, 0);
}

/* Odd seeds retain short messages, and even ones long. */
static void
retained_messages_do_not_hold_up_a_flow_while_the_budget_lasts(void)
{
	struct app *server = new_server(
		WORKER(.budget_bytes = SHARED_BYTES, .message_limit_bytes = SHARED_BYTES / 4),
		ENDPOINT());
	struct party *healthy = connected(new_client(WORKER()), server, ENDPOINT());
	uint64_t alone_ns = time_of_healthy_flow_ns(healthy);
	uint32_t charge = world.seed % 2 ? KIB : SHARED_BYTES / 16;

	for (unsigned i = 0; i < 7; i++) {
		struct party *party = connected(new_client(WORKER()), server, ENDPOINT());

		party->peer->habits = (struct habits){ .retain = 1, .dawdle_ns = NEVER };
		STREAM(party, .count = SHARED_BYTES / 16 / charge,
		       .length = charge - WIRE_CHARGE_BYTES);
		run_until(party_delivered(party), SECOND_NS);
	}
	expect_that(time_of_healthy_flow_ns(healthy), <=, alone_ns + alone_ns / 10);
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(sender_that_stops_halfway_loses_its_room_to_those_that_wait, 10),
		SCENARIO(slow_sender_keeps_its_room, 1),
		SCENARIO(sender_whose_pace_is_longer_than_the_timeout_keeps_its_room, 1),
		SCENARIO(reader_that_stops_keeps_memory_flat_and_slows_nobody, 2),
		SCENARIO(flood_of_connects_costs_nothing_and_keeps_nobody_out, 1),
		SCENARIO(connects_that_return_a_cookie_and_stop_give_way_at_the_limit, 2),
		SCENARIO(connects_whose_tokens_collide_are_two_connections, 1),
		SCENARIO(only_allowed_addresses_connect, 1),
		SCENARIO(crowd_of_paused_flows_does_not_hold_up_a_healthy_one, 2),
		SCENARIO(senders_that_wait_for_room_do_not_take_it, 2),
		SCENARIO(crowd_of_long_messages_keeps_the_link_busy, 1),
		SCENARIO(refused_sender_does_not_search_for_another_path, 1),
		SCENARIO(retained_messages_do_not_hold_up_a_flow_while_the_budget_lasts, 2),
	};

	return scenarios_run("crowds", scenarios, RTE_DIM(scenarios));
}
