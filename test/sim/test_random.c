/* Each seed makes up hosts, a network, applications and mishaps. The model does the checking. */
#include "engine/worker.h"
#include "test/sim/scenario.h"

#define HOSTS_MAX 3
#define CONNECTIONS_MAX 5

/* What a host's program is started with, each time. */
struct setup {
	struct weft_worker_options worker;
	struct app *app;
};

static struct plan {
	struct setup setups[HOSTS_MAX];
	unsigned host_count;
	uint64_t round_trip_ns;
	uint64_t least_timeout_ns;
	uint32_t next_channel;
	bool has_keys;
	bool in_memory; /* links are lossless, and nothing is lost */
	bool addresses_change; /* hosts have NATs, and lose addresses */
	uint8_t lost_alias; /* of every listener, or HOST_ALIASES */
	bool eventful; /* things go wrong besides the network's faults */
} plan;

static struct setup *
setup_of(const struct host *host)
{
	return &plan.setups[host->number - 1];
}

static uint32_t
agreed_limit_bytes(const struct party *party)
{
	return MIN(party->app->message_limit_bytes,
		   setup_of(party->peer_host)->worker.message_limit_bytes);
}

/* Most lengths are near an edge: nothing, whole packets less their headers, or the limit. */
static uint32_t
pick_length(const struct party *party)
{
	uint32_t limit = agreed_limit_bytes(party);
	uint32_t packet = MIN(party->host->device.queue.datagram_bytes,
			      party->peer_host->device.queue.datagram_bytes);
	uint32_t body = packet - WIRE_HEADER_BYTES - WIRE_TRAILER_BYTES;
	uint64_t kind = between(0, 99);
	uint64_t length;

	if (kind < 20)
		length = between(0, 2);
	else if (kind < 50)
		length = scaled_between(0, packet);
	else if (kind < 65)
		length = body + 2 - between(0, 8);
	else if (kind < 72)
		length = packet + 2 - between(0, 100);
	else if (kind < 85)
		length = between(2, 4) * body + 2 - between(0, 8);
	else if (kind < 98)
		length = scaled_between(0, limit);
	else
		length = limit - between(0, MIN(limit, 2));
	return MIN(length, limit);
}

static void
vary_message(struct party *party, uint32_t *length, uint32_t *flags)
{
	static const uint32_t modes[] = { WEFT_COPY, WEFT_BUFFERED, WEFT_DIRECT };
	uint64_t room = party->app->arena_bytes;

	*length = pick_length(party);
	/* Before the peer's limit is known, such a message may be accepted and fail later. */
	if (chance(0.005) && (party->connected || plan.eventful))
		*length = agreed_limit_bytes(party) + 1;
	*flags = modes[between(0, 2)];
	if (party->options.arena_share_bytes)
		room = MIN(room, party->options.arena_share_bytes);
	if (*flags == WEFT_BUFFERED && *length + WEFT_ARENA_OVERHEAD > room)
		*flags = WEFT_COPY;
	if (chance(0.2))
		*flags |= WEFT_NOTIFY;
}

static void
vary_tiny_message(struct party *party, uint32_t *length, uint32_t *flags)
{
	uint32_t tiny = between(0, 16);

	vary_message(party, length, flags);
	*length = MIN(*length, tiny);
}

static double
sometimes_up_to(double most)
{
	return chance(0.5) ? 0 : most * (double)between(1, 100) / 100;
}

static void
reset_party(struct party *party)
{
	party_reset(party, "a reason");
}

static void
give_character(struct party *party)
{
	party->habits = (struct habits){
		.retain = sometimes_up_to(1),
		.pause = sometimes_up_to(0.2),
		.supply_buffer = sometimes_up_to(0.7),
		.take_pieces = sometimes_up_to(1),
		.dawdle_ns = between(0, plan.round_trip_ns << between(0, 8)),
		.closes_when_done = true,
		.frees_when_ended = chance(0.7),
	};
	if (plan.eventful && chance(0.2)) {
		party->habits.quit_at_event = between(1, 512 >> between(0, 7));
		party->habits.quit = chance(0.5) ? party_free : reset_party;
	}
	for (unsigned priority = 0; priority < 2; priority++) {
		bool tiny = chance(0.1);

		STREAM(party,
		       .count = chance(0.2) ? 0 : between(1, (tiny ? 4000 : 400) >> between(0, 6)),
		       .flags = priority, .vary = tiny ? vary_tiny_message : vary_message,
		       .gap_ns = chance(0.6) ? 0 : scaled_between(0, 4 * plan.round_trip_ns));
	}
}

