/* Who gets the link: the two priorities, and congestion control at a bottleneck. */
#include "test/sim/scenario.h"

static uint64_t
delivered_bytes(const struct party *sender, unsigned priority)
{
	return sender->peer->in[priority].delivered_bytes;
}

static uint64_t
capacity_bytes(uint64_t bits_per_second, uint64_t duration_ns)
{
	return bits_per_second / 8 * duration_ns / SECOND_NS;
}

static void
high_message_overtakes_queued_low_ones(void)
{
	struct party *party = connected_pair(ENDPOINT(.queue_bytes = 8 * MIB));

	STREAM(party, .count = 8, .length = MIB, .flags = WEFT_DIRECT);
	run_for(between(0, 10 * ROUND_TRIP_NS));
	expect_that(party_send(party, 100, WEFT_HIGH), ==, 0);
	run_until(party->peer->in[WEFT_HIGH].delivered, 2 * ROUND_TRIP_NS);
	expect_that(party->peer->in[WEFT_LOW].delivered, <, 4);
	close_cleanly(party);
}

static void
expect_high_flow_unhindered(struct party *party)
{
	for (unsigned i = 1; i <= 500; i++) {
		expect_that(party_send(party, 1000, WEFT_HIGH), ==, 0);
		run_until(party->peer->in[WEFT_HIGH].delivered == i, DELAY_NS + 2 * US_NS);
	}
	expect_that(party->peer->in[WEFT_LOW].delivered, ==, 0);
}

static void
high_flow_never_waits_for_the_low_ones_credit(void)
{
	struct party *party = connected_pair(ENDPOINT());

	party->peer->habits.dawdle_ns = NEVER;
	party_pause(party->peer, WEFT_LOW);
	STREAM(party, ENDLESS);
	run_until(counter(party, "credit_probes"), MS_NS);
	expect_high_flow_unhindered(party);
}

static bool
is_low(struct packet *packet, void *state __rte_unused)
{
	return !(packet_header(packet).flags & WIRE_FLAG_HIGH);
}

static void
high_flow_never_waits_for_the_low_ones_repairs(void)
{
	struct party *party = connected_pair(ENDPOINT());

	RULE(DROP, .types = SEGMENTS, .when = is_low);
	STREAM(party, ENDLESS);
	run_until(counter(party, "retransmissions"), MS_NS);
	expect_high_flow_unhindered(party);
}

/* The narrow place is the sender's own device, or one further on. */
static void
high_flow_gets_most_of_a_full_link_but_does_not_starve_the_low_one(void)
{
	struct party *party = connected_pair(ENDPOINT());
	struct line *narrow =
		world.seed % 2 ? &party->host->device.line : &party->peer_host->bottleneck;

	narrow->bits_per_second = 10 * GBIT;
	STREAM(party, ENDLESS, .flags = WEFT_HIGH);
	STREAM(party, ENDLESS, .flags = WEFT_LOW);
	run_for(10 * MS_NS);

	uint64_t low_bytes = delivered_bytes(party, WEFT_LOW);
	uint64_t high_bytes = delivered_bytes(party, WEFT_HIGH);

	run_for(20 * MS_NS);
	low_bytes = delivered_bytes(party, WEFT_LOW) - low_bytes;
	high_bytes = delivered_bytes(party, WEFT_HIGH) - high_bytes;
	expect_that(high_bytes, >, low_bytes);
	expect_that(low_bytes, >, high_bytes / 100);
}

#define SENDERS_MAX 8

/* A sender that kept its whole credit under way would queue for milliseconds. */
static void
share_a_bottleneck(bool staggered)
{
	struct app *server = new_server(WORKER(), ENDPOINT());
	struct line *bottleneck = &server->host->bottleneck;
	struct party *senders[SENDERS_MAX];
	uint64_t earlier_bytes[SENDERS_MAX], total_bytes = 0;
	unsigned count = 1 << world.seed % 4;

	bottleneck->bits_per_second = 10 * GBIT;
	for (unsigned i = 0; i < count; i++) {
		senders[i] = connected(new_client(WORKER()), server, ENDPOINT());
		if (staggered)
			STREAM(senders[i], ENDLESS);
	}
	for (unsigned i = 0; i < count; i++)
		STREAM(senders[i], ENDLESS);
	run_for(20 * MS_NS);
	bottleneck->longest_wait_ns = 0;
	for (unsigned i = 0; i < count; i++)
		earlier_bytes[i] = delivered_bytes(senders[i], WEFT_LOW);
	run_for(10 * MS_NS);

	uint64_t most_bytes = capacity_bytes(10 * GBIT, 10 * MS_NS);

	for (unsigned i = 0; i < count; i++) {
		uint64_t bytes = delivered_bytes(senders[i], WEFT_LOW) - earlier_bytes[i];

		expect_that(bytes, >, most_bytes / count / 4);
		total_bytes += bytes;
	}
	expect_that(total_bytes, >, most_bytes / 100 * 85);
	expect_that(bottleneck->longest_wait_ns, <, 5 * ROUND_TRIP_NS);
}

