#include "site.h"

#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <weft_eal.h>

#include "counters.h"
#include "live.h"
#include "seat.h"

#define NAP_US 2000

static atomic_bool interrupted;

static void
interrupt(int signal)
{
	(void)signal;
	if (atomic_exchange(&interrupted, true))
		_exit(STATUS_FAILED);
}

bool
site_interrupted(void)
{
	return interrupted;
}

/* Directing */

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

/* Setting up */

static void
plan_sides(struct site *site)
{
	static const struct weft_impairment no_faults_yet = { .size = sizeof(no_faults_yet) };
	const struct settings *settings = site->settings;

	site->listener = settings->listener;
	if (settings->part == PART_BOTH) {
		link_pair_init(&site->pair, settings->link, 0);
		site->listener.port = 0;
		snprintf(site->listener.host, HOST_BYTES, "%s", site->pair.server_address);
		for (enum role role = 0; role < ROLES; role++) {
			site->sides[role].options = site->pair.options[role];
			site->sides[role].port_name = site->pair.port_names[role];
			site->sides[role].lcore_count = 1;
		}
	} else {
		site_main_side(site)->lcore_count = settings->lcores;
		site_main_side(site)->options = (struct weft_link_options){
			.size = sizeof(struct weft_link_options),
			.driver = settings_link_name(settings),
			.device = settings->device,
			.address = settings->address,
			.gateway = settings->gateway,
			.key_file = settings->key_file,
			.workers = settings->lcores,
		};
	}
	for (enum role role = 0; role < ROLES; role++) {
		struct side *side = &site->sides[role];

		side->site = site;
		side->role = role;
		if (role == ROLE_SERVER || settings->lossy || settings->prompted)
			side->options.impairment = &no_faults_yet;
		for (unsigned i = 0; i < side->lcore_count; i++) {
			side->seats[i].side = side;
			side->seats[i].index = i;
			meter_init(&side->meters[i]);
		}
	}
}

static bool
check_link(struct site *site)
{
	const struct settings *settings = site->settings;
	const struct weft_link_options *options = &site_main_side(site)->options;
	const char *member = "";
	int exposure = settings->key_file ? weft_key_check(settings->key_file) : 0;

	if (exposure < 0)
		return control_fail(&site->control, STATUS_USAGE, "--key-file: %s",
				    weft_last_error());
	if (exposure > 0)
		warnx("others can read or change %s", settings->key_file);
	if (weft_link_check(options, &member) < 0)
		return control_fail(&site->control, STATUS_USAGE, "--%s: %s",
				    options->address == settings->listener.host &&
						    strcmp(member, "address") == 0
					    ? "listen"
					    : member,
				    weft_last_error());
	if (settings->part == PART_CONNECT &&
	    weft_peer_check(options,
			    address_format(site->listener.host, site->listener.port).text) < 0)
		return control_fail(&site->control, STATUS_USAGE, "--connect: %s",
				    weft_last_error());
	return true;
}

static bool
start_eal(struct site *site)
{
	const struct weft_link_options *links[ROLES];
	unsigned lcores[WORKERS_MAX];
	struct weft_eal_options options = {
		.size = sizeof(options),
		.arguments = site->settings->eal_arguments,
		.argument_count = site->settings->eal_argument_count,
		.links = links,
	};

	for (enum role role = 0; role < ROLES; role++) {
		options.lcore_count += site->sides[role].lcore_count;
		if (site->sides[role].lcore_count)
			links[options.link_count++] = &site->sides[role].options;
	}

	int error = weft_eal_start(&options);
	unsigned next = 0;

	if (error < 0)
		return control_fail(&site->control, error == -EINVAL ? STATUS_USAGE : STATUS_FAILED,
				    "%s", weft_last_error());
	weft_eal_lcores(lcores, WORKERS_MAX);
	for (enum role role = 0; role < ROLES; role++)
		for (unsigned i = 0; i < site->sides[role].lcore_count; i++)
			site->sides[role].lcores[i] = lcores[next++];
	return true;
}

static bool
open_links(struct site *site)
{
	for (int role = ROLE_SERVER; role >= ROLE_CLIENT; role--) {
		struct side *side = &site->sides[role];

		if (side->lcore_count && weft_link_open(&side->options, &side->link) < 0)
			return control_fail(&site->control, STATUS_FAILED,
					    "cannot open the link: %s", weft_last_error());
	}
	return true;
}

/* Running */

struct direction_job {
	struct site *site;
	director *direct;
	int status;
};

static void *
run_director(void *argument)
{
	struct direction_job *job = argument;
	struct site *site = job->site;
	struct side *server = &site->sides[ROLE_SERVER];
	struct side *shown = site_main_side(site);

	while (site->seated < server->lcore_count + site->sides[ROLE_CLIENT].lcore_count &&
	       !control_failed(&site->control))
		site_nap();
	if (!control_failed(&site->control)) {
		struct live *live = live_start(shown->meters, shown->lcore_count,
					       site->settings->stats_period_ns);

		job->status = job->direct(site);
		live_stop(live);
	}
	server->crew.stopped = true;
	site->closing = true;
	return NULL;
}

static void
run_lcore(unsigned lcore, void *argument)
{
	struct site *site = argument;

	for (enum role role = 0; role < ROLES; role++)
		for (unsigned i = 0; i < site->sides[role].lcore_count; i++)
			if (site->sides[role].lcores[i] == lcore)
				seat_run(&site->sides[role].seats[i]);
}

static int
run_threads(struct site *site, director *direct)
{
	struct direction_job job = { site, direct };
	struct sigaction action = { .sa_handler = interrupt, .sa_flags = SA_RESTART };
	pthread_t thread;

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	if (pthread_create(&thread, NULL, run_director, &job) != 0)
		return control_fail(&site->control, STATUS_FAILED, "cannot start a thread");
	counters_serve();
	if (weft_eal_run(run_lcore, site) < 0)
		control_fail(&site->control, STATUS_FAILED, "cannot run the lcores: %s",
			     weft_last_error());
	pthread_join(thread, NULL);
	weft_monitor_stop();
	return job.status;
}

int
site_run(const struct settings *settings, director *direct)
{
	/* Most of it is for lcores that there may not be, and is then never touched. */
	struct site *site = mmap(NULL, sizeof(*site), PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int status = EXIT_SUCCESS;

	if (site == MAP_FAILED)
		err(STATUS_FAILED, "cannot map memory");
	site->settings = settings;
	plan_sides(site);
	if (check_link(site) && start_eal(site)) {
		if (open_links(site))
			status = run_threads(site, direct);
		for (enum role role = 0; role < ROLES; role++)
			weft_link_close(site->sides[role].link);
		weft_eal_stop();
	}
	if (control_failed(&site->control)) {
		status = site->control.status;
		warnx("%s", site->control.reason);
	}
	munmap(site, sizeof(*site));
	return status;
}
