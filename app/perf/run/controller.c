/* What a controller does with a host. */
#include "app/perf/run/host.h"

#include <sys/param.h>
#include <unistd.h>

#define PAUSE_US 2000

struct role_state *
host_main_role(struct host *host)
{
	return &host->roles[host->settings->part == PART_LISTEN ? ROLE_SERVER : ROLE_CLIENT];
}

void
controller_pause(void)
{
	usleep(PAUSE_US);
}

void
controller_start_test(struct host *host, const struct settings *step)
{
	struct role_state *client = &host->roles[ROLE_CLIENT];
	struct lcore_state *first = client->lcores;

	host->step = *step;
	client->stop_flags.stopped = false;
	client->stop_flags.connected = 0;
	/* The first goes ahead, so that a listener that refuses says why, and says it once. */
	first->busy = true;
	while (first->busy && client->stop_flags.connected == 0)
		controller_pause();
	for (unsigned i = 1; i < client->lcore_count && !client->stop_flags.stopped; i++)
		client->lcores[i].busy = true;
	while (first->busy && !client->meters->began_ns)
		controller_pause();
}

bool
controller_test_running(struct host *host)
{
	struct role_state *role_state = host_main_role(host);

	for (unsigned i = 0; i < role_state->lcore_count; i++)
		if (role_state->lcores[i].busy)
			return true;
	return false;
}

/* Comparisons are made on one lcore only, so the headline is all that there is to add. */
static void
add_record(struct end_record *sum, const struct end_record *part)
{
	struct figures *figures = &sum->figures[SLICE_HEADLINE];

	sum->measured &= part->measured;
	sum->retransmissions += part->retransmissions;
	sum->unsent += part->unsent;
	figures->elapsed_ns = MAX(figures->elapsed_ns, part->figures[SLICE_HEADLINE].elapsed_ns);
	tally_add(&sum->tallies[SLICE_HEADLINE], part->tallies[SLICE_HEADLINE]);
	histogram_add(&sum->round_trips_ns, &part->round_trips_ns);
	figures_set_round_trips(figures, &sum->round_trips_ns);
	for (enum role role = 0; role < ROLES; role++) {
		const struct rate *rate = &part->figures[SLICE_HEADLINE].rates[role];

		figures->rates[role].msgs_per_s += rate->msgs_per_s;
		figures->rates[role].gbit_per_s += rate->gbit_per_s;
	}
}

bool
controller_finish_test(struct host *host, struct end_record records[ROLES],
		       struct error_text *error)
{
	struct role_state *client = &host->roles[ROLE_CLIENT];

	client->stop_flags.stopped = true;
	while (controller_test_running(host))
		controller_pause();
	for (unsigned i = 0; i < client->lcore_count; i++) {
		struct lcore_state *lcore = &client->lcores[i];

		if (control_failed(&lcore->channel.control))
			return reject(error, "%s", lcore->channel.control.reason.text);
		for (enum role role = 0; role < ROLES; role++)
			if (i == 0)
				records[role] = lcore->records[role];
			else
				add_record(&records[role], &lcore->records[role]);
	}
	return true;
}
