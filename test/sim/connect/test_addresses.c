/* Peers with several addresses, and hosts that refuse to send. */
#include <stdio.h>

#include "test/sim/scenario.h"

/* The listener's addresses that no longer work, a bit for each. */
struct outage {
	unsigned inward;
	unsigned outward;
};

static bool
is_cut(struct packet *packet, void *state)
{
	const struct outage *outage = state;

	return packet->to_port == PORT ? outage->inward >> packet->to_alias & 1
				       : outage->outward >> packet->from_alias & 1;
}

/* The list has the two hosts in this order. `to` is the one that should accept. */
static struct party *
dial_hosts(struct host *first, struct host *second, struct host *to)
{
	char text[2 * WEFT_ADDRESS_TEXT_BYTES];
	int length = snprintf(text, sizeof(text), "%s,", host_address_text(first, PORT));

	snprintf(text + length, sizeof(text) - length, "%s", host_address_text(second, PORT));
	return party_connect_by(new_app_keyed_by_seed(), to, text, ENDPOINT(.connect_now = true));
}

static unsigned
alias_in_use(const struct party *party)
{
	return host_alias_at(&path_of(party)->addresses.peer);
}

static void
addresses_are_tried_in_order_and_staggered(void)
{
	for (unsigned dead = 0; dead < HOST_ALIASES; dead++, start_over()) {
		struct outage outage = { (1u << dead) - 1 };
		struct app *server = listening(ENDPOINT());
		struct party *party = dial_aliases(server, HOST_ALIASES, ENDPOINT());

		RULE(DROP, .when = is_cut, .state = &outage);
		run_until(party->peer, dead * 300 * MS_NS + MS_NS);
		expect_that(world.now_ns - party->created_ns, >=, dead * 200 * MS_NS);
		expect_that(alias_in_use(party), ==, dead);
		expect_that(counter(party, "path_changes"), ==, 0);
		expect_that(party->host->device.port_count, ==, 1);
		close_cleanly(party);
	}
}

static void
one_connection_is_accepted_however_the_attempts_overlap(void)
{
	struct app *server = listening(ENDPOINT());
	struct party *party = dial_aliases(server, HOST_ALIASES, ENDPOINT());

	server->host->path = party->host->path = (struct network_path){
		.delay_ns = between(50, 300) * MS_NS,
		.loss = 0.1,
		.duplicate = 0.1,
		.reorder = 0.3,
		.lateness_ns = 300 * MS_NS,
	};
	model.last_word_may_be_lost = true;
	STREAM(party, .count = 10, .length = 100);
	run_until(party->peer && party_delivered(party), 2 * TIMEOUT_NS);
	run_for(2 * TIMEOUT_NS);
	expect(!party->error && !party->peer->error);
	expect_that(server->accept_count, ==, 1);
}

static void
address_may_fail_at_any_step_of_the_handshake(void)
{
	for (unsigned skip = 0; skip < 6; skip++, start_over()) {
		struct outage outage = { 1, 1 };
		struct app *server = listening(ENDPOINT());
		struct party *party = dial_aliases(server, 2, ENDPOINT());

		RULE(DROP, .when = is_cut, .state = &outage, .skip = skip);
		STREAM(party, .count = 1, .length = 100);
		run_until(party->peer && party_delivered(party), SECOND_NS);
		close_cleanly(party);
		expect_that(server->accept_count, ==, 1);
	}
}