static void
senders_that_start_together_share_a_bottleneck_with_a_short_queue(void)
{
	share_a_bottleneck(false);
}

/* Each finds the others' queue, and could take it for the path's own delay. */
static void
latecomers_share_a_bottleneck_with_a_short_queue(void)
{
	share_a_bottleneck(true);
}

/* The longer round trip looks like a queue, but sending less does not shorten it. */
static void
rate_recovers_after_the_route_gets_longer(void)
{
	struct party *party = connected_pair(ENDPOINT());

	party->peer_host->bottleneck.bits_per_second = GBIT;
	STREAM(party, ENDLESS);
	run_for(5 * MS_NS);
	party->host->path.delay_ns = 20 * DELAY_NS;
	run_for(500 * MS_NS);

	uint64_t earlier_bytes = delivered_bytes(party, WEFT_LOW);

	run_for(20 * MS_NS);
	expect_that(delivered_bytes(party, WEFT_LOW) - earlier_bytes, >,
		    capacity_bytes(GBIT, 20 * MS_NS) / 2);
}

static void
sender_backs_off_when_the_path_narrows_and_returns_when_it_widens(void)
{
	struct party *party = connected_pair(ENDPOINT());
	struct line *bottleneck = &party->peer_host->bottleneck;

	bottleneck->bits_per_second = 40 * GBIT;
	STREAM(party, ENDLESS);
	run_for(2 * MS_NS);
	bottleneck->bits_per_second = GBIT;
	run_for(20 * MS_NS);
	bottleneck->longest_wait_ns = 0;
	run_for(10 * MS_NS);
	expect_that(bottleneck->longest_wait_ns, <, 5 * ROUND_TRIP_NS);

	bottleneck->bits_per_second = 40 * GBIT;
	run_for(3 * MS_NS);

	uint64_t earlier_bytes = delivered_bytes(party, WEFT_LOW);

	run_for(MS_NS);
	expect_that(delivered_bytes(party, WEFT_LOW) - earlier_bytes, >,
		    capacity_bytes(40 * GBIT, MS_NS) / 100 * 85);
}

static void
random_loss_does_not_collapse_the_rate(void)
{
	struct party *party = connected_pair(ENDPOINT());

	party->peer_host->bottleneck.bits_per_second = 25 * GBIT;
	party->host->path.loss = party->peer_host->path.loss = 0.01;
	STREAM(party, ENDLESS);
	run_for(5 * MS_NS);
	expect_that(delivered_bytes(party, WEFT_LOW), >,
		    capacity_bytes(25 * GBIT, 5 * MS_NS) / 100 * 75);
	expect_that(counter(party, "retransmissions"), >, 0);
}

static bool
mark_congested(struct packet *packet, void *state __rte_unused)
{
	packet->marks |= LINK_MARK_CONGESTED;
	return true;
}

static void
congestion_marks_slow_the_sender_to_less_than_a_packet_a_round_trip(void)
{
	struct party *party = connected_pair(ENDPOINT());
	struct rule *marks = RULE(WATCH, .types = SEGMENTS, .when = mark_congested);

	STREAM(party, ENDLESS);
	run_for(10 * MS_NS);
	marks->count = 0;
	run_for(1000 * ROUND_TRIP_NS);
	expect(marks->count > 0 && marks->count < 900);
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(high_message_overtakes_queued_low_ones, 5),
		SCENARIO(high_flow_never_waits_for_the_low_ones_credit, 1),
		SCENARIO(high_flow_never_waits_for_the_low_ones_repairs, 1),
		SCENARIO(high_flow_gets_most_of_a_full_link_but_does_not_starve_the_low_one, 2),
		SCENARIO(senders_that_start_together_share_a_bottleneck_with_a_short_queue, 4),
		SCENARIO(latecomers_share_a_bottleneck_with_a_short_queue, 4),
		SCENARIO(rate_recovers_after_the_route_gets_longer, 1),
		SCENARIO(sender_backs_off_when_the_path_narrows_and_returns_when_it_widens, 1),
		SCENARIO(random_loss_does_not_collapse_the_rate, 3),
		SCENARIO(congestion_marks_slow_the_sender_to_less_than_a_packet_a_round_trip, 1),
	};

	return scenarios_run("sharing", scenarios, RTE_DIM(scenarios));
}
