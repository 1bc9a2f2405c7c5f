/* How connections end: closes, refusals, resets and silence, with control packets lost. */
#include "test/sim/scenario.h"

#define SMALL_WINDOW .window_bytes = 64 * KIB

/* Connects, runs out of credit, idles until a keepalive, and leaves the ending to the caller. */
static struct party *
live(void)
{
	struct party *party = connected_pair(ENDPOINT(SMALL_WINDOW));

	party->peer->habits.dawdle_ns = NEVER;
	party_pause(party->peer, WEFT_LOW);
	STREAM(party, .count = 8, .length = 10000, .flags = WEFT_DIRECT);
	STREAM(party->peer, .count = 1, .length = 10, .flags = WEFT_HIGH);
	run_for(10 * ROUND_TRIP_NS);
	party_resume(party->peer, WEFT_LOW);
	run_until(party_delivered(party) && party_delivered(party->peer), 50 * MS_NS);
	run_for(TIMEOUT_NS / 4);
	return party;
}

static void
end_by_closing(struct party *party)
{
	party->habits.frees_when_ended = party->peer->habits.frees_when_ended = true;
	close_cleanly(party);
}

static void
end_by_closing_in_turn(struct party *party)
{
	party_close(party);
	run_until(party->saw_confirmed, 50 * MS_NS);
	end_by_closing(party);
}

static void
end_by_refusing(struct party *party)
{
	party->peer->habits.withholds_confirmation = true;
	party_close(party);
	run_until(party->peer->saw_end, 50 * MS_NS);
	party_reset(party->peer, "the disk is full");
	run_until(party->error && party->peer->error, 50 * MS_NS);
	expect(strstr(party->reason, "the disk is full") && !party->saw_confirmed);
	expect_that(party_info(party).consumed[WEFT_LOW], ==, 8);
}

static void
end_by_confirming_and_leaving(struct party *party)
{
	party->peer->habits.withholds_confirmation = true;
	party_close(party);
	run_until(party->peer->saw_end, 50 * MS_NS);
	party_confirm(party->peer);
	app_shut_down(party->peer->app);
	run_until(party->error, 50 * MS_NS);
	expect(party->saw_confirmed);
}

/* Loses `run` control packets in a row, from each place in the life in turn. */
static void
drop_in_turn(void (*end)(struct party *), uint32_t expected_types)
{
	uint64_t retries = 0;

	for (uint64_t run = 1; run <= 3; run++) {
		uint32_t dropped_types = 0;

		for (uint64_t skip = 0, dropped = 1; dropped; skip++, start_over()) {
			struct rule *loss =
				RULE(HOLD, .types = ~SEGMENTS, .skip = skip, .limit = run);
			struct party *party = live();
			const struct packet *packet;

			end(party);
			run_for(TIMEOUT_NS);
			expect(worker_deadline_ns(party->host->worker) == NEVER);
			TAILQ_FOREACH(packet, &loss->kept, in_list)
				dropped_types |= TYPE(packet->data[0]);
			dropped = loss->count;
			if (dropped && TAILQ_FIRST(&loss->kept)->data[0] == WIRE_CONNECT)
				expect_that(counter(party, "handshake_retries"), >, 0);
			retries += counter(party, "close_retries");
		}
		expect_that((HANDSHAKE | TYPE(WIRE_STATUS) | expected_types) & ~dropped_types, ==,
			    0);
	}
	expect_that(retries, >, 0);
}

static void
crossing_closes_survive_the_loss_of_each_control_packet(void)
{
	drop_in_turn(end_by_closing, 0);
}

static void
closes_in_turn_survive_the_loss_of_each_control_packet(void)
{
	drop_in_turn(end_by_closing_in_turn, 0);
}

static void
refusal_survives_the_loss_of_each_control_packet(void)
{
	drop_in_turn(end_by_refusing, TYPE(WIRE_RESET) | TYPE(WIRE_UNKNOWN));
}

