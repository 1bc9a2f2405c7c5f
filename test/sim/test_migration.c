/* Connections whose path changes under them: NATs, routes that fail, and packets from elsewhere. */
#include "engine/spare_ports.h"
#include "test/sim/puppet.h"

#define LONG_TIMEOUT .timeout_ns = 60 * SECOND_NS
#define PATH_PROBES (TYPE(WIRE_CHALLENGE) | TYPE(WIRE_RESPONSE))

/* Returns the client's side. Even seeds have keys. */
static struct party *
pair_with(struct weft_endpoint_options options)
{
	struct app *server = new_app_keyed_by_seed();

	app_listen(server, options);
	return connected(new_app_keyed_by_seed(), server, options);
}

static void
change_mapping(struct host *host)
{
	if (world.seed / 2 % 2)
		nat_change_address(&host->nat);
	else
		nat_change_ports(&host->nat);
}

static void
stream_until_under_way(struct party *sender)
{
	STREAM(sender, .count = 400, .length = 16000);
	run_for(between(2, 10) * ROUND_TRIP_NS);
	expect(!party_delivered(sender));
}

static void
sender_behind_a_nat_is_followed_within_round_trips(void)
{
	struct party *party = pair_with(ENDPOINT(LONG_TIMEOUT));

	stream_until_under_way(party);
	change_mapping(party->host);
	run_until(path_of(party->peer)->changes == 1, 10 * ROUND_TRIP_NS);
	run_until(party_delivered(party), 10 * MS_NS);
	expect_that(counter(party->peer, "path_challenges"), <=, 2);
	expect_that(counter(party->peer, "path_changes"), ==, 1);
	expect_that(counter(party, "path_changes"), ==, 0);
	close_cleanly(party);
}

static void
receiver_behind_a_nat_is_followed_long_before_the_timeout(void)
{
	struct party *party = pair_with(ENDPOINT(LONG_TIMEOUT));

	STREAM(party->peer, .count = 100, .length = 1000, .gap_ns = MS_NS);
	run_until(party->in[WEFT_LOW].delivered, MS_NS);
	run_for(ROUND_TRIP_NS);
	change_mapping(party->host);
	run_until(party_delivered(party->peer), 1200 * MS_NS);
	close_cleanly(party);
}

static void
idle_connection_survives_one_new_mapping_after_another(void)
{
	struct party *party = pair_with(ENDPOINT());

	for (unsigned changes = 1; changes <= 5; changes++) {
		change_mapping(party->host);
		run_for(2 * TIMEOUT_NS);
		expect_that(path_of(party->peer)->changes, ==, changes);
	}

	char expected[WEFT_ADDRESS_TEXT_BYTES];
	const struct nat *nat = &party->host->nat;
	const struct link_address outside = host_alias_address(
		party->host, nat->alias,
		path_of(party)->addresses.local_port + nat->shift * DEVICE_FREE_PORTS);

	link_address_format(&outside, expected, sizeof(expected));
	expect(strcmp(party_info(party->peer).peer, expected) == 0);
	close_cleanly(party);
}

static void
mapping_may_change_at_any_step_of_a_connections_life(void)
{
	for (uint64_t skip = 0; skip < 12; skip++, start_over()) {
		struct app *server = new_app_keyed_by_seed(), *client = new_app_keyed_by_seed();
		const struct rule *packets = RULE(WATCH);

		app_listen(server, ENDPOINT());

		struct party *party = party_connect(client, server->host, ENDPOINT());

		server->habits.closes_when_done = party->habits.closes_when_done = true;
		STREAM(party, .count = 1, .length = 100);
		run_until(packets->count > skip || party->saw_closed, MS_NS);
		change_mapping(client->host);
		run_until(party->peer, TIMEOUT_NS);
		close_cleanly(party);
		expect_that(server->accept_count, ==, 1);
	}
}

