/* Packets that no correct peer sends: each is counted, and none does harm. */
#include "test/sim/puppet.h"
#include "transport/wire/sack.h"

#define STRIDE 1200

static struct puppet
new_puppet(void)
{
	return puppet_connected_to(
		new_server(WORKER(.message_limit_bytes = 100000, .budget_bytes = MIB), ENDPOINT()));
}

static void
expect_dropped(struct puppet *puppet, struct packet *packet, const char *reason)
{
	uint64_t drops = host_drops(puppet->target);
	uint64_t count = host_counter(puppet->target, reason);

	puppet_send_packet(puppet, packet);
	require(host_counter(puppet->target, reason) == count + 1, "%s did not rise", reason);
	expect_that(host_drops(puppet->target), ==, drops + 1);
}

static struct packet *
forge_message(struct puppet *puppet, uint32_t place)
{
	uint8_t body[WIRE_LENGTH_BYTES + 100];

	store16(body, 100);
	memcpy(body + WIRE_LENGTH_BYTES, puppet_compose(puppet, 100), 100);
	return puppet_forge(puppet, segment(WIRE_WHOLE, place, body, sizeof(body)));
}

static void
expect_still_working(struct puppet *puppet)
{
	expect_that(puppet->party->in[WEFT_LOW].delivered, ==, 0);
	puppet_send_packet(puppet, forge_message(puppet, 0));
	expect_that(puppet->party->in[WEFT_LOW].delivered, ==, 1);
}

static struct packet *
resealed(struct packet *packet)
{
	seal_crc(packet->data, packet->data + packet->length - WIRE_TRAILER_BYTES);
	return packet;
}

static void
every_truncation_and_every_flipped_bit_is_counted(void)
{
	struct puppet puppet = new_puppet();
	struct packet *good = forge_message(&puppet, 0);

	for (size_t length = 0; length < good->length; length++)
		expect_dropped(&puppet, packet_new(good, good->data, length),
			       length < WIRE_HEADER_BYTES + WIRE_TRAILER_BYTES ? "drop_truncated"
									       : "drop_corrupt");
	for (size_t bit = 0; bit < 8 * (size_t)good->length; bit++) {
		struct packet *bad = packet_copy(good);
		struct wire_packet parsed;

		bad->data[bit / 8] ^= 1 << bit % 8;
		expect_dropped(&puppet, bad,
			       wire_parse(&parsed, bad->data, bad->length) ? "drop_corrupt"
									   : "drop_truncated");
		expect(TAILQ_EMPTY(&puppet.host->device.inbox));
	}
	puppet_send_packet(&puppet, good);
	expect_that(puppet.party->in[WEFT_LOW].delivered, ==, 1);
}

static void
unknown_types_and_flags_are_counted(void)
{
	const uint32_t known = SEGMENTS | HANDSHAKE | TYPE(WIRE_STATUS) | TYPE(WIRE_RESET) |
			       TYPE(WIRE_REFUSE) | TYPE(WIRE_UNKNOWN);
	struct puppet puppet = new_puppet();
	const struct wire_header headers[] = {
		{ .type = WIRE_STATUS, .flags = 0x20 },
		{ .type = WIRE_RESET, .flags = 0x40 },
		{ .type = WIRE_MORE, .flags = 0x80 },
		{ .type = WIRE_CONNECT, .flags = WIRE_FLAG_HIGH },
		{ .type = WIRE_WHOLE, .detail = 0 },
		{ .type = WIRE_WHOLE, .detail = WIRE_MESSAGES_MAX + 1 },
	};

	for (unsigned type = 0; type <= UINT8_MAX; type++)
		if (type >= 32 || !(known & TYPE(type)))
			expect_dropped(&puppet, puppet_forge(&puppet, FORGERY({ .type = type })),
				       "drop_malformed");
	for (size_t i = 0; i < RTE_DIM(headers); i++)
		expect_dropped(&puppet, puppet_forge(&puppet, FORGERY(headers[i])),
			       "drop_malformed");
	expect_still_working(&puppet);
}

