/* Delivery over a faulty network: sizes, the wrap, each fault by itself, and lost tails. */
#include "test/sim/scenario.h"
#include "transport/wire/seal.h"

#define BODY_BYTES (DATAGRAM_BYTES - WIRE_HEADER_BYTES - WIRE_TRAILER_BYTES)

static void
every_size_up_to_three_packets_arrives(void)
{
	static const uint32_t modes[] = { WEFT_COPY, WEFT_BUFFERED, WEFT_DIRECT };
	struct party *party = connected_pair(ENDPOINT(.queue_bytes = 16 * MIB));

	app_attach_arena(party->app, 16 * MIB);
	party->peer->habits = (struct habits){ .supply_buffer = 0.3, .take_pieces = 0.5 };
	for (uint32_t length = 0; length <= 3 * DATAGRAM_BYTES; length++)
		expect_that(party_send(party, length, modes[world.seed % 3]), ==, 0);
	close_cleanly(party);
}

static void
message_of_the_default_limit_arrives_under_loss(void)
{
	struct party *party = connected_pair(ENDPOINT());

	party->host->path.loss = 0.01;
	expect_that(party_send(party, WEFT_MESSAGE_LIMIT_DEFAULT + 1, WEFT_DIRECT), ==, -EMSGSIZE);
	expect_that(party_send(party, WEFT_MESSAGE_LIMIT_DEFAULT, WEFT_DIRECT), ==, 0);
	close_cleanly(party);
	expect_that(counter(party, "retransmissions"), >, 0);
}

static void
messages_of_one_poll_share_packets_and_wait_for_no_timer(void)
{
	struct party *party = connected_pair(ENDPOINT());
	struct rule *segments = RULE(WATCH, .types = SEGMENTS);

	for (unsigned i = 0; i < 2 * (BODY_BYTES / 66); i++)
		expect_that(party_send(party, 64, WEFT_COPY), ==, 0);
	run_for(US_NS);
	expect_that(segments->count, ==, 2);
	expect_that(party_send(party, 1, WEFT_COPY), ==, 0);
	run_until(party_delivered(party), DELAY_NS + 2 * US_NS);
}

/* For each counter: whether it has been seen just below its wrap, and then just above. */
struct wraps {
	struct wrap {
		bool below;
		bool above;
	} number, sequence[2], next[2], consumed[2], credit[2], echo;
};

static void
note(struct wrap *wrap, uint32_t value)
{
	wrap->above |= wrap->below && value < UINT32_MAX / 4;
	wrap->below |= value > UINT32_MAX / 4 * 3;
}

static bool
note_counters(struct packet *packet, void *state)
{
	struct wraps *wraps = state;
	struct wire_header header = packet_header(packet);
	struct wire_ack ack;

	note(&wraps->number, header.number);
	if (wire_is_segment(header.type))
		note(&wraps->sequence[header.flags & WIRE_FLAG_HIGH], header.sequence);
	for (unsigned priority = 0; priority < 2; priority++) {
		if (!packet_ack(packet, priority, &ack))
			continue;
		note(&wraps->next[priority], ack.next);
		note(&wraps->consumed[priority], ack.consumed);
		note(&wraps->credit[priority], ack.credit_limit);
		note(&wraps->echo, ack.echo);
	}
	return true;
}

static void
every_counter_crosses_its_wrap_under_faults(void)
{
	struct wraps wraps = { 0 };

	RULE(WATCH, .types = SEGMENTS | TYPE(WIRE_STATUS), .when = note_counters, .state = &wraps);

	struct party *party = connected_pair(ENDPOINT());

	for (struct party *side = party; side; side = side == party ? party->peer : NULL) {
		side->host->path = (struct network_path){ .delay_ns = DELAY_NS,
							  .loss = 0.2,
							  .reorder = 0.2,
							  .duplicate = 0.1,
							  .lateness_ns = ROUND_TRIP_NS };
		for (unsigned priority = 0; priority < 2; priority++)
			STREAM(side, .count = 100, .length = between(1000, 4000),
			       .flags = priority);
	}
	close_cleanly(party);
	expect(wraps.number.above && wraps.echo.above);
	for (unsigned priority = 0; priority < 2; priority++)
		expect(wraps.sequence[priority].above && wraps.next[priority].above &&
		       wraps.consumed[priority].above && wraps.credit[priority].above);
	expect_that(counter(party, "retransmissions"), >, 0);
}

static struct party *
transfer_over(struct network_path path)
{
	struct party *party = connected_pair(ENDPOINT());

	path.delay_ns = DELAY_NS;
	party->host->path = party->peer_host->path = path;
	party->peer->habits = (struct habits){ .supply_buffer = 0.3, .take_pieces = 0.5 };
	STREAM(party, .count = 100, .length = 20000, .flags = WEFT_DIRECT);
	STREAM(party, .count = 2000, .length = 100, .flags = WEFT_HIGH);
	close_cleanly(party);
	return party;
}