/* Each way of losing an address, with the client sending, the server, or neither. */
static void
connection_moves_within_a_second_of_losing_its_address(void)
{
	for (unsigned kind = 0; kind < 9; kind++, start_over()) {
		struct outage outage = { 0 };
		struct app *server = listening(ENDPOINT(LONG_TIMEOUT));
		struct party *party = dial_aliases(server, HOST_ALIASES, ENDPOINT(LONG_TIMEOUT));

		server->host->path.delay_ns = scaled_between(DELAY_NS, 20 * MS_NS);
		RULE(DROP, .when = is_cut, .state = &outage);
		run_until(party->peer, SECOND_NS);
		run_for(between(0, 20 * SECOND_NS));
		if (kind / 3 < 2)
			STREAM(kind / 3 ? party->peer : party, .count = 2000, .length = 3000,
			       .gap_ns = 20 * MS_NS);
		run_for(between(50, 100) * MS_NS);
		/* Only the last address is left. */
		outage = (struct outage){ kind % 3 != 0 ? 7 : 0, kind % 3 != 1 ? 7 : 0 };
		run_until(alias_in_use(party) == 3 && counter(party->peer, "path_changes"),
			  SECOND_NS);
		close_cleanly(party);
		expect_that(path_of(party)->changes, ==, 1);
	}
}

static void
connection_returns_to_an_address_that_works_again(void)
{
	struct outage outage = { 0 };
	struct party *party = dial_aliases(listening(ENDPOINT()), 2, ENDPOINT());

	RULE(DROP, .when = is_cut, .state = &outage);
	run_until(party->peer, MS_NS);
	STREAM(party, .count = 3000, .length = 3000, .gap_ns = 50 * MS_NS);
	STREAM(party->peer, .count = 3000, .length = 3000, .gap_ns = 50 * MS_NS);
	for (unsigned round = 0; round < 6; round++) {
		outage.inward = outage.outward = 1u << round % 2;
		run_for(SECOND_NS);
		expect_that(alias_in_use(party), !=, round % 2);
		expect_that(counter(party->peer, "path_changes"), ==, round + 1);
	}
	close_cleanly(party);
}

static void
other_process_in_the_list_neither_ends_nor_takes_the_connection(void)
{
	struct app *server = listening(ENDPOINT()), *other = listening(ENDPOINT());
	struct party *party = dial_hosts(server->host, other->host, server->host);
	const struct rule *unknown = RULE(WATCH, .from = other->host, .types = TYPE(WIRE_UNKNOWN));

	run_until(party->peer, MS_NS);
	STREAM(party, .count = 100, .length = 1000);
	server->host->cut_off = true;
	run_for(TIMEOUT_NS / 2);
	server->host->cut_off = false;
	close_cleanly(party);
	expect_that(unknown->count, >, 0);
	expect_that(other->accept_count, ==, 0);
}

static void
listener_that_lost_the_race_cannot_reset_the_connection(void)
{
	struct app *server = listening(ENDPOINT()), *other = listening(ENDPOINT());
	struct party *party = dial_hosts(other->host, server->host, server->host);
	struct rule *accepts = RULE(HOLD, .from = other->host, .types = TYPE(WIRE_ACCEPT));
	const struct rule *resets = RULE(WATCH, .from = other->host, .types = TYPE(WIRE_RESET));

	run_until(party->peer, SECOND_NS);
	network_release(accepts);
	run_for(MS_NS);
	app_shut_down(other);
	expect(accepts->count && resets->count);
	expect_that(other->accept_count, ==, 0);
	close_cleanly(party);
}

/* A worker that has the port, and no listener on it. */
static struct app *
refusing(void)
{
	struct app *app = new_app_keyed_by_seed();

	party_connect(app, app->host, ENDPOINT(.local_port = PORT));
	return app;
}

static bool
report_closed_port(struct packet *packet, void *state __rte_unused)
{
	network_inject(packet_report(packet, LINK_MARK_PORT_CLOSED, 0), ROUND_TRIP_NS);
	return true;
}

static void
address_that_refuses_gives_way_to_the_next_at_once(void)
{
	struct app *server = listening(ENDPOINT());
	struct host *closed = host_add(DATAGRAM_BYTES);

	RULE(DROP, .to = closed, .when = report_closed_port);

	struct party *party = dial_hosts(world.seed / 2 % 2 ? closed : refusing()->host,
					 server->host, server->host);

	run_until(party->peer, 5 * MS_NS);
	close_cleanly(party);
}