static void
packet_is_taken_only_if_index_token_address_and_ports_all_match(void)
{
	struct puppet puppet = new_puppet();
	struct puppet others[IMPOSTORS];

	puppet_make_impostors(&puppet, others);
	for (size_t i = 0; i < RTE_DIM(others); i++) {
		struct wire_header unknown = { .type = WIRE_UNKNOWN,
					       .index = puppet.hello.index + (i == 0),
					       .token = puppet.hello.token + (i == 1) };

		expect_dropped(&others[i],
			       puppet_forge(&others[i], FORGERY({ .type = WIRE_RESET })),
			       "drop_unknown_endpoint");
		expect(puppet_heard(&others[i], WIRE_UNKNOWN));
		expect_dropped(&others[i], puppet_forge(&others[i], FORGERY(unknown)),
			       "drop_unknown_endpoint");
	}
	expect_still_working(&puppet);
}

static void
handshake_answers_do_not_disturb_an_open_connection(void)
{
	struct puppet puppet = puppet_called_by(new_client(WORKER()), ENDPOINT());
	uint8_t body[WIRE_HELLO_BYTES] = { 0 };

	for (unsigned type = WIRE_COOKIE; type <= WIRE_REFUSE; type++) {
		struct forgery answer = { { .type = type,
					    .detail = WIRE_VERSION,
					    .index = puppet.their_hello.index,
					    .token = puppet.their_hello.token },
					  .body = body,
					  .body_bytes = sizeof(body) };

		expect_dropped(&puppet, puppet_forge(&puppet, answer), "drop_unexpected");
		answer.body_bytes = WIRE_COOKIE_BYTES - 1;
		if (type != WIRE_REFUSE)
			expect_dropped(&puppet, puppet_forge(&puppet, answer), "drop_truncated");
	}
	expect_still_working(&puppet);
}

/* Three segments of one message each are under way, and none has been acknowledged. */
static void
acknowledgements_of_data_never_sent_change_nothing(void)
{
	struct puppet puppet = puppet_called_by(new_client(WORKER()), ENDPOINT());
	struct party *party = puppet.party;
	static const struct {
		uint32_t next, consumed, credit;
		struct window_range ranges[2];
	} lies[] = {
		{ .next = 4 },
		{ .next = 32768 },
		{ .next = 0x7fffffff },
		{ .next = 3, .consumed = 4 },
		{ .next = 1, .consumed = 2 },
		{ .next = 3, .consumed = 0x7fffffff },
		{ .next = 3, .credit = (1u << 30) + MIB },
		{ .ranges = { { 1, 4 } } },
		{ .ranges = { { 3, 4 } } },
		{ .next = 3, .ranges = { { 1, 2 } } },
		{ .ranges = { { 0, 2 } } },
		{ .ranges = { { 2, 1 } } },
		{ .ranges = { { 2, 3 }, { 1, 2 } } },
		{ .ranges = { { 1, 2 }, { 2, 0xffff } } },
	};

	for (unsigned i = 0; i < 3; i++)
		expect_that(party_send(party, 1000, WEFT_DIRECT), ==, 0);
	run_for(DELAY_NS);
	for (size_t i = 0; i < RTE_DIM(lies); i++) {
		uint8_t ranges[2 * WIRE_RANGE_BYTES];
		struct wire_ack ack = first_ack();

		ack.next += lies[i].next;
		ack.consumed += lies[i].consumed;
		ack.credit_limit += lies[i].credit;
		ack.ranges = ranges;
		for (; ack.range_count < 2 && lies[i].ranges[ack.range_count].end;
		     ack.range_count++)
			wire_write_range(ranges + (size_t)ack.range_count * WIRE_RANGE_BYTES,
					 lies[i].ranges[ack.range_count]);

		/* Alone, and on a segment, which must go with it. */
		struct forgery carriers[] = { FORGERY({ .type = WIRE_STATUS }),
					      segment(WIRE_WHOLE, 0, "\0", WIRE_LENGTH_BYTES) };

		for (size_t c = 0; c < RTE_DIM(carriers); c++) {
			carriers[c].acks[WEFT_LOW] = &ack;
			expect_dropped(&puppet, puppet_forge(&puppet, carriers[c]), "drop_bad_ack");
		}
		expect_that(party_info(party).received[WEFT_LOW], ==, 0);
	}

	struct wire_ack truth = first_ack();

	truth.next += 3;
	/* The high flow has sent nothing, so this spoils the true one beside it. */
	expect_dropped(&puppet,
		       puppet_forge(&puppet, FORGERY({ .type = WIRE_STATUS }, { &truth, &truth })),
		       "drop_bad_ack");
	expect_that(party->out[WEFT_LOW].reported, ==, 0);
	puppet_send(&puppet, FORGERY({ .type = WIRE_STATUS }, { &truth }));
	expect_that(party->out[WEFT_LOW].reported, ==, 3);
	expect_still_working(&puppet);
}