static void
clean_network_needs_no_repair_and_drops_nothing(void)
{
	struct party *party = transfer_over((struct network_path){ 0 });

	expect_that(counter(party, "retransmissions"), ==, 0);
	expect_that(counter(party->peer, "segments_early"), ==, 0);
	expect_that(counter(party->peer, "segments_received"), ==, counter(party, "segments_sent"));
	expect_that(host_drops(party->host) + host_drops(party->peer_host), ==, 0);
}

static void
loss_is_repaired_selectively(void)
{
	struct party *party =
		transfer_over((struct network_path){ .loss = world.seed % 2 ? 0.3 : 0.02 });

	expect_that(counter(party, "retransmissions"), >=, network_counts.segments_lost);
	expect_that(counter(party, "retransmissions"), <=, 2 * network_counts.segments_lost);
	expect_that(network_counts.segments_lost, >, 0);
}

static void
reordered_segments_are_held_and_rarely_sent_again(void)
{
	struct party *party = transfer_over(
		(struct network_path){ .reorder = 0.2, .lateness_ns = ROUND_TRIP_NS / 2 });

	expect_that(counter(party->peer, "segments_early"), >, 0);
	expect_that(counter(party, "retransmissions"), <, counter(party, "segments_sent") / 20);
}

static void
duplicates_are_dropped_and_counted(void)
{
	struct party *party = transfer_over((struct network_path){ .duplicate = 0.2 });

	expect_that(network_counts.segments_duplicated, >, 0);
	expect_that(counter(party->peer, "drop_duplicate"), ==, network_counts.segments_duplicated);
}

static void
corruption_is_dropped_counted_and_repaired(void)
{
	struct party *party = transfer_over((struct network_path){ .corrupt = 0.1 });

	expect_that(counter(party->peer, "drop_corrupt"), >, 0);
	expect_that(counter(party, "retransmissions"), >=, network_counts.segments_lost);
}

static void
warm_up(struct party *party)
{
	for (unsigned i = 0; i < 10; i++) {
		expect_that(party_send(party, 100, WEFT_COPY), ==, 0);
		run_for(2 * ROUND_TRIP_NS);
	}
}

static void
lone_last_packet_is_repaired_within_three_round_trips(void)
{
	struct party *party = connected_pair(ENDPOINT());

	if (world.seed % 2)
		warm_up(party);
	RULE(DROP, .types = SEGMENTS, .limit = 1);
	expect_that(party_send(party, 100, WEFT_COPY), ==, 0);
	run_until(party_delivered(party), 3 * ROUND_TRIP_NS + 50 * US_NS);
	expect_that(counter(party, "tail_probes"), ==, 1);
}

static void
lost_acknowledgement_is_given_again_for_the_duplicate(void)
{
	struct party *party = connected_pair(ENDPOINT());

	RULE(DROP, .from = party->peer_host, .limit = 3);
	expect_that(party_send(party, 100, WEFT_DIRECT), ==, 0);
	run_until(party->out[WEFT_LOW].reported == 1, MS_NS);
	expect_that(counter(party->peer, "drop_duplicate"), >, 0);
}

static bool
is_odd_segment(struct packet *packet, void *state __rte_unused)
{
	return packet_header(packet).sequence % 2;
}

static bool
has_every_range(struct packet *packet, void *state __rte_unused)
{
	struct wire_ack ack;

	return packet_ack(packet, WEFT_LOW, &ack) && ack.range_count == WIRE_RANGES_MAX;
}

static void
more_holes_than_an_acknowledgement_can_name_are_repaired(void)
{
	struct app *client = new_client(WORKER());

	client->host->path.delay_ns = 20 * DELAY_NS;

	struct party *party = connected(client, new_server(WORKER(), ENDPOINT()), ENDPOINT());
	struct rule *full = RULE(WATCH, .when = has_every_range);

	STREAM(party, .count = 200, .length = 100000, .flags = WEFT_DIRECT);
	run_until(party->peer->in[WEFT_LOW].delivered == 100, SECOND_NS);
	RULE(DROP, .types = SEGMENTS, .when = is_odd_segment, .limit = 400);
	close_cleanly(party);
	expect_that(full->count, >, 0);
	expect_that(counter(party, "retransmissions"), >=, 400);
	expect_that(counter(party, "retransmissions"), <, 500);
}

static bool
is_segment_number(struct packet *packet, void *state)
{
	return packet_header(packet).sequence == *(const uint32_t *)state;
}

static bool
note_highest_segment(struct packet *packet, void *state)
{
	uint32_t *highest = state;

	*highest = MAX(*highest, packet_header(packet).sequence - WIRE_ORIGIN);
	return true;
}

/* Makes each side take the other for a release that lacks the feature. */
static bool
hide_wide_window(struct packet *packet, void *state)
{
	struct wire_hello hello = packet_hello(packet);

	(void)state;
	hello.features_offered &= ~WIRE_FEATURE_WIDE;
	wire_write_hello(packet->data + WIRE_HEADER_BYTES, &hello);
	seal_crc(packet->data, packet->data + packet->length - WIRE_TRAILER_BYTES);
	return true;
}