static struct weft_endpoint_options
pick_endpoint_options(void)
{
	return (struct weft_endpoint_options){
		.timeout_ns = chance(0.3) ? 0 : plan.least_timeout_ns * between(1, 3),
		.arena_share_bytes = chance(0.7) ? 0 : scaled_between(100, 100 * KIB),
		.window_bytes = chance(0.4) ? 0 : scaled_between(64 * KIB, MIB),
		.queue_bytes = chance(0.4) ? 0 : scaled_between(1, 256 * KIB),
	};
}

static void
start_program(struct host *host)
{
	struct app *app = app_start(host, setup_of(host)->worker);

	app->event_capacity = chance(0.5) ? scaled_between(1, 8) : between(32, EVENTS_MAX);
	app->progress = sometimes_up_to(0.8);
	app->on_accept = give_character;
	app_listen(app, pick_endpoint_options());
	if (chance(0.8))
		app_attach_arena(app, scaled_between(200, MIB));
	setup_of(host)->app = app;
}

static void
add_host(void)
{
	static const uint16_t sizes[] = { LINK_DATAGRAM_MIN, DATAGRAM_BYTES, DATAGRAM_BYTES, 8972,
					  LINK_DATAGRAM_MAX };
	struct host *host = host_add(chance(0.2) ? between(LINK_DATAGRAM_MIN, 4000)
						 : sizes[between(0, RTE_DIM(sizes) - 1)]);
	uint32_t limit = chance(0.1) ? scaled_between(1, 4000) : between(4000, 300 * KIB);

	host->path = (struct network_path){
		.delay_ns = between(plan.round_trip_ns / 4, plan.round_trip_ns / 2),
		.loss = chance(0.1) ? 0.3 : sometimes_up_to(chance(0.5) ? 0.3 : 0.03),
		.reorder = sometimes_up_to(0.3),
		.duplicate = sometimes_up_to(0.1),
		.corrupt = sometimes_up_to(0.03),
		.datagram_bytes = chance(0.1) ? between(LINK_DATAGRAM_MIN, 3000) : 0,
		.lateness_ns = scaled_between(1, 8 * plan.round_trip_ns),
	};
	host->turn_ns = between(100, plan.round_trip_ns / 4);
	host->device.line.bits_per_second = between(5, 100) * GBIT;
	host->device.stinginess = sometimes_up_to(0.8);
	if (chance(0.2))
		host->bottleneck.bits_per_second = between(5, 20) * GBIT;
	if (host->path.loss > 0.05)
		model.last_word_may_be_lost = true;
	if (plan.in_memory) {
		host->path = (struct network_path){ .delay_ns = host->path.delay_ns };
		host->bottleneck.bits_per_second = 0;
		host->device.queue.is_lossless = true;
	}
	if (plan.has_keys)
		host_give_key(host, 1, KEYRING_EPOCH_BITS);
	setup_of(host)->worker = (struct weft_worker_options){
		.message_limit_bytes = limit,
		.budget_bytes = chance(0.5)
					? 0
					: MAX(2 * limit, 256 * KIB) +
						  scaled_between(0, plan.in_memory ? 8 * MIB : MIB),
	};
	start_program(host);
}

static struct app *
pick_app(void)
{
	return plan.setups[between(0, plan.host_count - 1)].app;
}

static void
open_connection(void)
{
	struct app *from = pick_app(), *to = pick_app();
	struct weft_endpoint_options options = pick_endpoint_options();

	while (to == from)
		to = pick_app();
	/* Only the first has channel 0, so that the model can tell them apart. */
	options.channel = plan.next_channel++;
	options.connect_now = chance(0.3);
	if (options.channel && chance(0.25)) {
		struct weft_endpoint_options crossing = pick_endpoint_options();

		crossing.channel = options.channel;
		crossing.local_port = options.local_port = PORT;
		give_character(party_connect(to, from->host, crossing));
	}

	unsigned aliases =
		plan.addresses_change && !options.local_port ? between(2, HOST_ALIASES) : 1;

	give_character(party_connect_by(from, to->host, host_aliases_text(to->host, aliases, PORT),
					options));
}