static void
confirmation_of_a_close_never_made_is_not_believed(void)
{
	static const uint16_t lies[] = { WIRE_END_SEEN, WIRE_CONFIRM, WIRE_CONFIRM_SEEN };
	struct puppet puppet = new_puppet();

	/* It has closed, but its END waits for the message to be acknowledged. */
	expect_that(party_send(puppet.party, 10, WEFT_COPY), ==, 0);
	party_close(puppet.party);
	for (size_t i = 0; i < RTE_DIM(lies); i++)
		expect_dropped(
			&puppet,
			puppet_forge(&puppet, FORGERY({ .type = WIRE_STATUS, .detail = lies[i] })),
			"drop_bad_ack");
	expect_still_working(&puppet);
}

static void
segments_out_of_place_are_counted(void)
{
	struct puppet puppet = new_puppet();
	static const uint8_t empty[WIRE_LENGTH_BYTES];

	expect_dropped(&puppet, puppet_forge(&puppet, segment(WIRE_WHOLE, -1, empty, 2)),
		       "drop_duplicate");
	expect_dropped(&puppet, puppet_forge(&puppet, segment(WIRE_WHOLE, 32768, empty, 2)),
		       "drop_outside_window");
	expect_still_working(&puppet);
	puppet.party->peer->closed = true;
	puppet_send(&puppet, FORGERY({ .type = WIRE_STATUS, .detail = WIRE_END }));
	expect_dropped(&puppet, puppet_forge(&puppet, segment(WIRE_WHOLE, 1, empty, 2)),
		       "drop_unexpected");
}

static void
segment_beyond_what_credit_could_pay_for_claims_no_memory(void)
{
	struct puppet puppet = puppet_make(new_server(WORKER(), ENDPOINT()));
	static const uint8_t empty[WIRE_LENGTH_BYTES];

	puppet.hello.features_offered = WIRE_FEATURE_WIDE;
	puppet_connect(&puppet);

	uint32_t reach = puppet.their_hello.credit_bytes / WIRE_CHARGE_BYTES;
	uint64_t used_bytes = host_counter(puppet.target, "budget_used_bytes");
	const uint32_t places[] = { reach + 1, WINDOW_SPAN - 1, WINDOW_SPAN, INT32_MAX };

	for (size_t i = 0; i < RTE_DIM(places); i++)
		expect_dropped(&puppet,
			       puppet_forge(&puppet, segment(WIRE_WHOLE, places[i], empty, 2)),
			       "drop_outside_window");
	expect_that(host_counter(puppet.target, "budget_used_bytes"), ==, used_bytes);
	expect_still_working(&puppet);
}

static void
segment_beyond_the_narrow_span_needs_the_wide_window(void)
{
	struct puppet puppet = puppet_make(new_server(WORKER(), ENDPOINT()));
	bool is_wide = world.seed % 2;
	uint32_t place = 0;

	puppet.hello.features_offered = is_wide ? WIRE_FEATURE_WIDE : 0;
	puppet_connect(&puppet);
	/* Each STARVED doubles the credit, until it could pay for more than the narrow span. */
	for (; place < 5; place++) {
		struct packet *packet = forge_message(&puppet, place);
		struct wire_header header = packet_header(packet);

		header.flags |= WIRE_FLAG_STARVED;
		wire_write_header(packet->data, &header);
		puppet_send_packet(&puppet, resealed(packet));
	}
	puppet_send_packet(&puppet, forge_message(&puppet, place + WIRE_NARROW_SPAN - 1));
	expect_that(host_counter(puppet.target, "segments_early"), ==, 1);
	puppet_send_packet(&puppet, forge_message(&puppet, place + WIRE_NARROW_SPAN));
	expect_that(host_counter(puppet.target, "segments_early"), ==, is_wide ? 2 : 1);
	expect_that(host_counter(puppet.target, "drop_outside_window"), ==, is_wide ? 0 : 1);
}

static void
peer_that_ignores_its_credit_gains_nothing(void)
{
	struct puppet puppet =
		puppet_connected_to(new_server(WORKER(), ENDPOINT(.window_bytes = 64 * KIB)));
	uint8_t body[STRIDE] = { 0 };
	size_t idle_bytes = puppet.target->memory.live_bytes;

	store16(body, STRIDE - WIRE_LENGTH_BYTES);
	for (uint32_t place = 1; place < 1000; place++)
		puppet_send(&puppet, segment(WIRE_WHOLE, place, body, sizeof(body)));
	expect_that(host_counter(puppet.target, "drop_no_credit"), >, 900);
	expect_that(puppet.target->memory.live_bytes - idle_bytes, <, 2 * (64 * KIB));
}

