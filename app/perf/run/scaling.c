#include "app/perf/run/scaling.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>

#include <weft_eal.h>

#include "app/perf/run/patience.h"
#include "app/perf/run/rounds.h"

/* One worker's two ends. Aligned, so that workers share no cache line. */
struct pair {
	alignas(128) struct station stations[ROLES];
	struct carrier *carriers[ROLES];
	struct traffic traffic[ROLES];
	uint64_t deadline_ns;
	/* Of its last slice */
	uint64_t start_ns;
	uint64_t end_ns;
};

struct team {
	const struct settings *settings;
	struct control *control;
	struct end_record *records;
	unsigned lcores[WORKERS_MAX];
	/* Before and after each slice. Those who sit one out sleep here, and use no CPU. */
	pthread_barrier_t barrier;
	struct note plan;
	unsigned loner; /* the worker that runs alone; they take turns */
	struct histogram round_trips_ns;
	struct pair pairs[WORKERS_MAX];
};

/* One pair */

typedef bool condition(struct pair *pair, enum role role);

/* Until the condition holds at both ends. False if the run has failed. */
static bool
turn_until(struct pair *pair, condition *met, const char *what)
{
	struct patience patience = patience_begin(&pair->traffic[ROLE_SERVER].tally);

	while (patience_lasts(&patience, &pair->stations[ROLE_SERVER], what)) {
		if (met(pair, ROLE_CLIENT) && met(pair, ROLE_SERVER))
			return true;
		for (unsigned i = 0; i < TURNS_PER_LOOK; i++)
			for (enum role role = 0; role < ROLES; role++)
				pair->carriers[role]->ops->turn(pair->carriers[role]);
	}
	return false;
}

static bool
connected(struct pair *pair, enum role role)
{
	return weft_carrier_connected(pair->carriers[role]);
}

static bool
time_is_up(struct pair *pair, enum role role)
{
	return role == ROLE_SERVER ||
	       (pair->traffic[role].tally.sent > 0 && weft_now_ns() >= pair->deadline_ns);
}

static bool
all_arrived(struct pair *pair, enum role role)
{
	const struct traffic *traffic = &pair->traffic[role];

	return (role == ROLE_CLIENT && traffic->reaction == REACT_NOTHING) ||
	       traffic->tally.received >= pair->traffic[ROLE_CLIENT].tally.sent;
}

static bool
settled(struct pair *pair, enum role role)
{
	return pair->carriers[role]->ops->settled(pair->carriers[role]);
}

static bool
closed(struct pair *pair, enum role role)
{
	return weft_carrier_closed(pair->carriers[role]);
}

static void
open_pair(struct pair *pair)
{
	uint16_t port = 0;

	for (int role = ROLE_SERVER; role >= ROLE_CLIENT; role--) {
		const struct station *station = &pair->stations[role];

		if (!traffic_init(&pair->traffic[role], station->settings, role)) {
			control_fail(station->control, STATUS_FAILED,
				     "out of memory for the messages' buffers");
			return;
		}
		pair->carriers[role] = weft_carrier_create(station, &pair->traffic[role], &port);
		if (!pair->carriers[role])
			return;
	}
}

