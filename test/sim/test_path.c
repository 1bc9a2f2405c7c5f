/* Paths that carry less than the two links do. */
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

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(path_that_narrows_in_mid_message_is_measured_without_icmp, 10),
		SCENARIO(lone_large_packet_gets_through_a_narrow_path_promptly, 2),
		SCENARIO(path_that_widens_again_is_used_in_full, 1),
		SCENARIO(silence_is_not_taken_for_a_narrow_path, 4),
	};

	return scenarios_run("path", scenarios, RTE_DIM(scenarios));
}