struct breach {
	uint32_t total; /* if not 0, a good FIRST of a message this long comes before */
	uint8_t type;
	uint16_t messages;
	uint32_t claim; /* the length that the body starts with */
	uint32_t body_bytes;
};

static struct packet *
forge_fragment(struct puppet *puppet, const uint8_t *message, uint32_t total, uint32_t place)
{
	uint8_t body[STRIDE];
	uint32_t offset = place * STRIDE - WIRE_TOTAL_BYTES;

	if (place)
		return puppet_forge(puppet, segment(WIRE_MORE, place, message + offset,
						    MIN(STRIDE, total - offset)));
	store32(body, total);
	memcpy(body + WIRE_TOTAL_BYTES, message, STRIDE - WIRE_TOTAL_BYTES);
	return puppet_forge(puppet, segment(WIRE_FIRST, 0, body, STRIDE));
}

static void
commit(const struct breach *breach, struct habits habits, bool paused)
{
	struct puppet puppet = new_puppet();
	uint8_t body[DATAGRAM_BYTES] = { 0 };
	struct forgery bad = segment(breach->type, breach->total != 0, body, breach->body_bytes);

	puppet.party->habits = habits;
	puppet.party->allowed_error = -EPROTO;
	if (paused)
		party_pause(puppet.party, WEFT_LOW);
	if (breach->total)
		puppet_send_packet(&puppet,
				   forge_fragment(&puppet, puppet_compose(&puppet, breach->total),
						  breach->total, 0));
	else if (breach->type == WIRE_WHOLE && breach->claim == 0)
		puppet_compose(&puppet, 0); /* its first message is good, and may be delivered */
	store32(body, breach->claim);
	bad.header.detail = breach->messages;
	puppet_send(&puppet, bad);
	party_resume(puppet.party, WEFT_LOW);
	run_until(puppet.party->error && puppet_heard(&puppet, WIRE_RESET), ROUND_TRIP_NS);
	expect_that(packet_header(puppet_heard(&puppet, WIRE_RESET)).sequence, ==,
		    WIRE_REASON_PROTOCOL);
	expect_that(host_counter(puppet.target, "drop_malformed"), ==, 1);
}

static void
segment_that_breaks_the_rules_resets_the_connection(void)
{
	static const struct breach breaches[] = {
		{ 0, WIRE_WHOLE, 1, 1, 0 },
		{ 0, WIRE_WHOLE, 1, 1, 1 },
		{ 0, WIRE_WHOLE, 1, 11, 12 },
		{ 0, WIRE_WHOLE, 1, 0xffff, 12 },
		{ 0, WIRE_WHOLE, 1, 0, 3 },
		{ 0, WIRE_WHOLE, 2, 0, 2 },
		{ 0, WIRE_MORE, 0, 0, STRIDE },
		{ 0, WIRE_FIRST, 0, 0, 0 },
		{ 0, WIRE_FIRST, 0, 5000, WIRE_STRIDE_MIN - 1 },
		{ 0, WIRE_FIRST, 0, STRIDE - WIRE_TOTAL_BYTES, STRIDE },
		{ 0, WIRE_FIRST, 0, 100001, STRIDE },
		{ 0, WIRE_FIRST, 0, UINT32_MAX, STRIDE },
		{ 5000, WIRE_WHOLE, 1, 0, 2 },
		{ 5000, WIRE_FIRST, 0, 5000, STRIDE },
		{ 5000, WIRE_MORE, 0, 0, 0 },
		{ 5000, WIRE_MORE, 0, 0, STRIDE - 1 },
		{ 5000, WIRE_MORE, 0, 0, STRIDE + 1 },
		{ STRIDE, WIRE_MORE, 0, 0, WIRE_TOTAL_BYTES + 1 },
	};

	for (size_t i = 0; i < 6 * RTE_DIM(breaches); i++, start_over())
		commit(&breaches[i / 6],
		       (struct habits){ .supply_buffer = i % 3 == 1,
					.take_pieces = i % 3 == 2,
					.dawdle_ns = NEVER },
		       i % 6 >= 3);
}

