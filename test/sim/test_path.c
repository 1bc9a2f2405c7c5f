/* Paths that carry less than the two links do, and what ICMP says about a path. */
#include "test/sim/scenario.h"

#define NARROW_BYTES 1252 /* at an MTU of 1280 */
#define JUMBO_BYTES 8972

static struct party *
pair_of(uint16_t datagram_bytes)
{
	struct app *server = app_start(host_add(datagram_bytes), WORKER());

	app_listen(server, ENDPOINT());
	return connected(app_start(host_add(datagram_bytes), WORKER()), server, ENDPOINT());
}

static void
path_that_narrows_in_mid_message_is_measured_without_icmp(void)
{
	struct party *party = pair_of(world.seed % 2 ? JUMBO_BYTES : DATAGRAM_BYTES);

	STREAM(party, .count = 100, .length = MIB, .flags = WEFT_DIRECT);
	STREAM(party, .count = 2000, .length = 300, .flags = WEFT_HIGH);
	run_for(between(10, 200) * US_NS);
	party->host->path.datagram_bytes = NARROW_BYTES;
	run_until(party_delivered(party), 50 * MS_NS);
	expect_that(party_info(party).packet_bytes, ==, NARROW_BYTES);
	expect_that(counter(party, "packet_size_drops"), >, 0);
	close_cleanly(party);
}

static void
lone_large_packet_gets_through_a_narrow_path_promptly(void)
{
	struct party *party = pair_of(DATAGRAM_BYTES);

	party->host->path.datagram_bytes = LINK_DATAGRAM_MIN;
	expect_that(party_send(party, 1400, WEFT_COPY), ==, 0);
	run_until(party_delivered(party), 2 * MS_NS);
}

static void
path_that_widens_again_is_used_in_full(void)
{
	struct party *party = pair_of(DATAGRAM_BYTES);

	party->host->path.datagram_bytes = NARROW_BYTES;
	STREAM(party, ENDLESS, .gap_ns = 20 * MS_NS);
	run_until(party_info(party).packet_bytes == NARROW_BYTES, 2 * SECOND_NS);
	run_for(2 * SECOND_NS);
	party->host->path.datagram_bytes = 0;
	run_until(party_info(party).packet_bytes == DATAGRAM_BYTES, 11 * SECOND_NS);
}

static void
silence_is_not_taken_for_a_narrow_path(void)
{
	struct party *party = pair_of(DATAGRAM_BYTES);

	STREAM(party, .count = 4, .length = MIB);
	run_for(2 * ROUND_TRIP_NS);
	host_freeze(party->peer_host, 20 * MS_NS);
	close_cleanly(party);
	expect_that(counter(party, "tail_probes"), >, 4);
	expect_that(counter(party, "packet_size_drops"), ==, 0);
}

static void
random_loss_is_not_taken_for_a_narrow_path(void)
{
	struct party *party = pair_of(DATAGRAM_BYTES);

	STREAM(party, ENDLESS);
	run_for(MS_NS);
	party->host->path.loss = 0.25;
	run_until(counter(party, "retransmissions") > 5000, 5 * SECOND_NS);
	expect_that(counter(party, "packet_size_drops"), ==, 0);
	expect_that(party_info(party).packet_bytes, ==, DATAGRAM_BYTES);
}

/* What a router or the peer's kernel would send back about a packet. */
static bool
report_back(struct packet *packet, void *state)
{
	uint8_t marks = *(const uint8_t *)state;
	struct packet report = {
		.from = packet->to,
		.to = packet->from,
		.from_port = packet->to_port,
		.to_port = packet->from_port,
		.marks = marks,
	};

	if (marks == LINK_MARK_TOO_BIG && packet->length <= NARROW_BYTES)
		return false;
	network_inject(packet_new(&report, packet->data, MIN(packet->length, 64)), DELAY_NS);
	return true;
}

static void
too_big_report_shrinks_packets_at_once(void)
{
	struct party *party = pair_of(DATAGRAM_BYTES);
	uint8_t marks = LINK_MARK_TOO_BIG;

	RULE(DROP, .from = party->host, .when = report_back, .state = &marks);
	STREAM(party, .count = 30, .length = MIB);
	run_until(counter(party, "packet_size_drops"), ROUND_TRIP_NS);
	run_until(party_delivered(party), 50 * MS_NS);
	expect_that(party_info(party).packet_bytes, ==, NARROW_BYTES);
}

static void
reports_explain_a_failed_connect(void)
{
	struct app *client = new_client(WORKER());
	uint8_t marks = world.seed % 2 ? LINK_MARK_PORT_CLOSED : LINK_MARK_UNREACHABLE;
	int error = world.seed % 2 ? -ECONNREFUSED : -EHOSTUNREACH;

	RULE(DROP, .from = client->host, .when = report_back, .state = &marks);

	struct party *party =
		party_connect(client, host_add(DATAGRAM_BYTES), ENDPOINT(.connect_now = true));

	party->allowed_error = error;
	run_for(TIMEOUT_NS - MS_NS);
	expect(!party->error);
	run_until(party->error, 2 * MS_NS);
	expect_that(party->error, ==, error);
}

static void
reports_never_end_a_connection(void)
{
	struct party *party = pair_of(DATAGRAM_BYTES);
	uint8_t marks = LINK_MARK_PORT_CLOSED;
	struct rule *rule = RULE(WATCH, .from = party->host, .when = report_back, .state = &marks);

	STREAM(party, .count = 10, .length = 5000);
	run_for(2 * TIMEOUT_NS);
	expect_that(counter(party, "icmp_reports"), >, 10);
	rule->when = NULL;
	close_cleanly(party);
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(path_that_narrows_in_mid_message_is_measured_without_icmp, 10),
		SCENARIO(lone_large_packet_gets_through_a_narrow_path_promptly, 2),
		SCENARIO(path_that_widens_again_is_used_in_full, 1),
		SCENARIO(too_big_report_shrinks_packets_at_once, 2),
		SCENARIO(reports_explain_a_failed_connect, 2),
		SCENARIO(reports_never_end_a_connection, 1),
		SCENARIO(silence_is_not_taken_for_a_narrow_path, 4),
		SCENARIO(random_loss_is_not_taken_for_a_narrow_path, 4),
	};

	return scenarios_run("path", scenarios, RTE_DIM(scenarios));
}
