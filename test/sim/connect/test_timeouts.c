/* The time allowed for a connect, for a closed port, and for silence once it has been lowered. */
#include "test/sim/scenario.h"

static void
connect_has_a_time_of_its_own(void)
{
	static const struct {
		uint64_t timeout_s, connect_timeout_s, expected_s;
	} cases[] = { { 60, 5, 5 }, { 1, 20, 20 }, { 7, 0, 7 } };

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		struct party *party = party_connect(
			new_client(WORKER()), host_add(DATAGRAM_BYTES),
			ENDPOINT(.timeout_ns = cases[i].timeout_s * SECOND_NS, .connect_now = true,
				 .connect_timeout_ns = cases[i].connect_timeout_s * SECOND_NS));

		party->allowed_error = -ETIMEDOUT;
		run_until(party->error, 60 * SECOND_NS);
		expect_that((party->ended_ns - party->created_ns) / MS_NS, ==,
			    cases[i].expected_s * 1000);
	}
}

static void
connect_timeout_does_not_bound_later_silence(void)
{
	struct party *party =
		connected_pair(ENDPOINT(LONG_TIMEOUT, .connect_timeout_ns = SECOND_NS));

	party->host->cut_off = true;
	run_for(30 * SECOND_NS);
	party->host->cut_off = false;
	close_cleanly(party);
}

#define CONNECT_TIMEOUT_NS (5 * SECOND_NS)

/* What the network says about the client's packets, at most once in `gap_ns`. */
struct reporter {
	uint8_t marks;
	uint64_t gap_ns;
	uint64_t next_ns;
};

static bool
report_at_a_limited_rate(struct packet *packet, void *state)
{
	struct reporter *reporter = state;

	if (world.now_ns >= reporter->next_ns) {
		network_inject(packet_report(packet, reporter->marks, 0), ROUND_TRIP_NS);
		reporter->next_ns = world.now_ns + reporter->gap_ns;
	}
	return true;
}

static struct party *
pair_with_a_connect_timeout(void)
{
	struct party *party =
		dial_aliases(listening(ENDPOINT(LONG_TIMEOUT)), 1,
			     ENDPOINT(LONG_TIMEOUT, .connect_timeout_ns = CONNECT_TIMEOUT_NS));

	run_until(party->peer, SECOND_NS);
	run_for(between(MS_NS, 30 * SECOND_NS));
	return party;
}

static void
port_that_stays_closed_ends_a_connection_after_the_connect_timeout(void)
{
	struct party *party = pair_with_a_connect_timeout();
	struct reporter reporter = { LINK_MARK_PORT_CLOSED, world.seed / 2 % 2 * SECOND_NS };

	model.silence_possible = true;
	RULE(DROP, .from = party->peer_host);
	RULE(DROP, .from = party->host, .when = report_at_a_limited_rate, .state = &reporter);
	STREAM(party, .count = 1, .length = 100);
	run_for(CONNECT_TIMEOUT_NS);
	expect(!party->error);
	run_until(party->error, 1500 * MS_NS);
	expect(party->error == -ETIMEDOUT && strstr(party->reason, "its port is closed"));
}

#define AWAITING LONG_TIMEOUT, .connect_timeout_ns = CONNECT_TIMEOUT_NS, .awaits_stopped_peer = true

static void
connect_awaits_a_stopped_peer_if_asked_to(void)
{
	struct app *server = listening(ENDPOINT(LONG_TIMEOUT));

	model.silence_possible = true;
	host_freeze(server->host, 6 * CONNECT_TIMEOUT_NS);

	struct party *party = dial_aliases(server, 1, ENDPOINT(AWAITING));

	run_for(5 * CONNECT_TIMEOUT_NS);
	expect(!party->error && !party->connected);
	run_until(party->peer, 4 * CONNECT_TIMEOUT_NS);
	close_cleanly(party);
}

static void
connect_awaits_no_peer_whose_host_reports_an_error(void)
{
	struct reporter reporters[] = { { LINK_MARK_UNREACHABLE }, { LINK_MARK_PORT_CLOSED } };

	for (size_t i = 0; i < RTE_DIM(reporters); i++, start_over()) {
		struct party *party = dial_aliases(listening(ENDPOINT()), 1, ENDPOINT(AWAITING));

		party->allowed_error = i ? -ECONNREFUSED : -EHOSTUNREACH;
		RULE(DROP, .from = party->host, .when = report_at_a_limited_rate,
		     .state = &reporters[i]);
		run_until(party->error, CONNECT_TIMEOUT_NS + SECOND_NS);
		expect_that(party->error, ==, party->allowed_error);
	}
}

