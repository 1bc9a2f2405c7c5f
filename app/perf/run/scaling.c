#include "app/perf/run/scaling.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "app/perf/run/rounds.h"
#include "app/perf/run/stall_watchdog.h"

/* One worker's two ends. Aligned, so that workers share no cache line. */
struct worker_ends {
	alignas(128) struct test_context tests[ROLES];
	struct carrier *carriers[ROLES];
	struct traffic traffic[ROLES];
	uint64_t deadline_ns;
	/* Of its last slice */
	uint64_t start_ns;
	uint64_t end_ns;
};

struct scaling {
	const struct settings *settings;
	struct control *control;
	struct end_record *records;
	/* Workers wait here before and after each slice. An idle one sleeps, and uses no CPU. */
	pthread_barrier_t barrier;
	struct control_message plan;
	unsigned solo_worker; /* the worker that runs alone; they take turns */
	struct histogram round_trips_ns;
	struct worker_ends pairs[WORKERS_MAX];
};

/* One pair */

typedef bool condition(struct worker_ends *pair, enum role role);

/* Turns both carriers until the condition holds at both ends. False if the run has failed. */
static bool
turn_until(struct worker_ends *pair, condition *met, const char *what)
{
	struct stall_watchdog watchdog = stall_watchdog_start(&pair->traffic[ROLE_SERVER].tally);

	while (stall_watchdog_check(&watchdog, &pair->tests[ROLE_SERVER], what)) {
		if (met(pair, ROLE_CLIENT) && met(pair, ROLE_SERVER))
			return true;
		for (unsigned i = 0; i < TURNS_PER_CHECK; i++)
			for (enum role role = 0; role < ROLES; role++)
				pair->carriers[role]->ops->turn(pair->carriers[role]);
	}
	return false;
}

static bool
connected(struct worker_ends *pair, enum role role)
{
	return weft_carrier_connected(pair->carriers[role]);
}

static bool
time_is_up(struct worker_ends *pair, enum role role)
{
	return role == ROLE_SERVER ||
	       (pair->traffic[role].tally.sent > 0 && weft_now_ns() >= pair->deadline_ns);
}

static bool
all_arrived(struct worker_ends *pair, enum role role)
{
	const struct traffic *traffic = &pair->traffic[role];

	return (role == ROLE_CLIENT && traffic->reaction == REACT_NOTHING) ||
	       traffic->tally.received >= pair->traffic[ROLE_CLIENT].tally.sent;
}

static bool
settled(struct worker_ends *pair, enum role role)
{
	return pair->carriers[role]->ops->settled(pair->carriers[role]);
}

static bool
closed(struct worker_ends *pair, enum role role)
{
	return weft_carrier_closed(pair->carriers[role]);
}

static void
open_pair(struct worker_ends *pair)
{
	uint16_t port = 0;

	for (int role = ROLE_SERVER; role >= ROLE_CLIENT; role--) {
		const struct test_context *test = &pair->tests[role];

		if (!traffic_init(&pair->traffic[role], test->settings, role)) {
			control_fail(test->control, STATUS_FAILED,
				     "out of memory for the messages' buffers");
			return;
		}
		pair->carriers[role] = weft_carrier_create(test, &pair->traffic[role], &port);
		if (!pair->carriers[role])
			return;
	}
}

static void
run_traffic(struct worker_ends *pair, uint64_t duration_ns)
{
	struct carrier *client = pair->carriers[ROLE_CLIENT];
	struct traffic *traffic = &pair->traffic[ROLE_CLIENT];

	for (enum role role = 0; role < ROLES; role++) {
		pair->traffic[role].tally = (struct tally){ 0 };
		pair->carriers[role]->ops->prepare(pair->carriers[role]);
	}
	memset(&traffic->round_trips_ns, 0, sizeof(traffic->round_trips_ns));
	pair->start_ns = weft_now_ns();
	pair->deadline_ns = pair->start_ns + duration_ns;
	traffic->sending = true;
	client->ops->start(client, pair->start_ns);
	turn_until(pair, time_is_up, "messages");
	traffic->sending = false;
	turn_until(pair, all_arrived, "the last messages");
	pair->end_ns = weft_now_ns();
	turn_until(pair, settled, "acknowledgements");
}

static void
close_pair(struct worker_ends *pair)
{
	if (!control_failed(pair->tests[ROLE_CLIENT].control)) {
		for (enum role role = 0; role < ROLES; role++)
			weft_carrier_close(pair->carriers[role]);
		turn_until(pair, closed, "its connections to close");
	}
	for (enum role role = 0; role < ROLES; role++) {
		if (pair->carriers[role])
			pair->carriers[role]->ops->destroy(pair->carriers[role]);
		traffic_free(&pair->traffic[role]);
	}
}

/*
 * All the workers. Worker 0 leads, and reads the other pairs only while they wait at the barrier.
 */

static bool
runs_in_slice(const struct scaling *scaling, unsigned worker)
{
	return scaling->plan.slice_kind == SLICE_HEADLINE || worker == scaling->solo_worker;
}

