/* A host's lcores, its controller's thread, and the signals that stop them. */
#include "app/perf/run/site_threads.h"

#include <signal.h>
#include <unistd.h>

#include <weft_eal.h>

#include "app/perf/report/live.h"
#include "app/perf/run/counters.h"
#include "app/perf/run/lcore.h"

static atomic_bool interrupted;

static void
interrupt(int signal)
{
	(void)signal;
	if (atomic_exchange(&interrupted, true))
		_exit(STATUS_FAILED);
}

bool
controller_interrupted(void)
{
	return interrupted;
}

struct controller_job {
	struct host *host;
	controller *control_tests;
	int status;
};

static void *
run_controller(void *argument)
{
	struct controller_job *job = argument;
	struct host *host = job->host;
	struct role_state *server = &host->roles[ROLE_SERVER];
	struct role_state *shown = host_main_role(host);

	while (host->ready < server->lcore_count + host->roles[ROLE_CLIENT].lcore_count &&
	       !control_failed(&host->control))
		controller_pause();
	if (!control_failed(&host->control)) {
		struct live *live = live_start(shown->meters, shown->lcore_count,
					       host->settings->stats_period_ns);

		job->status = job->control_tests(host);
		live_stop(live);
	}
	server->stop_flags.stopped = true;
	host->closing = true;
	return NULL;
}

static void
run_lcore(unsigned lcore, void *argument)
{
	struct host *host = argument;

	for (enum role role = 0; role < ROLES; role++)
		for (unsigned i = 0; i < host->roles[role].lcore_count; i++)
			if (host->roles[role].lcore_ids[i] == lcore)
				lcore_run(&host->roles[role].lcores[i]);
}

int
host_run_threads(struct host *host, controller *control_tests)
{
	struct controller_job job = { host, control_tests };
	struct sigaction action = { .sa_handler = interrupt, .sa_flags = SA_RESTART };
	pthread_t thread;

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	if (pthread_create(&thread, NULL, run_controller, &job) != 0)
		return control_fail(&host->control, STATUS_FAILED, "cannot start a thread");
	counters_serve();
	if (weft_eal_run(run_lcore, host) < 0)
		control_fail(&host->control, STATUS_FAILED, "cannot run the lcores: %s",
			     weft_last_error());
	pthread_join(thread, NULL);
	weft_monitor_stop();
	return job.status;
}
