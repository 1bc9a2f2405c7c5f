#include "app/perf/run/one_host.h"

#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "app/perf/carriers/udp.h"
#include "app/perf/report/report.h"
#include "app/perf/run/scaling.h"

#define START_LIMIT_NS (60 * SECOND_NS)
#define STOP_LIMIT_NS (3 * SECOND_NS)
#define PAUSE_US 1000

/* Every process of the run maps this. */
struct shared {
	struct end_record records[SWEEP_MAX][ROLES]; /* by step */
	atomic_bool server_open;
	atomic_uint ends_stopped;
};

static void
run_sweep(struct lcore_state *lcore, void *argument)
{
	struct shared *shared = argument;
	const struct settings *settings = lcore->role_state->host->settings;
	struct settings step = *settings;
	const struct test_context test = host_test_context(lcore->role_state, &step);

	meter_claim(test.meter);
	for (unsigned i = 0; i < settings->sweep.count && !control_failed(test.control); i++) {
		settings_step(settings, i, &step);
		end_run(&test, shared->records[i]);
	}
	meter_release(test.meter);
}

static void
run_in_this_process(struct host *host, struct shared *shared)
{
	if (host_open(host)) {
		if (host->settings->workers)
			scaling_run(host, shared->records);
		else
			host_run_lcores(host, run_sweep, shared);
	}
	host_close(host);
}

/* A process for each end */

/* The server opens its link first, so that what is wrong for both ends is said once. */
static bool
await_server(struct control *control, struct shared *shared)
{
	uint64_t deadline_ns = weft_now_ns() + START_LIMIT_NS;

	while (!shared->server_open && !control_failed(control)) {
		if (weft_now_ns() > deadline_ns)
			control_fail(control, STATUS_FAILED, "the server did not start");
		usleep(PAUSE_US);
	}
	return !control_failed(control);
}

static void
run_child(struct host *host, struct shared *shared, enum role role)
{
	host->roles[!role].link_count = 0;
	if ((role == ROLE_SERVER || await_server(host->control, shared)) && host_open(host)) {
		shared->server_open = true;
		host_run_lcores(host, run_sweep, shared);
	}

	/* The other end needs the link until it has wound down, and is killed if this one fails. */
	uint64_t deadline_ns = weft_now_ns() + STOP_LIMIT_NS;

	shared->ends_stopped++;
	while (shared->ends_stopped < ROLES && weft_now_ns() < deadline_ns)
		usleep(PAUSE_US);
	host_close(host);
}

static pid_t
fork_end(struct host *host, struct shared *shared, enum role role)
{
	pid_t parent = getpid();
	pid_t child = fork();

	if (child < 0)
		err(STATUS_FAILED, "cannot start the %s", role_names[role]);
	if (child > 0)
		return child;

	/* The parent may have died before prctl() took effect. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		exit(STATUS_FAILED);
	run_child(host, shared, role);
	exit(control_failed(host->control) ? STATUS_FAILED : EXIT_SUCCESS);
}

static void
fail_with_exit_status(struct control *control, enum role role, int status)
{
	if (WIFSIGNALED(status))
		control_fail(control, STATUS_FAILED, "the %s was ended by signal %d (%s)",
			     role_names[role], WTERMSIG(status), strsignal(WTERMSIG(status)));
	else
		control_fail(control, STATUS_FAILED, "the %s exited with status %d",
			     role_names[role], WEXITSTATUS(status));
}

/* The ends inherit these. */
static void
open_raw_pair(struct host *host)
{
	struct role_state *client = &host->roles[ROLE_CLIENT], *server = &host->roles[ROLE_SERVER];

	if (host->settings->link == LINK_SOCKET &&
	    !udp_pair(&client->raw_socket, &server->raw_socket))
		err(STATUS_FAILED, "raw: cannot open sockets on loopback");
	if (host->settings->link != LINK_SHM)
		return;

	int memfd = channel_create(&client->raw_channel);
	int status = memfd < 0 ? memfd : channel_attach(&server->raw_channel, memfd);

	if (status < 0)
		errx(STATUS_FAILED, "raw: cannot make a channel: %s", strerror(-status));
	close(memfd);
}

/* The parent only waits, so that it can name the end that died, whichever it is, and at once. */
static void
run_in_two_processes(struct host *host, struct shared *shared)
{
	pid_t ends[ROLES];

	if (host->settings->raw)
		open_raw_pair(host);
	signal(SIGCHLD, SIG_DFL);
	ends[ROLE_SERVER] = fork_end(host, shared, ROLE_SERVER);
	ends[ROLE_CLIENT] = fork_end(host, shared, ROLE_CLIENT);
	while (ends[ROLE_CLIENT] || ends[ROLE_SERVER]) {
		int status;
		pid_t child = wait(&status);

		if (child < 0)
			err(STATUS_FAILED, "cannot wait for the ends");
		for (enum role role = 0; role < ROLES; role++) {
			if (ends[role] != child)
				continue;
			ends[role] = 0;
			if (status != 0)
				fail_with_exit_status(host->control, role, status);
			if (status != 0 && ends[!role])
				kill(ends[!role], SIGKILL);
		}
	}
}

int
one_host_run(struct host *host)
{
	struct shared *shared = host_map(sizeof(*shared), MAP_SHARED);
	unsigned steps = 0;

	if (host->settings->link == LINK_RING)
		run_in_this_process(host, shared);
	else
		run_in_two_processes(host, shared);
	while (steps < host->settings->sweep.count &&
	       shared->records[steps][ROLE_CLIENT].measured &&
	       shared->records[steps][ROLE_SERVER].measured)
		steps++;

	int failure = host->control->status;
	int status = report_conclude(stdout, host->settings, *shared->records, steps,
				     failure ? host->control->reason.text : NULL);

	munmap(shared, sizeof(*shared));
	return MAX(status, failure);
}