/* The listener's side, which otherwise has no connect timeout. */
static void
accepted_endpoint_that_awaits_its_peer_ends_when_the_port_stays_closed(void)
{
	struct party *party =
		dial_aliases(listening(ENDPOINT(AWAITING)), 1, ENDPOINT(LONG_TIMEOUT));
	struct reporter reporter = { LINK_MARK_PORT_CLOSED };

	run_until(party->peer && party->connected, SECOND_NS);

	struct party *accepted = party->peer;

	model.silence_possible = true;
	RULE(DROP, .from = party->host);
	RULE(DROP, .from = accepted->host, .when = report_at_a_limited_rate, .state = &reporter);
	STREAM(accepted, .count = 1, .length = 100);
	run_until(accepted->error, CONNECT_TIMEOUT_NS + 2 * SECOND_NS);
	expect(strstr(accepted->reason, "its port is closed"));
}

static void
outage_is_ridden_out_despite_unreachable_hosts_and_stray_closed_ports(void)
{
	struct reporter reporters[] = { { LINK_MARK_UNREACHABLE },
					{ LINK_MARK_PORT_CLOSED, CONNECT_TIMEOUT_NS } };

	for (size_t i = 0; i < RTE_DIM(reporters); i++, start_over()) {
		struct party *party = pair_with_a_connect_timeout();
		struct rule *outward =
			RULE(DROP, .from = party->host, .when = report_at_a_limited_rate,
			     .state = &reporters[i]);
		struct rule *inward = RULE(DROP, .from = party->peer_host);

		STREAM(party, .count = 1, .length = 100);
		run_for(30 * SECOND_NS);
		expect_that(counter(party, "icmp_reports"), >, 4);
		outward->action = inward->action = WATCH;
		close_cleanly(party);
	}
}

/* The reports come more often than the keepalives, and some of the questions are lost. */
static void
forged_closed_ports_do_not_end_an_idle_connection(void)
{
	struct party *party = pair_with_a_connect_timeout();
	const struct rule *sent = RULE(RECORD, .from = party->host, .types = TYPE(WIRE_STATUS));

	run_until(sent->count, 30 * SECOND_NS);
	party->host->path.loss = 0.3;
	for (unsigned i = 0; i < 60; i++) {
		network_inject(packet_report(TAILQ_FIRST(&sent->kept), LINK_MARK_PORT_CLOSED, 0),
			       0);
		run_for(SECOND_NS);
	}
	expect_that(counter(party, "icmp_reports"), ==, 60);
	party->host->path.loss = 0;
	close_cleanly(party);
}

static void
lowered_timeout_spares_an_idle_peer_and_bounds_later_silence(void)
{
	struct party *party = pair_with_a_connect_timeout();

	expect_that(weft_endpoint_limit_timeout(party->endpoint, MS_NS), ==, -EINVAL);
	expect_that(weft_endpoint_limit_timeout(party->endpoint, SECOND_NS), ==, 0);
	expect_that(weft_endpoint_limit_timeout(party->endpoint, 20 * SECOND_NS), ==, 0);
	run_for(10 * SECOND_NS);
	model.silence_possible = true;
	party->host->cut_off = true;
	run_until(party->error, SECOND_NS + MS_NS);
}

static void
connect_timeout_out_of_range_is_refused(void)
{
	struct app *app = new_client(WORKER());
	int status;

	expect(!party_try_connect(app, app->host, ENDPOINT(.connect_timeout_ns = MS_NS), &status));
	expect(status == -EINVAL && strstr(weft_last_error(), "connect_timeout_ns"));
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(connect_has_a_time_of_its_own, 1),
		SCENARIO(connect_timeout_does_not_bound_later_silence, 1),
		SCENARIO(connect_awaits_a_stopped_peer_if_asked_to, 2),
		SCENARIO(connect_awaits_no_peer_whose_host_reports_an_error, 2),
		SCENARIO(accepted_endpoint_that_awaits_its_peer_ends_when_the_port_stays_closed, 2),
		SCENARIO(port_that_stays_closed_ends_a_connection_after_the_connect_timeout, 8),
		SCENARIO(outage_is_ridden_out_despite_unreachable_hosts_and_stray_closed_ports, 2),
		SCENARIO(forged_closed_ports_do_not_end_an_idle_connection, 8),
		SCENARIO(lowered_timeout_spares_an_idle_peer_and_bounds_later_silence, 4),
		SCENARIO(connect_timeout_out_of_range_is_refused, 1),
	};

	return scenarios_run("timeouts", scenarios, RTE_DIM(scenarios));
}
