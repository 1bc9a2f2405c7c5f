#include "test/sim/scenario.h"

#include "test/support/seeded.h"
#include "transport/connection.h"

static bool running;

static void
begin(uint64_t seed)
{
	world_begin(seed);
	hosts_begin();
	packets_begin();
	network_begin();
	model_begin();
}

static void
end(void)
{
	model_end();
	packets_end();
	hosts_end();
	world_end();
}

void
start_over(void)
{
	end();
	begin(world.seed);
}

static uint64_t
number_from(const char *variable, uint64_t fallback)
{
	const char *text = getenv(variable);

	return text ? strtoull(text, NULL, 0) : fallback;
}

static uint64_t
default_seed_count(const struct scenario *scenario)
{
#ifdef __SANITIZE_ADDRESS__
	/* A sanitizer takes six times as long over each seed, and the plain build runs them all. */
	return (scenario->seed_count + 5) / 6;
#else
	return scenario->seed_count;
#endif
}

static void
run_seeds(void **state)
{
	const struct scenario *scenario = *state;
	uint64_t first = number_from("WEFT_SEED", 1);
	uint64_t count =
		number_from("WEFT_SEEDS", getenv("WEFT_SEED") ? 1 : default_seed_count(scenario));

	running = true;
	for (uint64_t i = 0; i < count; i++) {
		begin(first + i);
		scenario->run();
		end();
	}
	running = false;
}

/* A failure jumps out of the run, and cmocka still calls this. */
static int
report(void **state)
{
	const struct scenario *scenario = *state;

	if (running)
		print_error("replay with WEFT_TEST=%s WEFT_SEED=%" PRIu64 " WEFT_TRACE=1\n",
			    scenario->name, world.seed);
	running = false;
	return 0;
}

int
scenarios_run(const char *group, const struct scenario *scenarios, size_t count)
{
	struct CMUnitTest *tests = new_zeroed(count * sizeof(*tests));

	for (size_t i = 0; i < count; i++)
		tests[i] = (struct CMUnitTest){ .name = scenarios[i].name,
						.test_func = run_seeds,
						.teardown_func = report,
						.initial_state = (void *)&scenarios[i] };
	cmocka_set_test_filter(getenv("WEFT_TEST"));

	int failures = _cmocka_run_group_tests(group, tests, count, NULL, NULL);

	free(tests);
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

void
schedule_hosts(void)
{
	for (unsigned number = 1; host_numbered(number); number++)
		host_schedule(host_numbered(number));
}

void
run_for(uint64_t duration_ns)
{
	uint64_t deadline_ns = world.now_ns + duration_ns;

	schedule_hosts();
	while (world_step(deadline_ns))
		continue;
}

struct app *
new_client(struct weft_worker_options options)
{
	return app_start(host_add(DATAGRAM_BYTES), options);
}

struct app *
new_server(struct weft_worker_options options, struct weft_endpoint_options listener)
{
	struct app *app = new_client(options);

	app_listen(app, listener);
	return app;
}

struct party *
connected(struct app *client, struct app *server, struct weft_endpoint_options options)
{
	options.connect_now = true;

	struct party *party = party_connect(client, server->host, options);

	run_until(party->connected && party->peer, TIMEOUT_NS);
	run_for(4 * (client->host->path.delay_ns + server->host->path.delay_ns));
	return party;
}

struct party *
connected_pair(struct weft_endpoint_options options)
{
	struct app *client = new_client(WORKER());

	return connected(client, new_server(WORKER(), options), options);
}

struct app *
new_app_keyed_by_seed(void)
{
	struct host *host = host_add(DATAGRAM_BYTES);

	if (world.seed % 2 == 0)
		host_give_key(host, 1, KEYRING_EPOCH_BITS);
	return app_start(host, WORKER());
}

struct app *
listening(struct weft_endpoint_options options)
{
	struct app *server = new_app_keyed_by_seed();

	app_listen(server, options);
	return server;
}

struct party *
dial_aliases(const struct app *server, unsigned count, struct weft_endpoint_options options)
{
	options.connect_now = true;
	return party_connect_by(new_app_keyed_by_seed(), server->host,
				host_aliases_text(server->host, count, PORT), options);
}

void
close_cleanly(struct party *party)
{
	struct party *sides[] = { party, party->peer };

	for (unsigned i = 0; i < RTE_DIM(sides); i++) {
		sides[i]->habits.closes_when_done = true;
		sides[i]->habits.withholds_confirmation = false;
		timer_set(&sides[i]->timer, world.now_ns);
	}
	run_until(party_ended(party) && party_ended(party->peer), 60 * SECOND_NS);
	expect(party->saw_closed && party->peer->saw_closed);
}

const struct path *
path_of(const struct party *party)
{
	/* An endpoint starts with its connection. */
	return &((const struct connection *)party->endpoint)->path;
}

uint64_t
counter(const struct party *party, const char *name)
{
	return host_counter(party->host, name);
}
