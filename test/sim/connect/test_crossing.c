/* Two hosts that connect to each other at once, in every order. */
#include <string.h>

#include "test/sim/scenario.h"

/* A side creates its endpoint and sends. Then come CONNECT, COOKIE, CONNECT and ACCEPT. */
#define STEPS 6

struct side {
	struct app *app;
	struct party *party;
	struct rule *packets; /* of the handshake that this side began */
	uint32_t channel;
	uint32_t token;
	unsigned steps;
};

static struct side sides[2];

static bool
is_of_handshake(struct packet *packet, void *state)
{
	struct side *side = state;

	if (packet->data[0] != WIRE_CONNECT)
		return packet->to == side->app->host;
	if (packet->from == side->app->host)
		side->token = packet_hello(packet).token;
	return packet->from == side->app->host;
}

static void
create(struct side *side, struct host *to)
{
	int status;

	side->party = party_try_connect(
		side->app, to, ENDPOINT(.channel = side->channel, .local_port = PORT), &status);
	if (side->party)
		return;
	/* The listener has already handed it that very connection. */
	expect(status == -EEXIST && side->channel && sides[0].channel == sides[1].channel);
	side->party = sides[side == sides].party->peer;
}

static void
step(struct side *side)
{
	if (side->steps == 0) {
		create(side, sides[side == sides].app->host);
	} else if (side->steps == 1) {
		expect_that(party_send(side->party, 100, WEFT_COPY), ==, 0);
	} else if (!TAILQ_EMPTY(&side->packets->kept)) {
		network_inject(packet_take(&side->packets->kept), 0);
	}
	side->steps++;
	run_for(3 * ROUND_TRIP_NS / 2);
}

/* Each bit of `order` says which side takes the next step. Returns the hosts' merges. */
static uint64_t
cross(unsigned order, const uint32_t channels[2], bool swap_tokens)
{
	for (unsigned i = 0; i < 2; i++) {
		sides[i] = (struct side){ .app = new_server(WORKER(), ENDPOINT()),
					  .channel = channels[i] };
		sides[i].app->host->random.state = 2 * world.seed + (i ^ swap_tokens);
		sides[i].packets =
			RULE(HOLD, .types = HANDSHAKE, .when = is_of_handshake, .state = &sides[i]);
	}
	trace("order %#x", order);
	for (unsigned i = 0; i < 2 * STEPS; i++)
		step(&sides[order >> i & 1]);
	for (unsigned i = 0; i < 2; i++)
		network_release(sides[i].packets);
	run_until(party_delivered(sides[0].party) && party_delivered(sides[1].party), 10 * MS_NS);
	close_cleanly(sides[0].party);
	close_cleanly(sides[1].party);
	return counter(sides[0].party, "connects_merged") +
	       counter(sides[1].party, "connects_merged");
}

static void
cross_in_every_order(uint32_t first_channel, uint32_t second_channel, bool merges)
{
	const uint32_t channels[] = { first_channel, second_channel };
	unsigned led[2] = { 0 };
	uint64_t merge_count = 0;

	for (unsigned run = 0; run < 2u << (2 * STEPS); run++) {
		if (__builtin_popcount(run / 2) != STEPS || (run % 2 && !merges))
			continue;
		merge_count += cross(run / 2, channels, run % 2);
		expect_that(sides[0].party->peer == sides[1].party, ==, merges);
		expect_that(model.party_count, ==, merges ? 2 : 4);
		for (unsigned i = 0; i < 2; i++)
			expect_that(counter(sides[i].party, "endpoints_connected"), ==,
				    merges ? 1 : 2);
		if (sides[0].token && sides[1].token)
			led[sides[1].token < sides[0].token]++;
		start_over();
	}
	expect_that(merge_count > 0, ==, merges);
	expect(!merges || (led[0] && led[1]));
}

static void
connects_on_one_channel_become_one_connection(void)
{
	cross_in_every_order(7, 7, true);
}

static void
connects_on_different_channels_stay_apart(void)
{
	cross_in_every_order(7, 8, false);
}