/* Takes a worker through the next slice. Returns false once there are no more. */
static bool
join_slice(struct scaling *scaling, unsigned worker)
{
	pthread_barrier_wait(&scaling->barrier);
	if (scaling->plan.slice_kind == NO_MORE_SLICES)
		return false;
	if (runs_in_slice(scaling, worker))
		run_traffic(&scaling->pairs[worker], scaling->plan.duration_ns);
	pthread_barrier_wait(&scaling->barrier);
	return true;
}

static uint64_t
retransmissions(const struct scaling *scaling)
{
	uint64_t sum = 0;

	for (unsigned worker = 0; worker < scaling->settings->workers; worker++)
		for (enum role role = 0; role < ROLES; role++)
			sum += weft_carrier_retransmissions(scaling->pairs[worker].carriers[role]);
	return sum;
}

/* A slice's time runs from the first worker's start to the last one's end. */
static void
add_up(struct scaling *scaling, struct slice *slice)
{
	uint64_t start_ns = UINT64_MAX;
	uint64_t end_ns = 0;

	memset(&scaling->round_trips_ns, 0, sizeof(scaling->round_trips_ns));
	for (unsigned worker = 0; worker < scaling->settings->workers; worker++) {
		const struct worker_ends *pair = &scaling->pairs[worker];
		struct tally served = traffic_tally(&pair->traffic[ROLE_SERVER]);

		if (!runs_in_slice(scaling, worker))
			continue;
		start_ns = MIN(start_ns, pair->start_ns);
		end_ns = MAX(end_ns, pair->end_ns);
		slice->counted[ROLE_SERVER].messages += served.received;
		slice->counted[ROLE_SERVER].bytes += served.received_bytes;
		histogram_add(&scaling->round_trips_ns, &pair->traffic[ROLE_CLIENT].round_trips_ns);
		for (enum role role = 0; role < ROLES; role++)
			tally_add(&scaling->records[role].tallies[scaling->plan.slice_kind],
				  traffic_tally(&pair->traffic[role]));
	}
	slice->elapsed_ns = end_ns - start_ns;
	slice->round_trips_ns = &scaling->round_trips_ns;
}

static bool
lead_slice(void *context, const struct control_message *plan, struct slice *slice)
{
	struct scaling *scaling = context;
	uint64_t before = retransmissions(scaling);

	scaling->plan = *plan;
	if (plan->slice_kind == SLICE_ONE_WORKER)
		scaling->solo_worker = (scaling->solo_worker + 1) % scaling->settings->workers;
	join_slice(scaling, 0);
	add_up(scaling, slice);
	if (plan->slice_kind == SLICE_HEADLINE && !plan->warm_up)
		scaling->records[ROLE_CLIENT].retransmissions += retransmissions(scaling) - before;
	return !control_failed(scaling->control);
}

static void
lead(struct scaling *scaling)
{
	if (!control_failed(scaling->control)) {
		rounds_run(scaling->settings, scaling->control, lead_slice, scaling,
			   scaling->records[ROLE_CLIENT].figures);
		scaling->records[ROLE_CLIENT].measured = scaling->records[ROLE_SERVER].measured =
			true;
	}
	scaling->plan.slice_kind = NO_MORE_SLICES;
	join_slice(scaling, 0);
}

static void
run_worker(struct lcore_state *lcore, void *argument)
{
	struct scaling *scaling = argument;
	unsigned worker = lcore->index;
	struct worker_ends *pair = &scaling->pairs[worker];

	/* Filling the buffers can take seconds, which must not count against anyone's timeout. */
	open_pair(pair);
	pthread_barrier_wait(&scaling->barrier);
	turn_until(pair, connected, "its connections");
	pthread_barrier_wait(&scaling->barrier);
	if (worker == 0)
		lead(scaling);
	else
		while (join_slice(scaling, worker))
			continue;
	close_pair(pair);
}

static void
run_step(struct host *host, const struct settings *step, struct end_record records[ROLES])
{
	struct scaling *scaling = host_map(sizeof(*scaling), MAP_PRIVATE);

	scaling->settings = step;
	scaling->control = host->control;
	scaling->records = records;
	for (unsigned worker = 0; worker < step->workers; worker++) {
		for (enum role role = 0; role < ROLES; role++) {
			struct test_context *test = &scaling->pairs[worker].tests[role];

			*test = host_test_context(&host->roles[role], step);
			test->link = host->roles[role].links[worker].handle;
		}
	}
	pthread_barrier_init(&scaling->barrier, NULL, step->workers);
	host_run_lcores(host, run_worker, scaling);
	pthread_barrier_destroy(&scaling->barrier);
	munmap(scaling, sizeof(*scaling));
}

void
scaling_run(struct host *host, struct end_record records[SWEEP_MAX][ROLES])
{
	struct settings step;

	for (unsigned i = 0; i < host->settings->sweep.count && !control_failed(host->control);
	     i++) {
		settings_step(host->settings, i, &step);
		run_step(host, &step, records[i]);
	}
}