static void
new_address_restarts_what_was_learned_and_a_new_port_does_not(void)
{
	struct party *party = pair_with(ENDPOINT());
	struct party *server = party->peer;

	server->host->path.datagram_bytes = 1300;
	STREAM(server, .count = 1000, .length = 16000);
	run_until(party_delivered(server), 100 * MS_NS);
	expect_that(party_info(server).packet_bytes, ==, 1300);

	nat_change_ports(&party->host->nat);
	expect_that(party_send(party, 1, WEFT_COPY), ==, 0);
	run_until(path_of(server)->changes == 1, MS_NS);
	expect_that(party_info(server).packet_bytes, ==, 1300);
	expect_that(path_of(server)->rtt[WEFT_LOW].min_ns, <, MS_NS);

	nat_change_address(&party->host->nat);
	expect_that(party_send(party, 1, WEFT_COPY), ==, 0);
	run_until(path_of(server)->changes == 2, MS_NS);
	expect_that(party_info(server).packet_bytes, ==, DATAGRAM_BYTES);
	expect_that(path_of(server)->rtt[WEFT_LOW].min_ns, ==, UINT32_MAX);
	close_cleanly(party);
}

static void
stragglers_from_the_old_address_are_taken_and_move_nothing(void)
{
	struct party *party = pair_with(ENDPOINT());
	struct rule *late = RULE(HOLD, .from = party->host, .types = SEGMENTS, .limit = 1);
	const struct rule *unknown = RULE(WATCH, .types = TYPE(WIRE_UNKNOWN));
	struct rule *repeats = RULE(DROP, .from = party->host, .types = SEGMENTS);

	expect_that(party_send(party, 100, WEFT_COPY), ==, 0);
	run_until(late->count, MS_NS);
	change_mapping(party->host);
	run_until(path_of(party->peer)->changes == 1, TIMEOUT_NS);

	uint64_t challenges = counter(party->peer, "path_challenges");

	network_release(late);
	run_until(party_delivered(party), ROUND_TRIP_NS);
	repeats->action = WATCH;
	close_cleanly(party);
	expect_that(counter(party->peer, "path_challenges"), ==, challenges);
	expect_that(path_of(party->peer)->changes, ==, 1);
	expect_that(unknown->count, ==, 0);
}

static void
listener_does_not_follow_a_peer_out_of_its_allowed_addresses(void)
{
	struct app *server = new_app_keyed_by_seed();

	app_listen(server, ENDPOINT(.allow = (const char *const[]){ "198.18.0.0/24", NULL }));

	struct party *party = connected(new_app_keyed_by_seed(), server, ENDPOINT());

	model.silence_possible = true;
	nat_change_address(&party->host->nat);
	expect_that(party_send(party, 100, WEFT_COPY), ==, 0);
	run_until(party->error && party->peer->error, 2 * TIMEOUT_NS);
	expect_that(party->peer->in[WEFT_LOW].delivered, ==, 0);
	expect_that(counter(party->peer, "drop_not_allowed"), >, 0);
}

static uint64_t
inbox_bytes(const struct host *host)
{
	const struct packet *packet;
	uint64_t bytes = 0;

	TAILQ_FOREACH(packet, &host->device.inbox, in_list)
		bytes += packet->length;
	return bytes;
}

struct spoofer {
	struct host *victim;
	uint64_t bytes;
};

/* Gets a copy of each packet there first, in the victim's name. */
static bool
race_from_victim(struct packet *packet, void *state)
{
	struct spoofer *spoofer = state;
	struct packet *copy = packet_copy(packet);

	expect_that(inbox_bytes(spoofer->victim), <=, spoofer->bytes);
	copy->from = spoofer->victim;
	spoofer->bytes += copy->length;
	network_inject(copy, 0);
	return false;
}