static void
last_confirmation_survives_the_loss_of_each_control_packet(void)
{
	drop_in_turn(end_by_confirming_and_leaving, TYPE(WIRE_RESET) | TYPE(WIRE_UNKNOWN));
}

static void
close_is_confirmed_only_when_the_peer_says_so(void)
{
	struct party *party = connected_pair(ENDPOINT());
	struct party *peer = party->peer;

	peer->habits =
		(struct habits){ .retain = 1, .dawdle_ns = NEVER, .withholds_confirmation = true };
	expect_that(weft_confirm(peer->endpoint), ==, -EINVAL);
	expect_that(party_send(party, 10, WEFT_COPY), ==, 0);
	party_close(party);
	expect_that(party_send(party, 10, WEFT_COPY), ==, -EPIPE);
	run_for(3 * TIMEOUT_NS);
	expect(peer->saw_end && !party->saw_confirmed);
	expect_that(party_info(party).state, ==, WEFT_STATE_CLOSING);
	expect_that(weft_confirm(peer->endpoint), ==, -EBUSY);
	party_release(peer, WEFT_LOW, 0);
	run_for(TIMEOUT_NS);
	expect(!party->saw_confirmed);
	party_confirm(peer);
	run_until(party->saw_confirmed, ROUND_TRIP_NS);

	/* The other direction is still open. */
	STREAM(peer, .count = 100, .length = 3000);
	run_until(party_delivered(peer), MS_NS);
	expect(!party->saw_closed);
	close_cleanly(party);
}

static void
close_with_nothing_sent_still_connects_and_is_confirmed(void)
{
	struct party *party = party_connect(new_client(WORKER()),
					    new_server(WORKER(), ENDPOINT())->host, ENDPOINT());

	party_close(party);
	run_until(party->saw_confirmed, 5 * ROUND_TRIP_NS);
}

static void
reset_tells_the_sender_exactly_what_was_received_and_consumed(void)
{
	struct party *party = connected_pair(ENDPOINT());
	struct party *peer = party->peer;

	peer->habits = (struct habits){ .retain = 1, .dawdle_ns = NEVER };
	RULE(DROP, .from = peer->host, .types = TYPE(WIRE_STATUS));
	STREAM(party, .count = 10, .length = 100, .flags = WEFT_DIRECT);
	run_until(party_delivered(party), MS_NS);
	RULE(DROP, .from = party->host, .types = SEGMENTS);
	expect_that(party_send(party, 100, WEFT_DIRECT), ==, 0);
	/* Numbers 0, 1, 2 and 4: only the run from the start counts. */
	for (unsigned i = 0; i < 4; i++)
		party_release(peer, WEFT_LOW, i == 3);
	run_for(US_NS);
	party_reset(peer, NULL);
	run_until(party->error == -ECONNRESET, ROUND_TRIP_NS);
	expect_that(party_info(party).received[WEFT_LOW], ==, 10);
	expect_that(party_info(party).consumed[WEFT_LOW], ==, 3);
	expect_that(peer->error, ==, -ECONNABORTED);
}

static void
reason_reaches_the_peer_up_to_its_limit(void)
{
	struct party *party = connected_pair(ENDPOINT());
	char reason[2 * WEFT_REASON_MAX] = "";

	for (size_t i = 0; i < sizeof(reason) - 1; i++)
		reason[i] = (char)between('a', 'z');
	party_reset(party, reason);
	run_until(party->peer->error, ROUND_TRIP_NS);
	reason[WEFT_REASON_MAX] = '\0';
	expect(strstr(party->peer->reason, reason));
	expect_that(strlen(strstr(party->peer->reason, reason)), ==, WEFT_REASON_MAX);
}

static void
freeing_an_open_endpoint_resets_it(void)
{
	struct party *party = connected_pair(ENDPOINT());

	STREAM(party, .count = 1000, .length = 50000, .flags = WEFT_DIRECT);
	party->peer->habits.supply_buffer = 1;
	STREAM(party->peer, .count = 1000, .length = 50000);
	party->habits.supply_buffer = 1;
	run_for(between(0, 10 * ROUND_TRIP_NS));
	party_free(party);
	run_until(party->peer->error == -ECONNRESET, 5 * ROUND_TRIP_NS);
	expect(strstr(party->peer->reason, "freed"));
}

