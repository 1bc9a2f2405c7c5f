/* The handshake: retries, agreement, refusals and cookies. */
#include "test/sim/puppet.h"
#include "transport/connection.h"

static void
endpoint_connects_on_its_first_send_and_keeps_the_order(void)
{
	struct app *client = new_client(WORKER());
	struct party *party =
		party_connect(client, new_server(WORKER(), ENDPOINT())->host, ENDPOINT());
	struct rule *any = RULE(WATCH);

	run_for(2 * TIMEOUT_NS);
	expect_that(any->count, ==, 0);
	expect_that(party_info(party).state, ==, WEFT_STATE_CLOSED);
	for (uint32_t i = 0; i < 20; i++)
		expect_that(party_send(party, i * 300, WEFT_COPY), ==, 0);
	expect_that(party_info(party).state, ==, WEFT_STATE_CONNECTING);
	run_until(party_delivered(party), 10 * ROUND_TRIP_NS);
	expect_that(party_info(party).state, ==, WEFT_STATE_CONNECTED);
	close_cleanly(party);
}

static void
connect_backs_off_and_then_fails_every_waiting_send(void)
{
	struct app *client = new_client(WORKER());
	struct party *party = party_connect(client, host_add(DATAGRAM_BYTES), ENDPOINT());
	struct rule *connects = RULE(WATCH, .types = TYPE(WIRE_CONNECT));

	app_attach_arena(client, 64 * KIB);
	party->allowed_error = -ETIMEDOUT;
	run_for(TIMEOUT_NS); /* an idle endpoint's time does not count */

	uint64_t start_ns = world.now_ns;

	for (unsigned priority = 0; priority < 2; priority++) {
		expect_that(party_send(party, 5000, priority | WEFT_DIRECT), ==, 0);
		expect_that(party_send(party, 50, priority | WEFT_COPY | WEFT_NOTIFY), ==, 0);
		expect_that(party_send(party, 500, priority | WEFT_BUFFERED | WEFT_NOTIFY), ==, 0);
	}
	run_for(10 * MS_NS);
	expect_that(connects->count, ==, 4); /* at 0, 1, 3 and 7 ms */
	run_until(party->error, TIMEOUT_NS);
	expect_that(party->ended_ns - start_ns, >=, TIMEOUT_NS);
	expect_that(party->event_count, ==, 7);
	expect(connects->count >= 50 && connects->count <= 60);
	expect_that(counter(party, "handshake_retries"), ==, connects->count - 1);
	expect_that(party_send(party, 1, WEFT_COPY), ==, -ENOTCONN);
}

static void
sides_agree_on_the_lower_limit_timeout_and_packet_size(void)
{
	bool client_is_lower = world.seed % 2;
	struct app *lower = app_start(host_add(1300), WORKER(.message_limit_bytes = 9000));
	struct app *higher = app_start(host_add(9000), WORKER());
	struct weft_endpoint_options brief = ENDPOINT(.timeout_ns = 50 * MS_NS);

	app_listen(lower, brief);
	app_listen(higher, ENDPOINT());

	struct party *party = client_is_lower ? connected(lower, higher, brief)->peer
					      : connected(higher, lower, ENDPOINT());

	expect_that(party_info(party).message_limit_bytes, ==, 9000);
	expect_that(party_send(party, 9001, WEFT_COPY), ==, -EMSGSIZE);
	expect_that(party_send(party, 9000, WEFT_COPY), ==, 0);
	run_until(party_delivered(party), MS_NS);
	app_crash(lower);
	run_until(party->error == -ETIMEDOUT, 51 * MS_NS);
}

static void
message_queued_over_the_peers_limit_fails_both_sides_by_name(void)
{
	struct app *server = new_server(WORKER(.message_limit_bytes = 1000), ENDPOINT());
	struct party *party = party_connect(new_client(WORKER()), server->host, ENDPOINT());

	expect_that(party_send(party, 1001, WEFT_DIRECT), ==, 0);
	run_until(party->error == -EMSGSIZE, MS_NS);
	expect(strstr(party->reason, "limit"));
	run_for(TIMEOUT_NS);
	expect(worker_deadline_ns(server->host->worker) == NEVER);
}

