/* What a director does with a site. */
#include "app/perf/run/site.h"

#include <sys/param.h>
#include <unistd.h>

#define NAP_US 2000

struct side *
site_main_side(struct site *site)
{
	return &site->sides[site->settings->part == PART_LISTEN ? ROLE_SERVER : ROLE_CLIENT];
}

void
site_nap(void)
{
	usleep(NAP_US);
}

void
site_start(struct site *site, const struct settings *step)
{
	struct side *client = &site->sides[ROLE_CLIENT];
	struct seat *first = client->seats;

	site->test = *step;
	client->crew.stopped = false;
	client->crew.connected = 0;
	/* The first goes ahead, so that a listener that refuses says why, and says it once. */
	first->busy = true;
	while (first->busy && client->crew.connected == 0)
		site_nap();
	for (unsigned i = 1; i < client->lcore_count && !client->crew.stopped; i++)
		client->seats[i].busy = true;
	while (first->busy && !client->meters->began_ns)
		site_nap();
}

bool
site_running(struct site *site)
{
	struct side *side = site_main_side(site);

	for (unsigned i = 0; i < side->lcore_count; i++)
		if (side->seats[i].busy)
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
site_finish(struct site *site, struct end_record records[ROLES], struct complaint *complaint)
{
	struct side *client = &site->sides[ROLE_CLIENT];

	client->crew.stopped = true;
	while (site_running(site))
		site_nap();
	for (unsigned i = 0; i < client->lcore_count; i++) {
		struct seat *seat = &client->seats[i];

		if (control_failed(&seat->line.control))
			return complain(complaint, "%s", seat->line.control.reason);
		for (enum role role = 0; role < ROLES; role++)
			if (i == 0)
				records[role] = seat->records[role];
			else
				add_record(&records[role], &seat->records[role]);
	}
	return true;
}