/* Fragments come in any order, between damaged copies that claim every place in the message. */
static void
corrupt_fragments_never_overwrite_good_bytes(void)
{
	enum {
		FRAGMENTS = 8,
		TOTAL = FRAGMENTS * STRIDE - 100
	};
	struct puppet puppet = new_puppet();
	const uint8_t *message = puppet_compose(&puppet, TOTAL);
	uint32_t places[FRAGMENTS] = { 0 };

	puppet.party->habits = (struct habits){ .supply_buffer = 0.5, .take_pieces = 0.3 };
	for (uint32_t i = 1; i < FRAGMENTS; i++) {
		uint32_t other = between(world.seed % 2, i);

		places[i] = places[other];
		places[other] = i;
	}
	for (uint32_t i = 0; i < FRAGMENTS; i++) {
		puppet_send_packet(&puppet, forge_fragment(&puppet, message, TOTAL, places[i]));
		for (uint32_t place = 0; place < FRAGMENTS; place++) {
			struct packet *bad = forge_fragment(&puppet, message, TOTAL, place);

			random_fill(&world.random, bad->data + WIRE_HEADER_BYTES,
				    bad->length - WIRE_HEADER_BYTES);
			expect_dropped(&puppet, bad, "drop_corrupt");
		}
	}
	expect_that(puppet.party->in[WEFT_LOW].delivered, ==, 1);
}

static void
reason_from_a_peer_is_bounded_and_terminated(void)
{
	struct puppet puppet = new_puppet();
	char text[3 * WEFT_REASON_MAX];

	memset(text, 'x', sizeof(text));
	puppet.party->allowed_error = -ECONNRESET;
	puppet_send(&puppet, FORGERY({ .type = WIRE_RESET, .sequence = between(0, 20) * 1000 },
				     .body = text, .body_bytes = sizeof(text)));
	expect(puppet.party->error && puppet_heard(&puppet, WIRE_UNKNOWN));
	expect_that(strlen(strchr(puppet.party->reason, 'x')), ==, WEFT_REASON_MAX);
}

/* The altered copy has a good checksum and arrives first, so it is the one that is used. */
static void
nonsense_timing_in_acknowledgements_never_stops_a_sender(void)
{
	struct party *party = connected_pair(ENDPOINT(.timeout_ns = 100 * MS_NS));
	struct rule *acks = RULE(RECORD, .from = party->peer_host, .types = TYPE(WIRE_STATUS));

	party->host->path.loss = 0.1;
	STREAM(party, .count = 50, .length = 5000);
	while (!party_delivered(party)) {
		run_until(!TAILQ_EMPTY(&acks->kept) || party_delivered(party), SECOND_NS);

		struct packet *ack = packet_take(&acks->kept);

		if (!ack)
			break;
		/* The echo, delay, marks and duplicates: what a sender cannot check. */
		random_fill(&world.random, ack->data + WIRE_HEADER_BYTES + between(12, 19),
			    between(1, 4));
		network_inject(resealed(ack), 0);
	}
	close_cleanly(party);
	expect_that(counter(party, "retransmissions"), >, 0);
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(every_truncation_and_every_flipped_bit_is_counted, 1),
		SCENARIO(unknown_types_and_flags_are_counted, 1),
		SCENARIO(packet_is_taken_only_if_index_token_address_and_ports_all_match, 1),
		SCENARIO(handshake_answers_do_not_disturb_an_open_connection, 1),
		SCENARIO(acknowledgements_of_data_never_sent_change_nothing, 1),
		SCENARIO(confirmation_of_a_close_never_made_is_not_believed, 1),
		SCENARIO(segments_out_of_place_are_counted, 1),
		SCENARIO(segment_beyond_what_credit_could_pay_for_claims_no_memory, 1),
		SCENARIO(segment_beyond_the_narrow_span_needs_the_wide_window, 2),
		SCENARIO(peer_that_ignores_its_credit_gains_nothing, 1),
		SCENARIO(segment_that_breaks_the_rules_resets_the_connection, 1),
		SCENARIO(corrupt_fragments_never_overwrite_good_bytes, 50),
		SCENARIO(reason_from_a_peer_is_bounded_and_terminated, 3),
		SCENARIO(nonsense_timing_in_acknowledgements_never_stops_a_sender, 100),
	};

	return scenarios_run("bad packets", scenarios, RTE_DIM(scenarios));
}
