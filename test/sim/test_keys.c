/* Links with keys, against someone who sees, changes, repeats and makes up packets. */
#include <errno.h>
#include <string.h>

#include "test/sim/model/content.h"
#include "test/sim/model/internal.h"
#include "test/sim/puppet.h"
#include "transport/connection.h"
#include "transport/wire/session.h"

#define KEY 1
#define OTHER_KEY 2
#define SEALED (SEGMENTS | TYPE(WIRE_PART) | TYPE(WIRE_STATUS) | TYPE(WIRE_RESET))

static unsigned epoch_bits = KEYRING_EPOCH_BITS;

/* A key of 0 is none. */
static struct app *
app_with(uint8_t key, uint8_t spare)
{
	struct host *host = host_add(DATAGRAM_BYTES);

	if (key)
		host_give_key(host, key, epoch_bits);
	if (spare)
		host_give_key(host, spare, epoch_bits);

	struct app *app = app_start(host, WORKER());

	app_listen(app, ENDPOINT(.window_bytes = 64 * KIB));
	return app;
}

static struct party *
keyed_pair(void)
{
	struct app *client = app_with(KEY, 0);

	return connected(client, app_with(KEY, 0), ENDPOINT(.window_bytes = 64 * KIB));
}

static void
feature_that_both_offer_is_kept_by_both(void)
{
	struct party *party = keyed_pair();

	/* An endpoint starts with its connection. */
	expect(connection_has_feature((const void *)party->endpoint, WIRE_FEATURE_KEY));
	expect(connection_has_feature((const void *)party->peer->endpoint, WIRE_FEATURE_KEY));
}

static void
wrong_or_missing_key_delivers_nothing_and_is_named(void)
{
	static const struct {
		uint8_t ours, theirs;
		const char *words;
	} cases[] = { { KEY, OTHER_KEY, "another key" },
		      { 0, KEY, "requires a key" },
		      { KEY, 0, "peer's has no key" } };

	for (unsigned i = 0; i < RTE_DIM(cases); i++) {
		struct app *server = app_with(cases[i].theirs, 0);
		struct party *party =
			party_connect(app_with(cases[i].ours, 0), server->host, ENDPOINT());
		struct rule *segments = RULE(WATCH, .types = SEGMENTS);

		party->allowed_error = -EACCES;
		expect_that(party_send(party, 100, WEFT_COPY), ==, 0);
		run_until(party->error, 3 * ROUND_TRIP_NS);
		expect(strstr(party->reason, cases[i].words) && !server->accept_count &&
		       !segments->count);
		expect_that(host_counter(server->host, "connects_wrong_key"), ==, 1);
	}
}

static void
listener_with_two_keys_takes_either_and_connects_with_the_first(void)
{
	struct app *both = app_with(KEY, OTHER_KEY);

	close_cleanly(connected(app_with(KEY, 0), both, ENDPOINT()));
	close_cleanly(connected(app_with(OTHER_KEY, 0), both, ENDPOINT()));
	close_cleanly(connected(both, app_with(KEY, 0), ENDPOINT()));

	struct party *party =
		party_connect(both, app_with(OTHER_KEY, 0)->host, ENDPOINT(.connect_now = true));

	party->allowed_error = -EACCES;
	run_until(party->error, MS_NS);
}

/* Every type of sealed packet passes: short and long messages, parts, the close and a reset. */
static void
live_a_whole_life(struct party *party)
{
	STREAM(party, .count = 3, .length = 100);
	run_until(party_delivered(party), SECOND_NS);
	STREAM(party, .count = 1, .length = 3500);
	run_until(party_delivered(party), SECOND_NS);
	party->host->path.datagram_bytes = LINK_DATAGRAM_MIN;
	STREAM(party, .count = 1, .length = 1400);
	run_until(party_delivered(party), SECOND_NS);
	party_close(party);
	run_until(party->saw_confirmed, SECOND_NS);
	party_reset(party, "enough");
	run_until(party->peer->error, SECOND_NS);
	expect(strstr(party->peer->reason, "enough"));
}

struct tampering {
	uint32_t types;
	uint64_t count;
};

/* Each changed copy arrives before the real one. */
static bool
flip_each_byte(struct packet *packet, void *state)
{
	struct tampering *tampering = state;

	tampering->types |= TYPE(packet->data[0]);
	for (unsigned i = 0; i < packet->length; i++, tampering->count++) {
		struct packet *copy = packet_copy(packet);

		copy->data[i] ^= 1 << between(0, 7);
		network_inject(copy, 0);
	}
	return true;
}