static void
expect_refusal(struct app *server, const char *words)
{
	uint64_t refusals = host_counter(server->host, "connects_refused");
	struct party *party = party_connect(new_client(WORKER()), server->host, ENDPOINT());

	party->allowed_error = -ECONNREFUSED;
	expect_that(party_send(party, 1, WEFT_DIRECT), ==, 0);
	run_until(party->error, 3 * ROUND_TRIP_NS);
	require(strstr(party->reason, words), "the reason is \"%s\"", party->reason);
	expect_that(host_counter(server->host, "connects_refused"), ==, refusals + 1);
}

static void
connect_past_the_endpoint_limit_is_refused_until_one_is_freed(void)
{
	struct app *server = new_server(WORKER(.endpoint_limit = 1), ENDPOINT());
	struct party *first = connected(new_client(WORKER()), server, ENDPOINT());

	expect_refusal(server, "endpoint limit");
	close_cleanly(first);
	party_free(first->peer);
	run_for(MS_NS);
	close_cleanly(connected(new_client(WORKER()), server, ENDPOINT()));
}

static void
unlisten_refuses_new_connects_and_keeps_announced_ones(void)
{
	struct app *server = new_server(WORKER(), ENDPOINT());
	struct party *first = connected(new_client(WORKER()), server, ENDPOINT());
	struct app *late = new_client(WORKER());
	struct rule *accepts = RULE(DROP, .to = late->host, .types = TYPE(WIRE_ACCEPT));
	struct party *half_open = party_connect(late, server->host, ENDPOINT(.connect_now = true));

	half_open->allowed_error = -ECONNREFUSED;
	run_until(accepts->count, MS_NS);
	expect_that(weft_unlisten(server->host->worker, &server->host->device.link, PORT), ==, 0);
	run_until(half_open->error, MS_NS);
	expect_refusal(server, "nothing listens");
	STREAM(first, .count = 10, .length = 3000);
	close_cleanly(first);
	expect_that(server->accept_count, ==, 1);
}

static void
listener_out_of_memory_refuses_by_name(void)
{
	struct app *server = new_server(WORKER(), ENDPOINT());

	server->host->memory.failing = true;
	expect_refusal(server, "out of memory");
}

/* Offsets in the hello, or VERSION for the header's field. */
#define VERSION (-1)
static const struct bad_hello {
	int offset;
	uint32_t value;
	enum wire_reason reason;
	const char *words;
} bad_hellos[] = {
	{ VERSION, 0, WIRE_REASON_VERSION, "version" },
	{ VERSION, 2, WIRE_REASON_VERSION, "version" },
	{ 12, WIRE_FEATURES_KNOWN + 1, WIRE_REASON_FEATURES, "feature" },
	{ 20, 0, WIRE_REASON_PARAMETERS, "range" },
	{ 20, (1u << 30) + 1, WIRE_REASON_PARAMETERS, "range" },
	{ 24, 9, WIRE_REASON_PARAMETERS, "range" },
	{ 24, 3600001, WIRE_REASON_PARAMETERS, "range" },
	{ 28, 65535, WIRE_REASON_PARAMETERS, "range" },
	{ 28, (1u << 30) + 1, WIRE_REASON_PARAMETERS, "range" },
	{ 32, 1199, WIRE_REASON_PARAMETERS, "range" },
	{ 32, 16385, WIRE_REASON_PARAMETERS, "range" },
};

static bool
spoil_hello(struct packet *packet, void *state)
{
	const struct bad_hello *bad = state;

	if (bad->offset == VERSION)
		store16(packet->data + 2, bad->value);
	else
		store32(packet->data + WIRE_HEADER_BYTES + bad->offset, bad->value);
	seal_crc(packet->data, packet->data + packet->length - WIRE_TRAILER_BYTES);
	return true;
}

static void
each_unacceptable_hello_is_refused_by_name(void)
{
	for (size_t i = 0; i < RTE_DIM(bad_hellos); i++, start_over()) {
		struct rule *refusals = RULE(RECORD, .types = TYPE(WIRE_REFUSE));

		RULE(WATCH, .types = TYPE(WIRE_CONNECT), .when = spoil_hello,
		     .state = (void *)&bad_hellos[i]);
		expect_refusal(new_server(WORKER(), ENDPOINT()), bad_hellos[i].words);

		struct wire_header refusal = packet_header(TAILQ_FIRST(&refusals->kept));

		expect(refusal.sequence == bad_hellos[i].reason && refusal.detail == WIRE_VERSION);
	}
}

