/* A site's lcores, its director's thread, and the signals that stop them. */
#include "app/perf/run/site_threads.h"

#include <signal.h>
#include <unistd.h>

#include <weft_eal.h>

#include "app/perf/report/live.h"
#include "app/perf/run/counters.h"
#include "app/perf/run/seat.h"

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

int
site_run_threads(struct site *site, director *direct)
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