static void
connect_is_refused_when_no_address_is_left(void)
{
	struct host *first = refusing()->host, *second = refusing()->host;
	struct party *refused = dial_hosts(first, second, second);
	struct party *waiting = dial_hosts(first, host_add(DATAGRAM_BYTES), first);

	refused->allowed_error = waiting->allowed_error = -ECONNREFUSED;
	run_until(refused->error, 5 * MS_NS);
	run_for(TIMEOUT_NS - 10 * MS_NS);
	expect(!waiting->error);
	run_until(waiting->error, 20 * MS_NS);
	expect(strstr(refused->reason, "nothing listens") &&
	       strstr(waiting->reason, "nothing listens"));
}

static void
closed_port_is_no_reason_to_change_the_source_port(void)
{
	struct host *closed = host_add(DATAGRAM_BYTES);
	struct party *party =
		party_connect(new_client(WORKER()), closed, ENDPOINT(.connect_now = true));

	RULE(DROP, .to = closed, .when = report_closed_port);
	party->allowed_error = -ECONNREFUSED;
	run_until(party->error, 2 * TIMEOUT_NS);
	expect_that(party->host->device.ports_picked, ==, 1);
}

static void
expect_names_the_refusal(struct party *party)
{
	run_until(party->error, 2 * TIMEOUT_NS);
	expect(strstr(party->reason, "this host refuses") &&
	       strstr(party->reason, strerror(EPERM)));
	expect_that(counter(party, "local_refusals"), >, 0);
}

static void
local_refusal_is_named_in_a_failed_connect(void)
{
	struct party *party = dial_aliases(listening(ENDPOINT()), between(1, 2), ENDPOINT());

	party->host->device.send_error = EPERM;
	party->allowed_error = -EHOSTUNREACH;
	expect_names_the_refusal(party);
}

/* The side that cannot send may still hear its peer, which is then the one to time out. */
static void
local_refusal_is_named_whichever_side_times_out(void)
{
	struct party *party = connected_pair(ENDPOINT());

	model.silence_possible = true;
	party->host->device.send_error = EPERM;
	party->peer_host->cut_off = world.seed % 2;
	expect_names_the_refusal(party);
	expect_that(party->error, ==, world.seed % 2 ? -ETIMEDOUT : -ECONNRESET);
}

static void
local_refusal_that_has_passed_is_not_blamed(void)
{
	struct party *party = connected_pair(ENDPOINT());

	party->host->device.send_error = EPERM;
	run_for(TIMEOUT_NS / 2);
	party->host->device.send_error = 0;
	run_for(TIMEOUT_NS);
	expect(!party->error);
	model.silence_possible = true;
	party->host->cut_off = true;
	run_until(party->error, 2 * TIMEOUT_NS);
	expect(strstr(party->reason, "the peer has stopped answering"));
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(addresses_are_tried_in_order_and_staggered, 2),
		SCENARIO(one_connection_is_accepted_however_the_attempts_overlap, 100),
		SCENARIO(address_may_fail_at_any_step_of_the_handshake, 2),
		SCENARIO(connection_moves_within_a_second_of_losing_its_address, 10),
		SCENARIO(connection_returns_to_an_address_that_works_again, 4),
		SCENARIO(other_process_in_the_list_neither_ends_nor_takes_the_connection, 2),
		SCENARIO(listener_that_lost_the_race_cannot_reset_the_connection, 2),
		SCENARIO(address_that_refuses_gives_way_to_the_next_at_once, 4),
		SCENARIO(connect_is_refused_when_no_address_is_left, 2),
		SCENARIO(closed_port_is_no_reason_to_change_the_source_port, 1),
		SCENARIO(local_refusal_is_named_in_a_failed_connect, 4),
		SCENARIO(local_refusal_is_named_whichever_side_times_out, 2),
		SCENARIO(local_refusal_that_has_passed_is_not_blamed, 1),
	};

	return scenarios_run("addresses", scenarios, RTE_DIM(scenarios));
}
