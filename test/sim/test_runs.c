/* Fragments that follow another in a burst take a shorter path, which must keep the same rules. */
#include "test/sim/model/content.h"
#include "test/sim/puppet.h"

#define STRIDE 1400
#define TOTAL (1000 * STRIDE)

static uint64_t message_key;

static struct packet *
fragment(struct puppet *puppet, uint32_t place)
{
	uint8_t body[STRIDE];

	content_fill(message_key, (size_t)place * STRIDE - WIRE_TOTAL_BYTES, body, STRIDE);
	return puppet_forge(puppet, segment(WIRE_MORE, place, body, STRIDE));
}

/* Odd seeds have the message go into a buffer, and even ones take it in pieces. */
static struct puppet
puppet_in_mid_message(void)
{
	struct puppet puppet = puppet_connected_to(
		new_server(WORKER(), ENDPOINT(.window_bytes = WIRE_CREDIT_MIN)));
	uint8_t body[STRIDE];

	puppet.party->habits = world.seed % 2 ? (struct habits){ .supply_buffer = 1 }
					      : (struct habits){ .take_pieces = 1 };
	message_key = party_book(puppet.party->peer, TOTAL);
	store32(body, TOTAL);
	content_fill(message_key, 0, body + WIRE_TOTAL_BYTES, STRIDE - WIRE_TOTAL_BYTES);
	puppet_send(&puppet, segment(WIRE_FIRST, 0, body, STRIDE));
	return puppet;
}

static void
expect_counted_in_one_burst(struct puppet *puppet, struct packet *first, struct packet *second,
			    const char *counter, uint64_t rise)
{
	uint64_t before = host_counter(puppet->target, counter);

	network_inject(first, 0);
	puppet_send_packet(puppet, second);
	expect_that(host_counter(puppet->target, counter), ==, before + rise);
}

static void
index_token_address_and_ports_must_all_match(void)
{
	struct puppet puppet = puppet_in_mid_message();
	struct puppet others[IMPOSTORS];

	puppet_make_impostors(&puppet, others);
	for (uint32_t i = 0; i < RTE_DIM(others); i++) {
		struct packet *good = fragment(&puppet, i + 1);

		others[i].next_number = puppet.next_number;
		expect_counted_in_one_burst(&puppet, good, fragment(&others[i], i + 2),
					    "drop_unknown_endpoint", 1);
	}
}

static void
damage_and_repeats_are_counted(void)
{
	struct puppet puppet = puppet_in_mid_message();
	struct packet *good = fragment(&puppet, 1), *bad = fragment(&puppet, 2);

	bad->data[STRIDE] ^= 1;
	expect_counted_in_one_burst(&puppet, good, bad, "drop_corrupt", 1);
	/* One in order, and one early. */
	for (uint32_t place = 2; place <= 4; place += 2) {
		good = fragment(&puppet, place);
		expect_counted_in_one_burst(&puppet, good, fragment(&puppet, place),
					    "drop_duplicate", 1);
	}
}

/* The gap at place 1 keeps the credit from being topped up. */
static void
credit_is_not_exceeded(void)
{
	struct puppet puppet = puppet_in_mid_message();

	for (uint32_t place = 2; place < 200; place++)
		network_inject(fragment(&puppet, place), 0);
	run_for(ROUND_TRIP_NS);
	expect_that(host_counter(puppet.target, "segments_early"), ==,
		    (WIRE_CREDIT_MIN - wire_charge(WIRE_FIRST, STRIDE, 0)) /
			    wire_charge(WIRE_MORE, STRIDE, 0));
}

static void
nothing_is_taken_after_the_end(void)
{
	struct puppet puppet = puppet_in_mid_message();

	puppet.party->allowed_error = -EPROTO;
	puppet_send(&puppet, FORGERY({ .type = WIRE_STATUS, .detail = WIRE_END }));

	struct packet *first = fragment(&puppet, 1);

	expect_counted_in_one_burst(&puppet, first, fragment(&puppet, 2), "drop_unexpected", 2);
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(index_token_address_and_ports_must_all_match, 2),
		SCENARIO(damage_and_repeats_are_counted, 2),
		SCENARIO(credit_is_not_exceeded, 2),
		SCENARIO(nothing_is_taken_after_the_end, 2),
	};

	return scenarios_run("runs", scenarios, RTE_DIM(scenarios));
}
