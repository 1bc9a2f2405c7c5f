/*
 * A program dies and starts again at the same address and index, while its old packets come late.
 */
#include "test/sim/scenario.h"

static const struct weft_endpoint_options fixed_port = { .local_port = PORT, .channel = 7 };

/* Only what a worker draws as it starts is the same in each life. That includes its first index. */
static struct app *
start_life(struct host *host)
{
	struct random later = host->random;

	host->random.state = world.seed + host->number;

	struct app *app = app_start(host, WORKER());

	host->random = later;
	app_listen(app, ENDPOINT());
	return app;
}

static struct wire_hello
last_hello(const struct rule *hellos)
{
	return packet_hello(TAILQ_LAST(&hellos->kept, packet_list));
}

static void
stream_both_ways(struct party *party)
{
	for (unsigned priority = 0; priority < 2; priority++) {
		STREAM(party, .count = 30, .length = 2000, .flags = priority | WEFT_DIRECT);
		STREAM(party->peer, .count = 30, .length = 500, .flags = priority | WEFT_DIRECT);
	}
}

/* In any order, at random moments of the new connection's traffic. */
static void
replay(struct rule *recorded)
{
	struct packet *packet;

	TAILQ_FOREACH(packet, &recorded->kept, in_list)
		network_inject(packet_copy(packet), between(0, 10 * ROUND_TRIP_NS));
}

static void
restart_and_replay(bool restarts_client, bool restarts_server)
{
	struct host *hosts[] = { host_add(DATAGRAM_BYTES), host_add(DATAGRAM_BYTES) };
	struct app *apps[] = { start_life(hosts[0]), start_life(hosts[1]) };
	const bool restarts[] = { restarts_client, restarts_server };
	struct rule *hellos[] = { RULE(RECORD, .from = hosts[0], .types = TYPE(WIRE_CONNECT)),
				  RULE(RECORD, .from = hosts[1], .types = TYPE(WIRE_ACCEPT)) };
	struct rule *old_packets = RULE(RECORD);
	struct party *old = connected(apps[0], apps[1], ENDPOINT(.local_port = PORT));
	const struct wire_hello old_hellos[] = { last_hello(hellos[0]), last_hello(hellos[1]) };

	stream_both_ways(old);
	run_for(between(ROUND_TRIP_NS, 4 * ROUND_TRIP_NS));
	/* A last word is the most dangerous thing to hear late. */
	if (chance(0.5)) {
		struct party *dying = restarts_client ? old : old->peer;

		RULE(DROP, .from = dying->host, .types = TYPE(WIRE_RESET), .limit = 1);
		party_reset(dying, "from the past");
		run_for(US_NS);
	}
	old_packets->action = WATCH;
	for (unsigned i = 0; i < 2; i++) {
		if (restarts[i]) {
			app_crash(apps[i]);
			apps[i] = start_life(hosts[i]);
		}
	}

	struct party *fresh = connected(apps[0], apps[1], ENDPOINT(.local_port = PORT));

	stream_both_ways(fresh);
	replay(old_packets);
	run_until(party_delivered(fresh) && party_delivered(fresh->peer), 100 * MS_NS);
	run_for(10 * ROUND_TRIP_NS);
	close_cleanly(fresh);

	/*
	 * The side that lived on is told, long before a timeout, that the old connection is over.
	 */
	run_until(party_ended(old) && party_ended(old->peer), TIMEOUT_NS / 4);
	for (unsigned i = 0; i < 2; i++) {
		struct party *side = i ? old->peer : old;
		const struct packet *hello;
		bool index_reused = false;

		if (!restarts[i]) {
			expect_that(side->error, ==, -ECONNRESET);
			continue;
		}
		TAILQ_FOREACH(hello, &hellos[i]->kept, in_list)
			index_reused |= packet_hello(hello).index == old_hellos[i].index &&
					packet_hello(hello).token != old_hellos[i].token;
		expect(index_reused);
		expect_that(host_counter(hosts[i], "drop_unknown_endpoint"), >, 0);
	}
}

static void
restarted_client_is_a_new_connection(void)
{
	restart_and_replay(true, false);
}

static void
restarted_server_is_a_new_connection(void)
{
	restart_and_replay(false, true);
}

static void
two_restarted_sides_take_none_of_their_old_packets(void)
{
	restart_and_replay(true, true);
}

static void
sender_learns_of_a_restart_in_one_round_trip(void)
{
	struct party *party = connected_pair(ENDPOINT());
	struct host *host = party->peer_host;

	expect_that(party_send(party, 10, WEFT_DIRECT), ==, 0);
	run_for(3 * ROUND_TRIP_NS);
	app_crash(party->peer->app);
	start_life(host);
	expect_that(party_send(party, 10, WEFT_DIRECT), ==, 0);
	run_until(party->error == -ECONNRESET, 3 * ROUND_TRIP_NS / 2);
	expect(strstr(party->reason, "restarted"));
	expect_that(party_info(party).received[WEFT_LOW], ==, 1);
	expect_that(party_info(party).consumed[WEFT_LOW], ==, 1);
}

/* The dead program's CONNECT still has a good cookie, and merges with the survivor's endpoint. */
static void
endpoint_that_merged_with_a_dead_connect_still_reaches_the_new_life(void)
{
	struct host *host = host_add(DATAGRAM_BYTES);
	struct app *dying = start_life(host);
	struct app *survivor = new_server(WORKER(), ENDPOINT());
	struct rule *proven = RULE(HOLD, .types = TYPE(WIRE_CONNECT), .skip = 1, .limit = 1);

	expect_that(party_send(party_connect(dying, survivor->host, fixed_port), 1, 0), ==, 0);
	run_until(proven->count, MS_NS);
	app_crash(dying);

	struct app *reborn = start_life(host);
	struct party *party = party_connect(survivor, host, fixed_port);

	expect_that(party_send(party, 100, WEFT_COPY), ==, 0);
	network_release(proven);
	run_until(party_delivered(party), 10 * MS_NS);
	expect(party->peer->app == reborn);
	close_cleanly(party);
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(restarted_client_is_a_new_connection, 50),
		SCENARIO(restarted_server_is_a_new_connection, 50),
		SCENARIO(two_restarted_sides_take_none_of_their_old_packets, 50),
		SCENARIO(sender_learns_of_a_restart_in_one_round_trip, 1),
		SCENARIO(endpoint_that_merged_with_a_dead_connect_still_reaches_the_new_life, 16),
	};

	return scenarios_run("restart", scenarios, RTE_DIM(scenarios));
}