static void
address_that_never_answers_gets_no_more_bytes_than_came_from_it(void)
{
	struct party *party = pair_with(ENDPOINT());
	struct spoofer spoofer = { host_add(DATAGRAM_BYTES) };

	RULE(WATCH, .from = party->host, .when = race_from_victim, .state = &spoofer);
	/* First only keepalives, the shortest packets of all. */
	run_for(4 * TIMEOUT_NS);
	STREAM(party->peer, .count = 400, .length = 16000);
	run_until(party_delivered(party->peer), 10 * MS_NS);
	expect_that(inbox_bytes(spoofer.victim), >, 0);
	expect_that(inbox_bytes(spoofer.victim), <=, spoofer.bytes);
	expect_that(path_of(party->peer)->changes, ==, 0);
}

static void
with_a_key_replayed_and_forged_packets_draw_nothing(void)
{
	struct app *server = new_client(WORKER()), *client = new_client(WORKER());
	struct host *stranger = host_add(DATAGRAM_BYTES);

	host_give_key(server->host, 1, KEYRING_EPOCH_BITS);
	host_give_key(client->host, 1, KEYRING_EPOCH_BITS);
	app_listen(server, ENDPOINT());

	struct party *party = connected(client, server, ENDPOINT());
	struct rule *seen = RULE(RECORD, .from = party->host);

	nat_change_ports(&party->host->nat);
	STREAM(party, .count = 10, .length = 1000);
	run_until(party_info(party).consumed[WEFT_LOW] == 10, MS_NS);
	run_for(MS_NS);
	seen->action = WATCH;
	for (struct packet *packet; (packet = packet_take(&seen->kept));) {
		packet->from = stranger;

		struct packet *forged = packet_copy(packet);
		struct wire_header header = packet_header(packet);

		header.number += 1000;
		wire_write_header(forged->data, &header);
		network_inject(packet, 0);
		network_inject(forged, 0);
	}
	run_for(MS_NS);
	expect_that(counter(party->peer, "drop_replayed"), ==, seen->count);
	expect_that(counter(party->peer, "drop_not_authentic"), ==, seen->count);
	expect_that(inbox_bytes(stranger), ==, 0);
	expect_that(path_of(party->peer)->changes, ==, 1);
	close_cleanly(party);
}

static struct puppet
puppet_offering(uint32_t features)
{
	struct app *server = new_server(WORKER(), ENDPOINT());
	struct puppet puppet = puppet_make(server);

	puppet.hello.features_offered = features;
	puppet_connect(&puppet);
	return puppet;
}

static struct forgery
response_to(const struct puppet *puppet)
{
	const struct packet *challenge = puppet_heard(puppet, WIRE_CHALLENGE);

	expect(challenge);

	struct wire_header header = packet_header(challenge);

	header.type = WIRE_RESPONSE;
	return FORGERY(header);
}

static void
response_proves_only_the_address_that_was_challenged_and_only_once(void)
{
	struct puppet puppet = puppet_offering(WIRE_FEATURE_MIGRATION);

	puppet.port = PORT + 1;
	puppet_send(&puppet, FORGERY({ .type = WIRE_STATUS }));

	struct forgery first = response_to(&puppet), guess = first;

	puppet.port = PORT + 2;
	puppet_send(&puppet, FORGERY({ .type = WIRE_STATUS }));

	struct forgery second = response_to(&puppet);

	puppet_send(&puppet, first);
	puppet.port = PORT + 1;
	guess.header.detail++;
	puppet_send(&puppet, guess);
	expect_that(path_of(puppet.party)->addresses.peer.port, ==, PORT);
	puppet_send(&puppet, first);
	expect_that(path_of(puppet.party)->addresses.peer.port, ==, PORT + 1);
	puppet.port = PORT + 2;
	puppet_send(&puppet, second);
	expect_that(path_of(puppet.party)->addresses.peer.port, ==, PORT + 1);
	expect_that(counter(puppet.party, "drop_stale_response"), ==, 3);
}