static void
run_traffic(struct pair *pair, uint64_t duration_ns)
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
close_pair(struct pair *pair)
{
	if (!control_failed(pair->stations[ROLE_CLIENT].control)) {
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

/* The team. Worker 0 leads, and reads the other pairs only while they wait at the barrier. */

static bool
has_a_part(const struct team *team, unsigned worker)
{
	return team->plan.slice_kind == SLICE_HEADLINE || worker == team->loner;
}

/* False once there are no more slices. */
static bool
join_slice(struct team *team, unsigned worker)
{
	pthread_barrier_wait(&team->barrier);
	if (team->plan.slice_kind == NO_MORE_SLICES)
		return false;
	if (has_a_part(team, worker))
		run_traffic(&team->pairs[worker], team->plan.duration_ns);
	pthread_barrier_wait(&team->barrier);
	return true;
}

static uint64_t
retransmissions(const struct team *team)
{
	uint64_t sum = 0;

	for (unsigned worker = 0; worker < team->settings->workers; worker++)
		for (enum role role = 0; role < ROLES; role++)
			sum += weft_carrier_retransmissions(team->pairs[worker].carriers[role]);
	return sum;
}

/* A slice's time runs from the first worker's start to the last one's end. */
static void
add_up(struct team *team, struct slice *slice)
{
	uint64_t start_ns = UINT64_MAX;
	uint64_t end_ns = 0;

	memset(&team->round_trips_ns, 0, sizeof(team->round_trips_ns));
	for (unsigned worker = 0; worker < team->settings->workers; worker++) {
		const struct pair *pair = &team->pairs[worker];
		struct tally served = traffic_tally(&pair->traffic[ROLE_SERVER]);

		if (!has_a_part(team, worker))
			continue;
		start_ns = MIN(start_ns, pair->start_ns);
		end_ns = MAX(end_ns, pair->end_ns);
		slice->counted[ROLE_SERVER].messages += served.received;
		slice->counted[ROLE_SERVER].bytes += served.received_bytes;
		histogram_add(&team->round_trips_ns, &pair->traffic[ROLE_CLIENT].round_trips_ns);
		for (enum role role = 0; role < ROLES; role++)
			tally_add(&team->records[role].tallies[team->plan.slice_kind],
				  traffic_tally(&pair->traffic[role]));
	}
	slice->elapsed_ns = end_ns - start_ns;
	slice->round_trips_ns = &team->round_trips_ns;
}

static bool
lead_slice(void *context, const struct note *plan, struct slice *slice)
{
	struct team *team = context;
	uint64_t before = retransmissions(team);

	team->plan = *plan;
	if (plan->slice_kind == SLICE_ONE_WORKER)
		team->loner = (team->loner + 1) % team->settings->workers;
	join_slice(team, 0);
	add_up(team, slice);
	if (plan->slice_kind == SLICE_HEADLINE && !plan->warm_up)
		team->records[ROLE_CLIENT].retransmissions += retransmissions(team) - before;
	return !control_failed(team->control);
}

static void
lead(struct team *team)
{
	if (!control_failed(team->control)) {
		rounds_run(team->settings, team->control, lead_slice, team,
			   team->records[ROLE_CLIENT].figures);
		team->records[ROLE_CLIENT].measured = team->records[ROLE_SERVER].measured = true;
	}
	team->plan.slice_kind = NO_MORE_SLICES;
	join_slice(team, 0);
}

static void
run_worker(struct team *team, unsigned worker)
{
	struct pair *pair = &team->pairs[worker];

	/* Filling the buffers can take seconds, which must not count against anyone's timeout. */
	open_pair(pair);
	pthread_barrier_wait(&team->barrier);
	turn_until(pair, connected, "its connections");
	pthread_barrier_wait(&team->barrier);
	if (worker == 0)
		lead(team);
	else
		while (join_slice(team, worker))
			continue;
	close_pair(pair);
}

static void
run_lcore(unsigned lcore, void *argument)
{
	struct team *team = argument;

	for (unsigned worker = 0; worker < team->settings->workers; worker++)
		if (team->lcores[worker] == lcore)
			run_worker(team, worker);
}

void
scaling_run(const struct settings *settings, struct control *control,
	    struct weft_link *const *links, const char *server_address,
	    struct end_record records[ROLES])
{
	struct team *team = aligned_alloc(alignof(struct team), sizeof(*team));

	if (!team) {
		control_fail(control, STATUS_FAILED, "out of memory");
		return;
	}
	memset(team, 0, sizeof(*team));
	team->settings = settings;
	team->control = control;
	team->records = records;
	weft_eal_lcores(team->lcores, settings->workers);
	for (unsigned i = 0; i < settings->workers * ROLES; i++)
		team->pairs[i / ROLES].stations[i % ROLES] = (struct station){
			.settings = settings,
			.role = i % ROLES,
			.control = control,
			.link = links[i],
			.server_address = server_address,
		};
	pthread_barrier_init(&team->barrier, NULL, settings->workers);
	if (weft_eal_run(run_lcore, team) < 0)
		control_fail(control, STATUS_FAILED, "cannot run the lcores: %s",
			     weft_last_error());
	pthread_barrier_destroy(&team->barrier);
	free(team);
}