static void
each_flipped_byte_of_each_sealed_type_is_dropped(void)
{
	struct party *party = keyed_pair();
	struct tampering tampering = { 0 };

	RULE(WATCH, .types = SEALED, .when = flip_each_byte, .state = &tampering);
	live_a_whole_life(party);
	run_for(TIMEOUT_NS);
	expect_that(tampering.types, ==, SEALED);
	expect_that(host_drops(party->host) + host_drops(party->peer_host), >=, tampering.count);
}

/* Changes one byte of the body for good, and mends the checksum. False once it is past the end. */
static bool
change_handshake(struct packet *packet, void *state)
{
	const unsigned *offset = state;

	if (*offset + WIRE_TRAILER_BYTES >= packet->length)
		return false;
	packet->data[*offset] ^= 1 << (*offset % 8);
	seal_crc(packet->data, packet->data + packet->length - WIRE_TRAILER_BYTES);
	return true;
}

static void
no_byte_of_a_handshake_can_be_changed(void)
{
	const unsigned lengths[] = { WIRE_HELLO_BYTES + WIRE_COOKIE_BYTES + SESSION_CONNECT_BYTES,
				     SESSION_ACCEPT_BYTES };
	const unsigned types[] = { WIRE_CONNECT, WIRE_ACCEPT };

	for (unsigned which = 0; which < 2; which++)
		for (unsigned i = 0; i < 2 + lengths[which]; i++, start_over()) {
			/* The version, and then the body. */
			unsigned offset = i < 2 ? 2 + i : WIRE_HEADER_BYTES + i - 2;
			struct app *server = app_with(KEY, 0);
			struct rule *rule = RULE(WATCH, .types = TYPE(types[which]),
						 .when = change_handshake, .state = &offset);
			struct party *party = party_connect(app_with(KEY, 0), server->host,
							    ENDPOINT(.connect_now = true));

			party->app->progress =
				1; /* whichever failure it is, the model is not told */
			party->host->turn_ns = 5 * US_NS;
			run_for(20 * ROUND_TRIP_NS);
			expect(rule->count > 0 || types[which] == WIRE_CONNECT);
			expect(!server->accept_count && !counter(party, "endpoints_connected"));
		}
}

static void
inject_copies(const struct rule *recording, bool reflected)
{
	const struct packet *packet;
	uint64_t delay_ns = 0;

	TAILQ_FOREACH(packet, &recording->kept, in_list) {
		struct packet *copy = packet_copy(packet);

		if (reflected) {
			copy->from = packet->to;
			copy->to = packet->from;
			copy->from_port = packet->to_port;
			copy->to_port = packet->from_port;
		}
		network_inject(copy, delay_ns += ROUND_TRIP_NS);
	}
	run_for(delay_ns + ROUND_TRIP_NS);
}

static void
replayed_packets_are_dropped(void)
{
	struct party *party = keyed_pair();
	struct rule *recording = RULE(RECORD, .from = party->host);

	STREAM(party, .count = 50, .length = 2000);
	run_until(party_delivered(party), SECOND_NS);
	recording->limit = recording->count;
	inject_copies(recording, false);
	expect_that(counter(party->peer, "drop_replayed"), ==, recording->count);
	close_cleanly(party);
}

static void
replayed_connection_is_never_accepted(void)
{
	struct app *client = app_with(KEY, 0), *server = app_with(KEY, 0);
	struct rule *recording = RULE(RECORD, .from = client->host);

	server->habits.frees_when_ended = true;

	struct party *party = connected(client, server, ENDPOINT());

	STREAM(party, .count = 5, .length = 2000);
	close_cleanly(party);
	run_for(SECOND_NS);
	recording->limit = recording->count;

	/* The cookie is still good, and the client must not say that it knows of no such
	 * connection. */
	struct rule *accepts = RULE(DROP, .types = TYPE(WIRE_ACCEPT));

	inject_copies(recording, false);
	run_for(2 * TIMEOUT_NS);
	expect(accepts->count > 0 && server->accept_count == 1);
}