static void
destroying_a_worker_takes_a_round_trip_or_a_tenth_of_the_timeout(void)
{
	bool peer_is_dead = world.seed % 2;
	struct party *party = connected_pair(ENDPOINT());
	uint64_t start_ns = world.now_ns;

	if (peer_is_dead)
		app_crash(party->peer->app);
	app_shut_down(party->app);
	expect_that(world.now_ns - start_ns, <=,
		    peer_is_dead ? TIMEOUT_NS / 10 + TIMEOUT_NS / 500 : 3 * ROUND_TRIP_NS / 2);
	expect(peer_is_dead || party->peer->error == -ECONNRESET);
}

static void
long_timeout_does_not_prolong_lingering(void)
{
	struct party *party = connected_pair(ENDPOINT(.timeout_ns = 45 * SECOND_NS));
	uint64_t start_ns = world.now_ns;

	app_crash(party->peer->app);
	app_shut_down(party->app);
	expect_that(world.now_ns - start_ns, >=, 490 * MS_NS);
	expect_that(world.now_ns - start_ns, <=, 510 * MS_NS);
}

static void
lingering_on_a_long_path_lasts_eight_probe_times(void)
{
	struct weft_endpoint_options options = ENDPOINT(.timeout_ns = 45 * SECOND_NS);
	struct app *client = new_client(WORKER());
	struct app *server = new_server(WORKER(), options);

	client->host->path.delay_ns = server->host->path.delay_ns = 50 * MS_NS;

	struct party *party = connected(client, server, options);

	STREAM(party, .count = 20, .length = 100, .gap_ns = 200 * MS_NS);
	run_until(party_delivered(party), 10 * SECOND_NS);
	run_for(100 * MS_NS);

	uint64_t start_ns = world.now_ns;

	app_crash(server);
	app_shut_down(client);
	/* The probe time is one and a half round trips. */
	expect_that(world.now_ns - start_ns, >=, 8 * (140 * MS_NS));
	expect_that(world.now_ns - start_ns, <=, 8 * (160 * MS_NS));
}

static void
idle_connection_lives_on_few_keepalives(void)
{
	struct party *party = connected_pair(ENDPOINT());
	struct rule *any = RULE(WATCH);

	run_for(20 * TIMEOUT_NS);
	expect_that(counter(party, "keepalives") + counter(party->peer, "keepalives"), >=, 99);
	expect_that(any->count, <=, 4 * 100);
	close_cleanly(party);
}

static void
silence_shorter_than_the_timeout_is_survived(void)
{
	struct party *party = connected_pair(ENDPOINT());

	run_for(between(0, TIMEOUT_NS));
	STREAM(party, .count = world.seed % 2 * 100, .length = 3000);
	party->host->cut_off = true;
	run_for(TIMEOUT_NS / 10 * 7);
	party->host->cut_off = false;
	close_cleanly(party);
	expect_that(counter(party, "keepalives"), >, 0);
}

static void
silence_for_the_timeout_fails_both_sides_with_a_reason(void)
{
	struct party *party = connected_pair(ENDPOINT());

	STREAM(party, .count = 100000, .length = 3000, .flags = WEFT_DIRECT);
	run_for(between(5, 20) * ROUND_TRIP_NS);
	model.silence_possible = party->host->cut_off = true;

	struct rule *resets = RULE(WATCH, .types = TYPE(WIRE_RESET));

	run_for(TIMEOUT_NS - MS_NS);
	expect(!party->error && !party->peer->error);
	run_for(2 * MS_NS);
	expect(party->error == -ETIMEDOUT && party->peer->error == -ETIMEDOUT);
	expect(strstr(party->reason, "timed out") && strstr(party->peer->reason, "timed out"));
	run_for(TIMEOUT_NS);
	expect_that(resets->count, ==, 2);
	expect_that(counter(party, "endpoints_failed"), ==, 1);
}