static void
connects_without_a_channel_stay_apart(void)
{
	cross_in_every_order(0, 0, false);
}

static void
create_crossing_pair(struct party *parties[2], uint64_t second_timeout_ns)
{
	struct app *apps[] = { new_client(WORKER()), new_client(WORKER()) };

	for (unsigned i = 0; i < 2; i++)
		parties[i] = party_connect(apps[i], apps[!i]->host,
					   ENDPOINT(.channel = 7, .local_port = PORT,
						    .timeout_ns = i ? second_timeout_ns : 0));
}

static void
give_one_token(struct host *host __rte_unused, uint8_t *bytes, size_t length)
{
	memset(bytes, 0x42, length);
}

static void
equal_tokens_are_settled_by_the_index(void)
{
	struct app *apps[] = { new_client(WORKER()), new_client(WORKER()) };
	struct rule *connects = RULE(RECORD, .types = TYPE(WIRE_CONNECT), .limit = 2);
	struct party *party = NULL;

	for (unsigned i = 0; i < 2; i++) {
		apps[i]->host->steer_random = give_one_token;
		party = party_connect(
			apps[i], apps[!i]->host,
			ENDPOINT(.channel = 7, .local_port = PORT, .connect_now = true));
	}
	close_cleanly(party);
	expect_that(packet_hello(TAILQ_FIRST(&connects->kept)).token, ==,
		    packet_hello(TAILQ_LAST(&connects->kept, packet_list)).token);
}

/* No listener runs, so a connect that failed to merge would be refused. */
static void
crossing_connects_merge_under_every_fault(void)
{
	struct party *parties[2];

	create_crossing_pair(parties, 0);
	for (unsigned i = 0; i < 2; i++) {
		parties[i]->host->path = (struct network_path){ .delay_ns = DELAY_NS,
								.loss = 0.3,
								.reorder = 0.3,
								.duplicate = 0.3,
								.lateness_ns = 4 * MS_NS };
		STREAM(parties[i], .count = 5, .length = 100);
		run_for(scaled_between(0, 2 * MS_NS));
	}
	run_until(party_delivered(parties[0]) && party_delivered(parties[1]), TIMEOUT_NS);
	expect_that(counter(parties[0], "connects_merged") + counter(parties[1], "connects_merged"),
		    >, 0);
}

/* One side has backed off to 100 ms between tries, and the other will wait only 20 ms. */
static void
latecomer_with_a_short_timeout_does_not_wait_for_the_others_retry(void)
{
	struct party *parties[2];

	create_crossing_pair(parties, 20 * MS_NS);
	parties[1]->host->cut_off = true;
	expect_that(party_send(parties[0], 1, WEFT_COPY), ==, 0);
	run_for(SECOND_NS + between(0, 100 * MS_NS));
	parties[1]->host->cut_off = false;
	expect_that(party_send(parties[1], 1, WEFT_COPY), ==, 0);
	run_until(party_delivered(parties[0]) && party_delivered(parties[1]), 10 * MS_NS);
}

static void
channel_can_be_used_again_while_its_last_connection_lingers(void)
{
	struct party *parties[2];

	create_crossing_pair(parties, 0);
	expect_that(party_send(parties[0], 1, WEFT_COPY), ==, 0);
	run_until(party_delivered(parties[0]), MS_NS);
	RULE(DROP, .types = TYPE(WIRE_RESET) | TYPE(WIRE_UNKNOWN), .limit = 6);
	for (unsigned i = 0; i < 2; i++)
		party_reset(parties[i], NULL);
	for (unsigned i = 0; i < 2; i++) {
		parties[i] = party_connect(parties[i]->app, parties[i]->peer_host,
					   ENDPOINT(.channel = 7, .local_port = PORT));
		STREAM(parties[i], .count = 5, .length = 100);
	}
	close_cleanly(parties[0]);
}

/*
 * The listener has answered the caller's connect, but not yet announced it. With even seeds the
 * handshake is complete. Returns the creator's side, or NULL.
 */