/* Crossing connects, which have one address each, are spared. */
static bool
uses_lost_alias(struct packet *packet, void *state __rte_unused)
{
	if (packet->from_port == packet->to_port)
		return false;
	return (packet->to_port == PORT ? packet->to_alias : packet->from_alias) == plan.lost_alias;
}

static void
change_addresses(void)
{
	struct host *host = pick_app()->host;

	trace("addresses change at host %u", host->number);
	model.last_word_may_be_lost = true;
	if (chance(0.4))
		nat_change_ports(&host->nat);
	else if (chance(0.5))
		nat_change_address(&host->nat);
	else
		plan.lost_alias = between(0, HOST_ALIASES);
}

static void
check_memory(const struct app *app)
{
	const struct weft_worker_options *worker = &setup_of(app->host)->worker;
	uint64_t bound = worker->budget_bytes + 256 * KIB;

	if (!worker->budget_bytes)
		return;
	for (unsigned i = 0; i < model.party_count; i++) {
		const struct party *party = model.parties[i];

		if (party->app != app)
			continue;
		/*
		 * Copies wait in the queue, then stay under way as far as the peer's credit goes.
		 */
		for (unsigned priority = 0; priority < 2; priority++)
			for (uint64_t n = 0; n < party->out[priority].accepted; n++)
				if (!(party->out[priority].messages[n].flags &
				      (WEFT_BUFFERED | WEFT_DIRECT)))
					bound += party->out[priority].messages[n].length;
		bound += 128 * (party->out[WEFT_LOW].accepted + party->out[WEFT_HIGH].accepted);
	}
	/* Blocks are rounded up by a quarter at most, and freed ones are kept up to half the
	 * budget. */
	expect_that(app->peak_bytes, <=, bound + bound / 4 + worker->budget_bytes / 2);
}

/* A peer that follows the protocol gives no cause for these, whatever the network does. */
static void
check_before_stopping(const struct app *app)
{
	expect_that(host_counter(app->host, "drop_malformed"), ==, 0);
	expect_that(host_counter(app->host, "drop_bad_ack"), ==, 0);
	expect_that(host_counter(app->host, "drop_no_credit"), ==, 0);
	expect_that(host_counter(app->host, "drop_no_memory"), ==, 0);
	check_memory(app);
}

static void
partition(uint64_t duration_ns)
{
	struct host *host = pick_app()->host;

	trace("host %u is cut off for %" PRIu64 " ns", host->number, duration_ns);
	model.last_word_may_be_lost = true;
	if (plan.in_memory)
		host_freeze(host, duration_ns);
	host->cut_off = !plan.in_memory;
	run_for(duration_ns);
	host->cut_off = false;
}

static void
restart(struct app *app)
{
	check_before_stopping(app);
	if (chance(0.5))
		app_crash(app);
	else
		app_shut_down(app);
	run_for(scaled_between(0, 20 * plan.round_trip_ns));
	start_program(app->host);
}

static void
cause_mishap(void)
{
	struct party *party = model.parties[between(0, model.party_count - 1)];

	switch (between(0, 4)) {
	case 0:
		restart(pick_app());
		break;
	case 1:
		model.silence_possible = true;
		partition(between(plan.least_timeout_ns / 2, 4 * plan.least_timeout_ns));
		break;
	case 2:
		if (!party->freed)
			party_free(party);
		break;
	case 3:
		if (!party->freed)
			reset_party(party);
		break;
	default:
		/* It refuses the peer's close, once that has come. */
		party->habits.withholds_confirmation = true;
		run_until(party->saw_end || party_ended(party), 600 * SECOND_NS);
		if (!party->freed)
			reset_party(party);
	}
}

static bool
all_ended(void)
{
	for (unsigned i = 0; i < model.party_count; i++)
		if (!party_ended(model.parties[i]))
			return false;
	return true;
}