static void
silence_just_over_the_timeout_is_not_undone_by_its_end(void)
{
	struct party *party = connected_pair(ENDPOINT());

	run_for(between(0, TIMEOUT_NS));
	STREAM(party, .count = world.seed % 2 * 100, .length = 3000);
	model.silence_possible = party->host->cut_off = true;
	run_for(TIMEOUT_NS / 10 * 11);
	party->host->cut_off = false;
	run_for(TIMEOUT_NS);
	expect(party->error == -ETIMEDOUT && party->peer->error == -ETIMEDOUT);
	expect(strstr(party->reason, "stopped answering") &&
	       strstr(party->peer->reason, "stopped answering"));
}

static void
side_that_is_not_heard_learns_so_from_the_other(void)
{
	struct party *party = connected_pair(ENDPOINT());

	model.silence_possible = true;
	RULE(DROP, .from = party->host);
	run_until(party->error, TIMEOUT_NS + MS_NS);
	expect(party->error == -ECONNRESET && strstr(party->reason, "timed out"));
}

/* Its peer's packets have been waiting in its inbox, so the peer was never silent. */
static void
host_that_was_frozen_reads_its_input_before_its_timers(void)
{
	struct party *party = connected_pair(ENDPOINT());

	STREAM(party, .count = 10, .length = 1000);
	run_for(DELAY_NS);
	host_freeze(party->host, TIMEOUT_NS / 10 * 9);
	run_for(TIMEOUT_NS);
	expect_that(counter(party, "retransmissions"), ==, 0);
	close_cleanly(party);
}

static void
reason_stays_one_line_of_whole_characters(void)
{
	struct party *party = connected_pair(ENDPOINT());
	char reason[WEFT_REASON_MAX + 2] = "a\nb\033c";

	/* A character of two bytes lies across the limit. */
	memset(reason + 5, '.', WEFT_REASON_MAX - 6);
	memcpy(reason + WEFT_REASON_MAX - 1, "\xc3\xa9", 3);
	party_reset(party, reason);
	run_until(party->peer->error, ROUND_TRIP_NS);
	expect(strstr(party->peer->reason, "a b c.") &&
	       !strchr(party->peer->reason, reason[WEFT_REASON_MAX - 1]));
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(crossing_closes_survive_the_loss_of_each_control_packet, 1),
		SCENARIO(closes_in_turn_survive_the_loss_of_each_control_packet, 1),
		SCENARIO(refusal_survives_the_loss_of_each_control_packet, 1),
		SCENARIO(last_confirmation_survives_the_loss_of_each_control_packet, 1),
		SCENARIO(close_is_confirmed_only_when_the_peer_says_so, 1),
		SCENARIO(close_with_nothing_sent_still_connects_and_is_confirmed, 1),
		SCENARIO(reset_tells_the_sender_exactly_what_was_received_and_consumed, 1),
		SCENARIO(reason_reaches_the_peer_up_to_its_limit, 1),
		SCENARIO(freeing_an_open_endpoint_resets_it, 20),
		SCENARIO(destroying_a_worker_takes_a_round_trip_or_a_tenth_of_the_timeout, 2),
		SCENARIO(long_timeout_does_not_prolong_lingering, 1),
		SCENARIO(lingering_on_a_long_path_lasts_eight_probe_times, 1),
		SCENARIO(idle_connection_lives_on_few_keepalives, 1),
		SCENARIO(silence_shorter_than_the_timeout_is_survived, 10),
		SCENARIO(silence_for_the_timeout_fails_both_sides_with_a_reason, 3),
		SCENARIO(silence_just_over_the_timeout_is_not_undone_by_its_end, 10),
		SCENARIO(side_that_is_not_heard_learns_so_from_the_other, 1),
		SCENARIO(host_that_was_frozen_reads_its_input_before_its_timers, 1),
		SCENARIO(reason_stays_one_line_of_whole_characters, 1),
	};

	return scenarios_run("closing", scenarios, RTE_DIM(scenarios));
}