static void
challenge_is_answered_where_it_came_from_and_moves_nothing(void)
{
	struct puppet puppet = puppet_offering(WIRE_FEATURE_MIGRATION);

	puppet.port++;
	puppet_send(&puppet, FORGERY({ WIRE_CHALLENGE, WIRE_FLAG_ASK, 12, .sequence = 34 }));

	const struct packet *response = puppet_heard(&puppet, WIRE_RESPONSE);

	expect(response && response->to_port == puppet.port);
	expect(packet_header(response).detail == 12 && packet_header(response).sequence == 34);
	expect_that(inbox_bytes(puppet.host), ==, WIRE_HEADER_BYTES + WIRE_TRAILER_BYTES);
}

static void
peer_without_the_feature_gets_the_base_protocol(void)
{
	struct puppet puppet = puppet_offering(0);
	const struct rule *probes = RULE(WATCH, .types = PATH_PROBES);

	puppet_send(&puppet, FORGERY({ .type = WIRE_CHALLENGE }));
	expect_that(counter(puppet.party, "drop_malformed"), ==, 1);
	puppet.port++;
	puppet_send(&puppet, FORGERY({ .type = WIRE_STATUS }));
	expect(puppet_heard(&puppet, WIRE_UNKNOWN));

	struct puppet listener = puppet_called_by(new_client(WORKER()), ENDPOINT());

	model.silence_possible = true;
	run_until(puppet.party->error && listener.party->error, 2 * TIMEOUT_NS);
	expect_that(probes->count, ==, 0);
	expect_that(listener.target->device.port_count, ==, 1);
}

/* The routes that ECMP picks for one of the client's ports, in one direction or both. */
struct black_hole {
	uint16_t port;
	bool outward;
	bool inward;
};

static bool
falls_in(struct packet *packet, void *state)
{
	const struct black_hole *hole = state;

	return (hole->outward && packet->from_port == hole->port) ||
	       (hole->inward && packet->to_port == hole->port);
}

static void
source_port_changes_when_its_route_fails_in_either_direction(void)
{
	for (unsigned kind = 0; kind < 6; kind++, start_over()) {
		struct party *party = pair_with(ENDPOINT(LONG_TIMEOUT));
		struct party *sender = kind / 3 ? party->peer : party;
		struct black_hole hole = { path_of(party)->addresses.local_port, kind % 3 != 0,
					   kind % 3 != 1 };

		stream_until_under_way(sender);
		RULE(DROP, .when = falls_in, .state = &hole);
		/* A receiver that hears nothing at all finds out by its first keepalive. */
		run_until(party_delivered(sender), sender == party ? SECOND_NS : 1500 * MS_NS);
		expect_that(path_of(party)->changes, ==, 1);
		close_cleanly(party);
	}
}

static void
source_port_changes_during_the_handshake(void)
{
	for (unsigned skip = 0; skip < 5; skip++, start_over()) {
		struct app *server = new_app_keyed_by_seed(), *client = new_app_keyed_by_seed();
		struct black_hole hole = { DEVICE_FIRST_FREE_PORT, true, true };

		app_listen(server, ENDPOINT());
		RULE(DROP, .when = falls_in, .state = &hole, .skip = skip);

		struct party *party = party_connect(client, server->host, ENDPOINT());

		STREAM(party, .count = 1, .length = 100);
		run_until(party->peer && party_delivered(party), 1100 * MS_NS);
		expect_that(server->accept_count, ==, 1);
		close_cleanly(party);
	}
}

static void
port_that_the_application_named_never_changes(void)
{
	struct app *server = new_server(WORKER(), ENDPOINT()), *client = new_client(WORKER());
	struct party *open = connected(client, server, ENDPOINT(.local_port = PORT));
	struct party *connecting =
		party_connect(client, server->host,
			      ENDPOINT(.local_port = PORT, .channel = 1, .connect_now = true));

	model.silence_possible = true;
	server->host->cut_off = true;
	run_until(open->error && connecting->error, 2 * TIMEOUT_NS);
	expect_that(client->host->device.ports_picked, ==, 0);
}

