#include "app/perf/run/controller.h"

#include <err.h>
#include <sys/param.h>
#include <unistd.h>

#include "app/perf/run/remote_lcore.h"
#include "app/perf/run/signals.h"

#define PAUSE_US 2000

/* The thread */

void
controller_pause(void)
{
	usleep(PAUSE_US);
}

struct controller_job {
	struct host *host;
	controller *function;
	int status;
};

static void *
run_job(void *argument)
{
	struct controller_job *job = argument;
	struct host *host = job->host;
	struct role_state *server = &host->roles[ROLE_SERVER];

	while (host->ready < server->lcore_count + host->roles[ROLE_CLIENT].lcore_count &&
	       !control_failed(host->control))
		controller_pause();
	if (!control_failed(host->control))
		job->status = job->function(host);
	server->stop_flags.stopped = true;
	host->closing = true;
	return NULL;
}

static void
run_threads(struct controller_job *job)
{
	pthread_t thread;

	signals_catch();
	if (pthread_create(&thread, NULL, run_job, job) != 0) {
		control_fail(job->host->control, STATUS_FAILED, "cannot start a thread");
		return;
	}
	host_run_lcores(job->host, remote_lcore_run, NULL);
	pthread_join(thread, NULL);
}

int
controller_run(struct host *host, controller *function)
{
	struct controller_job job = { host, function };

	if (link_check(host_main_role(host)->links, host->settings, host->control) &&
	    host_open(host))
		run_threads(&job);
	host_close(host);
	if (!control_failed(host->control))
		return job.status;
	warnx("%s", host->control->reason.text);
	return host->control->status;
}

/* A client's tests */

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