static struct party *
create_after_the_listener_answered(struct party **caller, struct weft_endpoint_options listener,
				   struct weft_endpoint_options options)
{
	struct app *late = new_server(WORKER(), listener);
	struct rule *accepts = RULE(WATCH, .types = TYPE(WIRE_ACCEPT));
	int status;

	late->progress = 1;
	*caller = party_connect(new_client(WORKER()), late->host,
				ENDPOINT(.channel = 7, .local_port = PORT, .connect_now = true));
	run_until(accepts->count, MS_NS);
	run_for(world.seed % 2 ? 0 : 2 * ROUND_TRIP_NS);
	options.channel = 7;
	options.local_port = PORT;

	struct party *party = party_try_connect(late, (*caller)->host, options, &status);

	expect_that(status, ==, party ? 0 : -EEXIST);
	late->progress = 0;
	run_until((*caller)->connected && (*caller)->peer && (*caller)->peer->connected, MS_NS);
	expect_that(party_info(*caller).timeout_ns, ==, party_info((*caller)->peer).timeout_ns);
	expect_that(party_info(*caller).peer_tag, ==, (*caller)->peer->options.tag);
	return party;
}

static void
option_that_contradicts_the_listeners_answer_is_refused_by_name(void)
{
	const struct {
		struct weft_endpoint_options listener, creator;
		const char *name;
	} cases[] = {
		{ ENDPOINT(.tag = 1), ENDPOINT(.tag = 2), "tag" },
		{ ENDPOINT(), ENDPOINT(.timeout_ns = SECOND_NS), "timeout_ns" },
		{ ENDPOINT(.timeout_ns = SECOND_NS), ENDPOINT(), "timeout_ns" },
		{ ENDPOINT(), ENDPOINT(.window_bytes = 64 * KIB), "window_bytes" },
	};

	for (unsigned i = 0; i < RTE_DIM(cases); i++) {
		struct party *caller;

		expect(!create_after_the_listener_answered(&caller, cases[i].listener,
							   cases[i].creator));
		expect(strstr(weft_last_error(), cases[i].name));
		expect(caller->peer->accepted_in_poll);
		close_cleanly(caller);
	}
}

static void
creators_options_replace_the_listeners(void)
{
	const uint32_t windows[] = { 64 * KIB, 512 * KIB, 2 * MIB };

	for (unsigned i = 0; i < 2; i++) {
		struct party *caller;
		struct party *party = create_after_the_listener_answered(
			&caller, ENDPOINT(.tag = 3, .window_bytes = windows[2 * i]),
			ENDPOINT(.tag = 3, .timeout_ns = 2 * TIMEOUT_NS,
				 .window_bytes = windows[1]));
		uint64_t fitting = windows[1] / (1000 + WIRE_CHARGE_BYTES);

		expect(party);
		party->habits = (struct habits){ .retain = 1, .dawdle_ns = NEVER };
		STREAM(caller, .count = 2 * fitting, .length = 1000);
		run_for(10 * MS_NS);
		expect_that(party->in[WEFT_LOW].delivered, >=, fitting - 3);
		expect_that(party->in[WEFT_LOW].delivered, <=, fitting + 32);
	}
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(connects_on_one_channel_become_one_connection, 1),
		SCENARIO(connects_on_different_channels_stay_apart, 1),
		SCENARIO(connects_without_a_channel_stay_apart, 1),
		SCENARIO(equal_tokens_are_settled_by_the_index, 8),
		SCENARIO(crossing_connects_merge_under_every_fault, 500),
		SCENARIO(latecomer_with_a_short_timeout_does_not_wait_for_the_others_retry, 16),
		SCENARIO(channel_can_be_used_again_while_its_last_connection_lingers, 8),
		SCENARIO(option_that_contradicts_the_listeners_answer_is_refused_by_name, 2),
		SCENARIO(creators_options_replace_the_listeners, 2),
	};

	return scenarios_run("crossing", scenarios, RTE_DIM(scenarios));
}