static void
peer_that_was_only_slow_keeps_its_path(void)
{
	struct party *party = pair_with(ENDPOINT());

	stream_until_under_way(party);
	host_freeze(world.seed / 2 % 2 ? party->host : party->peer_host, 2 * SECOND_NS);
	close_cleanly(party);
	expect_that(counter(party, "path_challenges") + counter(party->peer, "path_challenges"), >,
		    0);
	expect_that(path_of(party)->changes + path_of(party->peer)->changes, ==, 0);
	run_for(TIMEOUT_NS);
	expect_that(party->host->device.port_count, ==, 1);
}

static bool
is_on_even_port(struct packet *packet, void *state __rte_unused)
{
	return (packet->to_port == PORT ? packet->from_port : packet->to_port) % 2 == 0;
}

static void
crowd_that_loses_its_route_shares_a_few_ports_and_gives_them_back(void)
{
	struct app *server = new_server(WORKER(), ENDPOINT()), *client = new_client(WORKER());
	const unsigned count = 3000;

	for (unsigned i = 0; i < count; i++)
		party_connect(client, server->host, ENDPOINT(.channel = i, .connect_now = true));
	run_until(server->accept_count == count, SECOND_NS);
	RULE(DROP, .when = is_on_even_port);
	run_until(host_counter(server->host, "path_changes") == count, TIMEOUT_NS * 3 / 4);
	expect_that(client->host->device.ports_picked, <=, 1 + SPARE_PORTS);
	run_for(2 * TIMEOUT_NS);
	for (unsigned i = 0; i < model.party_count; i++) {
		expect(!model.parties[i]->error);
		party_free(model.parties[i]);
	}
	run_for(TIMEOUT_NS);
	expect_that(client->host->device.port_count, ==, 1);
	expect(worker_deadline_ns(client->host->worker) == NEVER);
}

static void
transfer_resumes_promptly_after_a_long_outage(void)
{
	for (unsigned kind = 0; kind < 4; kind++, start_over()) {
		struct party *party =
			pair_with(ENDPOINT(.timeout_ns = (kind % 2 ? 3600 : 60) * SECOND_NS));
		struct party *sender = kind / 2 ? party->peer : party;

		stream_until_under_way(sender);
		party->host->cut_off = true;
		run_for(30 * SECOND_NS + between(0, SECOND_NS));
		if (chance(0.5))
			change_mapping(party->host);
		party->host->cut_off = false;
		run_until(party_delivered(sender), 500 * MS_NS);
		close_cleanly(party);
	}
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(sender_behind_a_nat_is_followed_within_round_trips, 8),
		SCENARIO(receiver_behind_a_nat_is_followed_long_before_the_timeout, 8),
		SCENARIO(idle_connection_survives_one_new_mapping_after_another, 4),
		SCENARIO(mapping_may_change_at_any_step_of_a_connections_life, 4),
		SCENARIO(new_address_restarts_what_was_learned_and_a_new_port_does_not, 2),
		SCENARIO(stragglers_from_the_old_address_are_taken_and_move_nothing, 4),
		SCENARIO(listener_does_not_follow_a_peer_out_of_its_allowed_addresses, 2),
		SCENARIO(address_that_never_answers_gets_no_more_bytes_than_came_from_it, 2),
		SCENARIO(with_a_key_replayed_and_forged_packets_draw_nothing, 1),
		SCENARIO(response_proves_only_the_address_that_was_challenged_and_only_once, 1),
		SCENARIO(challenge_is_answered_where_it_came_from_and_moves_nothing, 1),
		SCENARIO(peer_without_the_feature_gets_the_base_protocol, 1),
		SCENARIO(source_port_changes_when_its_route_fails_in_either_direction, 4),
		SCENARIO(source_port_changes_during_the_handshake, 4),
		SCENARIO(port_that_the_application_named_never_changes, 1),
		SCENARIO(peer_that_was_only_slow_keeps_its_path, 4),
		SCENARIO(crowd_that_loses_its_route_shares_a_few_ports_and_gives_them_back, 1),
		SCENARIO(transfer_resumes_promptly_after_a_long_outage, 4),
	};

	return scenarios_run("migration", scenarios, RTE_DIM(scenarios));
}