static void
each_unacceptable_accept_fails_the_connector_by_name(void)
{
	for (size_t i = 0; i < RTE_DIM(bad_hellos); i++, start_over()) {
		struct party *party =
			party_connect(new_client(WORKER()), new_server(WORKER(), ENDPOINT())->host,
				      ENDPOINT(.connect_now = true));

		RULE(WATCH, .types = TYPE(WIRE_ACCEPT), .when = spoil_hello,
		     .state = (void *)&bad_hellos[i]);
		party->allowed_error = -ECONNREFUSED;
		run_until(party->error, MS_NS);
		expect(!party->connected && strstr(party->reason, bad_hellos[i].words));
	}
}

static void
unknown_features_that_are_only_offered_do_no_harm(void)
{
	static const struct bad_hello offer = { 8, 0xffffffff };

	RULE(WATCH, .types = TYPE(WIRE_CONNECT) | TYPE(WIRE_ACCEPT), .when = spoil_hello,
	     .state = (void *)&offer);
	close_cleanly(connected_pair(ENDPOINT()));
}

static void
feature_that_only_the_peer_offers_stays_off(void)
{
	static const struct bad_hello offer = { 8, 0xffffffff };

	RULE(WATCH, .types = TYPE(WIRE_CONNECT) | TYPE(WIRE_ACCEPT), .when = spoil_hello,
	     .state = (void *)&offer);

	struct party *party = connected_pair(ENDPOINT());
	const uint32_t not_offered = ~WIRE_FEATURES_KNOWN | WIRE_FEATURE_KEY;

	/* An endpoint starts with its connection. */
	expect(!connection_has_feature((const void *)party->endpoint, not_offered));
	expect(!connection_has_feature((const void *)party->peer->endpoint, not_offered));
}

static void
listener_keeps_nothing_until_a_cookie_returns(void)
{
	struct app *server = new_server(WORKER(.endpoint_limit = 1), ENDPOINT());
	struct puppet puppet = puppet_make(server);
	uint64_t allocations = server->host->memory.allocations;

	for (unsigned i = 0; i < 1000; i++) {
		uint8_t guess[WIRE_COOKIE_BYTES];

		puppet.hello.token++;
		random_fill(&world.random, guess, sizeof(guess));
		puppet_send_packet(&puppet, puppet_forge_connect(&puppet, i % 2 ? guess : NULL));
		expect(puppet_heard(&puppet, WIRE_COOKIE) && !puppet_heard(&puppet, WIRE_ACCEPT));
	}
	expect_that(server->host->memory.allocations, ==, allocations);
	expect(worker_deadline_ns(server->host->worker) == NEVER);
	close_cleanly(connected(new_client(WORKER()), server, ENDPOINT()));
}

static bool
cookie_admits(struct puppet puppet, const uint8_t *cookie)
{
	puppet_send_packet(&puppet, puppet_forge_connect(&puppet, cookie));
	expect(!puppet_heard(&puppet, WIRE_ACCEPT) != !puppet_heard(&puppet, WIRE_COOKIE));
	return puppet_heard(&puppet, WIRE_ACCEPT);
}

static void
cookie_is_good_only_for_its_sender_and_for_sixteen_seconds(void)
{
	struct app *server = new_server(WORKER(), ENDPOINT());
	struct puppet puppet = puppet_make(server);
	struct puppet others[] = { puppet, puppet, puppet, puppet };
	uint8_t cookie[WIRE_COOKIE_BYTES];

	puppet_send_packet(&puppet, puppet_forge_connect(&puppet, NULL));
	memcpy(cookie, packet_parse(puppet_heard(&puppet, WIRE_COOKIE)).body, sizeof(cookie));
	others[0].host = host_add(DATAGRAM_BYTES);
	others[1].port++;
	others[2].hello.index++;
	others[3].hello.token++;
	for (size_t i = 0; i < RTE_DIM(others); i++)
		expect(!cookie_admits(others[i], cookie));
	for (size_t i = 0; i < sizeof(cookie); i++) {
		cookie[i] ^= 1;
		expect(!cookie_admits(puppet, cookie));
		cookie[i] ^= 1;
	}
	run_for(15900 * MS_NS);
	expect(cookie_admits(puppet, cookie));
	run_for(2 * TIMEOUT_NS);
	expect(!cookie_admits(puppet, cookie));
	/* The connect that stopped halfway was never announced, and is forgotten. */
	expect_that(server->accept_count, ==, 0);
	expect(worker_deadline_ns(server->host->worker) == NEVER);
}