static void
run_to_the_end(void)
{
	schedule_hosts();
	while (!all_ended())
		require(world_step(MAX(model.last_event_ns, 1) + 4 * TIMEOUT_NS),
			"no application has had an event for four timeouts");
}

static uint64_t
total(const char *name)
{
	uint64_t sum = 0;

	for (unsigned i = 0; i < plan.host_count; i++)
		sum += host_counter(plan.setups[i].app->host, name);
	return sum;
}

/* Corruption is checked packet for packet when a host stops. */
static void
check_faults_were_counted(void)
{
	if (network_counts.segments_lost)
		expect_that(total("retransmissions"), >, 0);
	/* A few duplicates could all come after their connection has gone. */
	if (network_counts.segments_duplicated > 20)
		expect_that(total(plan.has_keys ? "drop_replayed" : "drop_duplicate"), >, 0);
}

/* With every endpoint gone and the lingering over, a worker has nothing left to do or hold. */
static void
check_workers_come_to_rest(void)
{
	for (unsigned i = 0; i < model.party_count; i++)
		if (!model.parties[i]->freed)
			party_free(model.parties[i]);
	run_for(3 * MAX(TIMEOUT_NS, 3 * plan.least_timeout_ns));
	for (unsigned i = 0; i < plan.host_count; i++) {
		struct app *app = plan.setups[i].app;
		void *region;
		size_t bytes;

		expect(worker_deadline_ns(app->host->worker) == NEVER);
		/* A listener may have accepted one more since. */
		if (!host_counter(app->host, "endpoints"))
			expect_that(app->host->worker->transport.budget.promised_bytes, ==, 0);
		expect_that(host_detach_arena(app->host, 0, &region, &bytes), ==,
			    app->arena ? 0 : -ENOENT);
		check_before_stopping(app);
	}
}

static void
run_random_scenario(struct plan given)
{
	plan = given;
	plan.lost_alias = HOST_ALIASES;
	if (plan.addresses_change)
		RULE(DROP, .when = uses_lost_alias);
	plan.host_count = between(2, HOSTS_MAX);
	plan.round_trip_ns = scaled_between(2 * US_NS, 2 * MS_NS);
	plan.least_timeout_ns = MAX(20 * MS_NS, 500 * plan.round_trip_ns);
	plan.eventful = chance(0.4);
	for (unsigned i = 0; i < plan.host_count; i++)
		add_host();

	bool partitioned = false;

	for (unsigned left = between(1, CONNECTIONS_MAX); left > 0; left--) {
		open_connection();
		run_for(between(0, plan.round_trip_ns << between(0, 7)));
		if (plan.addresses_change && chance(0.7))
			change_addresses();
		if (plan.eventful && chance(0.5)) {
			cause_mishap();
		} else if (!partitioned && chance(0.1)) {
			partition(scaled_between(0, plan.least_timeout_ns / 4));
			partitioned = true;
		}
		model.last_event_ns = world.now_ns;
	}
	run_to_the_end();
	if (!plan.eventful)
		check_faults_were_counted();
	check_workers_come_to_rest();
}

static void
guarantees_hold_in_random_scenarios(void)
{
	run_random_scenario((struct plan){ 0 });
}

static void
guarantees_hold_with_keys(void)
{
	run_random_scenario((struct plan){ .has_keys = true });
}

static void
guarantees_hold_while_addresses_change(void)
{
	run_random_scenario(
		(struct plan){ .has_keys = world.seed % 4 == 0, .addresses_change = true });
}

/* The smaller budgets have no room to promise, so some connections are lossless and some not. */
static void
guarantees_hold_in_memory(void)
{
	run_random_scenario((struct plan){ .has_keys = world.seed % 4 == 0, .in_memory = true });
}

int
main(void)
{
	static const struct scenario scenarios[] = {
		SCENARIO(guarantees_hold_in_random_scenarios, 2000),
		SCENARIO(guarantees_hold_with_keys, 500),
		SCENARIO(guarantees_hold_while_addresses_change, 500),
		SCENARIO(guarantees_hold_in_memory, 300),
	};

	return scenarios_run("random", scenarios, RTE_DIM(scenarios));
}