/* Returns the most segments that were outstanding while one of them could not get through. */
static uint32_t
span_behind_a_stubborn_hole(uint32_t message_bytes)
{
	struct weft_worker_options worker = WORKER(.budget_bytes = 2048ull * MIB);
	struct weft_endpoint_options options = ENDPOINT(.window_bytes = 256 * MIB);
	struct party *party = connected(new_client(worker), new_server(worker, options), options);
	static uint32_t hole, highest;

	hole = WIRE_ORIGIN + 100;
	highest = 0;

	struct rule *loss = RULE(DROP, .types = SEGMENTS | TYPE(WIRE_PART),
				 .when = is_segment_number, .state = &hole);

	RULE(WATCH, .types = SEGMENTS, .when = note_highest_segment, .state = &highest);
	STREAM(party, .count = 120 * MIB / message_bytes, .length = message_bytes,
	       .flags = WEFT_DIRECT);
	run_for(200 * MS_NS);

	uint32_t span = highest + 1 - (hole - WIRE_ORIGIN);

	loss->action = WATCH;
	close_cleanly(party);
	expect_that(counter(party->peer, "drop_outside_window"), ==, 0);
	return span;
}

static void
peer_without_the_wide_window_gets_no_more_than_the_narrow_span(void)
{
	RULE(WATCH, .types = TYPE(WIRE_CONNECT) | TYPE(WIRE_ACCEPT), .when = hide_wide_window);
	expect_that(span_behind_a_stubborn_hole(world.seed % 2 ? MIB : 1400), ==, WIRE_NARROW_SPAN);
}

static void
peer_with_the_wide_window_gets_more_than_sixteen_bits_can_count(void)
{
	expect_that(span_behind_a_stubborn_hole(world.seed % 2 ? MIB : 1400), >, UINT16_MAX + 100);
}

static void
round_trip_far_above_the_handshakes_retry_is_learnt(void)
{
	struct app *client = new_client(WORKER());
	struct app *server = new_server(WORKER(), ENDPOINT());

	client->host->path.delay_ns = server->host->path.delay_ns = 100 * MS_NS;

	struct party *party = connected(client, server, ENDPOINT());

	STREAM(party, .count = 1000, .length = 1000);
	close_cleanly(party);
	expect(party_info(party).round_trip_ns[WEFT_LOW] / MS_NS == 200);
	expect_that(counter(party, "retransmissions"), <, 20);
}

/* A lost probe makes the oldest segment the last that is found lost. Nothing moves without it. */
static void
oldest_lost_segment_is_repaired_first(void)
{
	struct party *party = connected_pair(ENDPOINT());
	struct rule *lost = RULE(DROP, .types = SEGMENTS, .limit = 9);

	STREAM(party, .count = 8, .length = 1400);
	run_until(lost->count == 9, MS_NS);
	run_for(ROUND_TRIP_NS / 2);

	struct rule *repair = RULE(RECORD, .types = SEGMENTS, .skip = 1, .limit = 1);

	expect_that(party_send(party, 1400, WEFT_COPY), ==, 0);
	run_until(repair->count, MS_NS);
	expect_that(counter(party, "tail_probes"), ==, 1);
	expect_that(packet_header(TAILQ_FIRST(&repair->kept)).sequence, ==, WIRE_ORIGIN);
	close_cleanly(party);
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(every_size_up_to_three_packets_arrives, 3),
		SCENARIO(message_of_the_default_limit_arrives_under_loss, 1),
		SCENARIO(messages_of_one_poll_share_packets_and_wait_for_no_timer, 1),
		SCENARIO(every_counter_crosses_its_wrap_under_faults, 50),
		SCENARIO(clean_network_needs_no_repair_and_drops_nothing, 3),
		SCENARIO(loss_is_repaired_selectively, 10),
		SCENARIO(reordered_segments_are_held_and_rarely_sent_again, 5),
		SCENARIO(duplicates_are_dropped_and_counted, 5),
		SCENARIO(corruption_is_dropped_counted_and_repaired, 5),
		SCENARIO(lone_last_packet_is_repaired_within_three_round_trips, 10),
		SCENARIO(lost_acknowledgement_is_given_again_for_the_duplicate, 1),
		SCENARIO(more_holes_than_an_acknowledgement_can_name_are_repaired, 1),
		SCENARIO(peer_without_the_wide_window_gets_no_more_than_the_narrow_span, 2),
		SCENARIO(peer_with_the_wide_window_gets_more_than_sixteen_bits_can_count, 2),
		SCENARIO(round_trip_far_above_the_handshakes_retry_is_learnt, 1),
		SCENARIO(oldest_lost_segment_is_repaired_first, 1),
	};

	return scenarios_run("repair", scenarios, RTE_DIM(scenarios));
}