static void
unproven_address_never_gets_more_bytes_than_it_sent(void)
{
	struct puppet puppet = puppet_make(new_server(WORKER(), ENDPOINT()));
	uint8_t body[WIRE_HELLO_BYTES + 2 * WIRE_COOKIE_BYTES] = { 0 };
	unsigned answered = 0;

	wire_write_hello(body, &puppet.hello);
	for (unsigned i = 0; i < 2 * (WIRE_UNKNOWN + 2); i++) {
		for (size_t bytes = 0; bytes <= sizeof(body); bytes++) {
			const struct packet *answer;
			size_t answer_bytes = 0;

			puppet_send(&puppet, FORGERY({ .type = i / 2, .detail = 1 + i % 2 },
						     .body = body, .body_bytes = bytes));
			run_for(TIMEOUT_NS);
			TAILQ_FOREACH(answer, &puppet.host->device.inbox, in_list)
				answer_bytes += answer->length;
			expect_that(answer_bytes, <=,
				    WIRE_HEADER_BYTES + bytes + WIRE_TRAILER_BYTES);
			/* Or two hosts could answer each other for ever. */
			if (i / 2 == WIRE_UNKNOWN || i / 2 == WIRE_REFUSE || i / 2 == WIRE_COOKIE)
				expect_that(answer_bytes, ==, 0);
			answered += answer_bytes > 0;
		}
	}
	expect_that(answered, >, 0);
}

static void
repeated_connect_gets_the_same_accept_and_one_connection(void)
{
	struct app *server = new_server(WORKER(), ENDPOINT());
	struct puppet puppet = puppet_make(server);

	party_stand_in(puppet.host, server->host);
	puppet_prove_address(&puppet);
	puppet.their_hello = packet_hello(puppet_heard(&puppet, WIRE_ACCEPT));
	puppet_prove_address(&puppet);

	struct wire_hello again = packet_hello(puppet_heard(&puppet, WIRE_ACCEPT));

	expect(again.index == puppet.their_hello.index && again.token == puppet.their_hello.token);
	expect_that(server->accept_count, ==, 0);
	puppet_send(&puppet, FORGERY({ .type = WIRE_STATUS }));
	puppet_prove_address(&puppet);
	expect_that(server->accept_count, ==, 1);
}

static void
two_addresses_carry_many_connections(void)
{
	struct app *server = new_server(WORKER(), ENDPOINT());
	struct app *client = new_client(WORKER());
	struct party *parties[300];

	for (uint32_t i = 0; i < RTE_DIM(parties); i++) {
		parties[i] = party_connect(client, server->host, ENDPOINT(.channel = i + 1));
		STREAM(parties[i], .count = 3, .length = 2000);
	}
	run_until(server->accept_count == RTE_DIM(parties), 100 * MS_NS);
	for (uint32_t i = 0; i < RTE_DIM(parties); i++)
		close_cleanly(parties[i]);
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(endpoint_connects_on_its_first_send_and_keeps_the_order, 1),
		SCENARIO(connect_backs_off_and_then_fails_every_waiting_send, 1),
		SCENARIO(sides_agree_on_the_lower_limit_timeout_and_packet_size, 2),
		SCENARIO(message_queued_over_the_peers_limit_fails_both_sides_by_name, 1),
		SCENARIO(connect_past_the_endpoint_limit_is_refused_until_one_is_freed, 1),
		SCENARIO(unlisten_refuses_new_connects_and_keeps_announced_ones, 1),
		SCENARIO(listener_out_of_memory_refuses_by_name, 1),
		SCENARIO(each_unacceptable_hello_is_refused_by_name, 1),
		SCENARIO(each_unacceptable_accept_fails_the_connector_by_name, 1),
		SCENARIO(unknown_features_that_are_only_offered_do_no_harm, 1),
		SCENARIO(feature_that_only_the_peer_offers_stays_off, 1),
		SCENARIO(listener_keeps_nothing_until_a_cookie_returns, 3),
		SCENARIO(cookie_is_good_only_for_its_sender_and_for_sixteen_seconds, 3),
		SCENARIO(unproven_address_never_gets_more_bytes_than_it_sent, 1),
		SCENARIO(repeated_connect_gets_the_same_accept_and_one_connection, 1),
		SCENARIO(two_addresses_carry_many_connections, 1),
	};

	return scenarios_run("opening", scenarios, RTE_DIM(scenarios));
}