/* With the sender's own index and token put in, too. */
static void
reflected_packets_are_dropped(void)
{
	struct party *party = keyed_pair();
	struct rule *answers = RULE(RECORD, .to = party->host);
	struct rule *recording = RULE(RECORD, .from = party->host);
	struct packet *packet;

	STREAM(party, .count = 20, .length = 1000);
	run_until(party_delivered(party), SECOND_NS);
	recording->limit = recording->count;
	inject_copies(recording, true);

	const struct wire_header theirs = packet_header(TAILQ_FIRST(&answers->kept));

	TAILQ_FOREACH(packet, &recording->kept, in_list) {
		struct wire_header header = packet_header(packet);

		header.index = theirs.index;
		header.token = theirs.token;
		wire_write_header(packet->data, &header);
	}
	inject_copies(recording, true);
	expect_that(counter(party, "drop_not_authentic") + counter(party, "drop_replayed"), ==,
		    recording->count);
	expect_that(counter(party, "drop_not_authentic"), >, 0);
	close_cleanly(party);
}

static void
inject_plain(const struct packet *sample, struct wire_header header, uint8_t marks)
{
	uint8_t bytes[WIRE_HEADER_BYTES + SESSION_ACCEPT_BYTES + WIRE_TRAILER_BYTES] = { 0 };

	wire_write_header(bytes, &header);

	struct packet *packet = packet_new(
		sample, bytes, seal_crc(bytes, bytes + sizeof(bytes) - WIRE_TRAILER_BYTES));

	packet->marks = marks;
	network_inject(packet, 0);
}

static void
nothing_unauthenticated_ends_a_connection(void)
{
	struct party *party = keyed_pair();
	struct rule *incoming = RULE(RECORD, .to = party->host, .limit = 1);
	struct rule *outgoing = RULE(RECORD, .from = party->host, .limit = 1);

	STREAM(party, .count = 300, .length = 3000);
	run_until(incoming->count, MS_NS);

	const struct packet *sample = TAILQ_FIRST(&incoming->kept);
	const struct wire_header names[] = { packet_header(sample),
					     packet_header(TAILQ_FIRST(&outgoing->kept)) };

	for (unsigned type = WIRE_WHOLE; type <= WIRE_UNKNOWN; type++)
		for (unsigned i = 0; i < 2; i++)
			for (uint8_t marks = LINK_MARK_CONGESTED; marks <= LINK_MARK_TOO_BIG;
			     marks *= 2)
				inject_plain(sample,
					     (struct wire_header){ type, 0, WIRE_VERSION,
								   names[i].index, names[i].token,
								   type < WIRE_CONNECT
									   ? names[i].number + 1000
									   : 0,
								   WIRE_REASON_APPLICATION },
					     marks);
	close_cleanly(party);
	expect(counter(party, "icmp_reports") > 0 && counter(party, "drop_not_authentic") > 0);
}

/* The connector already counts the connection as established. */
static void
forged_unknown_does_not_end_a_handshake_that_was_answered(void)
{
	struct app *server = app_with(KEY, 0);
	struct rule *accepts = RULE(RECORD, .types = TYPE(WIRE_ACCEPT), .limit = 1);
	struct rule *connects = RULE(RECORD, .types = TYPE(WIRE_CONNECT), .limit = 1);
	struct party *party = party_connect(app_with(KEY, 0), server->host, ENDPOINT());

	expect_that(party_send(party, 100, WEFT_COPY), ==, 0);
	run_until(accepts->count, MS_NS);

	const struct wire_header accept = packet_header(TAILQ_FIRST(&accepts->kept));

	inject_plain(
		TAILQ_FIRST(&connects->kept),
		(struct wire_header){ WIRE_UNKNOWN, .index = accept.index, .token = accept.token },
		0);
	run_until(party_delivered(party), MS_NS);
}

static void
restarted_peer_explains_a_timeout_but_does_not_hasten_it(void)
{
	struct party *party = keyed_pair();
	struct host *host = party->peer_host;

	app_crash(party->peer->app);
	app_listen(app_start(host, WORKER()), ENDPOINT());
	expect_that(party_send(party, 100, WEFT_COPY), ==, 0);
	run_for(TIMEOUT_NS - MS_NS);
	expect(!party->error);
	run_until(party->error, 2 * MS_NS);
	expect(party->error == -ETIMEDOUT && strstr(party->reason, "restarted"));
}

/* A packet's number is its nonce, and each direction has keys of its own. */
static bool
watch_nonces(struct packet *packet, void *state)
{
	uint32_t *last = state;
	uint32_t number = packet_header(packet).number;

	require(wrapped_before(*last, number), "the packet number %u follows %u", number, *last);
	*last = number;
	return true;
}

static void
keys_are_renewed_under_loss_and_reordering_and_no_nonce_repeats(void)
{
	uint32_t last[2] = { WIRE_ORIGIN - 1, WIRE_ORIGIN - 1 };

	epoch_bits = 8;

	struct app *apps[] = { app_with(KEY, 0), app_with(KEY, 0) };

	epoch_bits = KEYRING_EPOCH_BITS;
	for (unsigned i = 0; i < 2; i++)
		RULE(WATCH, .from = apps[i]->host, .types = SEALED, .when = watch_nonces,
		     .state = &last[i]);

	struct party *party = connected(apps[0], apps[1], ENDPOINT(.window_bytes = 64 * KIB));

	for (unsigned i = 0; i < 2; i++)
		apps[i]->host->path = (struct network_path){ DELAY_NS, .loss = 0.1, .reorder = 0.3,
							     .duplicate = 0.05,
							     .lateness_ns = 2 * ROUND_TRIP_NS };
	STREAM(party, .count = 1000, .length = 5000);
	STREAM(party->peer, .count = 3000, .length = 1000, .flags = WEFT_HIGH);
	model.last_word_may_be_lost = true;
	close_cleanly(party);
	expect_that(last[0] - WIRE_ORIGIN, >, 10 << 8);
	expect_that(counter(party, "retransmissions"), >, 0);
	/* Late packets of the epoch before were opened too. */
	expect_that(counter(party, "drop_not_authentic") +
			    counter(party->peer, "drop_not_authentic"),
		    ==, 0);
}

static void
sides_that_renew_at_different_times_cannot_talk(void)
{
	struct app *client = app_with(KEY, 0);

	epoch_bits = 8;

	struct app *server = app_with(KEY, 0);

	epoch_bits = KEYRING_EPOCH_BITS;

	struct party *party = connected(client, server, ENDPOINT());

	STREAM(party, .count = 1000, .length = 1400);
	run_for(10 * MS_NS);
	expect(party->peer->in[WEFT_LOW].delivered < 256 &&
	       counter(party->peer, "drop_not_authentic") > 0);
}

static unsigned
count_sightings(const struct rule *recording, const void *bytes, size_t length)
{
	const struct packet *packet;
	unsigned count = 0;

	TAILQ_FOREACH(packet, &recording->kept, in_list)
		count += memmem(packet->data, packet->length, bytes, length) != NULL;
	return count;
}

/* The same search finds it without a key. */
static void
capture_shows_no_plain_text(void)
{
	for (uint8_t key = 0; key <= KEY; key++, start_over()) {
		struct app *client = app_with(key, 0);
		struct rule *recording = RULE(RECORD);
		struct party *party = connected(client, app_with(key, 0), ENDPOINT());
		uint8_t start[16];

		live_a_whole_life(party);
		for (unsigned number = 0; number < party->out[WEFT_LOW].accepted; number++) {
			content_fill(message_key(party, WEFT_LOW, number), 0, start, sizeof(start));
			expect_that(count_sightings(recording, start, sizeof(start)) == 0, ==,
				    key == KEY);
		}
		expect_that(count_sightings(recording, "enough", strlen("enough")) == 0, ==,
			    key == KEY);
	}
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(feature_that_both_offer_is_kept_by_both, 1),
		SCENARIO(wrong_or_missing_key_delivers_nothing_and_is_named, 1),
		SCENARIO(listener_with_two_keys_takes_either_and_connects_with_the_first, 1),
		SCENARIO(each_flipped_byte_of_each_sealed_type_is_dropped, 8),
		SCENARIO(no_byte_of_a_handshake_can_be_changed, 1),
		SCENARIO(replayed_packets_are_dropped, 2),
		SCENARIO(replayed_connection_is_never_accepted, 2),
		SCENARIO(reflected_packets_are_dropped, 2),
		SCENARIO(nothing_unauthenticated_ends_a_connection, 2),
		SCENARIO(forged_unknown_does_not_end_a_handshake_that_was_answered, 2),
		SCENARIO(restarted_peer_explains_a_timeout_but_does_not_hasten_it, 1),
		SCENARIO(keys_are_renewed_under_loss_and_reordering_and_no_nonce_repeats, 10),
		SCENARIO(sides_that_renew_at_different_times_cannot_talk, 1),
		SCENARIO(capture_shows_no_plain_text, 1),
	};

	return scenarios_run("keys", scenarios, RTE_DIM(scenarios));
}
