#include "app/perf/run/processes.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <weft_eal.h>

#include "app/perf/carriers/udp.h"
#include "app/perf/report/live.h"
#include "app/perf/run/counters.h"
#include "app/perf/run/links.h"
#include "app/perf/run/scaling.h"

#define KEY_WORDS 8
#define START_LIMIT_NS (60 * SECOND_NS)
#define STOP_LIMIT_NS (3 * SECOND_NS)

/* Shared by every process of the run. */
struct shared {
	struct outcome outcome;
	atomic_uint links_open;
	atomic_uint ends_stopped;
};

struct run {
	const struct settings *settings;
	struct shared *shared;
	struct control *control;
	struct link_pair links;
	struct link_pair plain_links; /* with --encrypt */
	struct meter meters[ROLES];
	struct test_context stations[ROLES]; /* with a link only if the end runs in this process */
	unsigned lcores[ROLES];
	char key_path[32];
};

static bool
start_eal(struct run *run, const struct weft_link_options *link_options, unsigned link_count,
	  unsigned lcore_count)
{
	const struct weft_link_options *links[WORKERS_MAX * ROLES];

	for (unsigned i = 0; i < link_count; i++)
		links[i] = &link_options[i];

	struct weft_eal_options options = {
		.size = sizeof(options),
		.arguments = run->settings->eal_arguments,
		.argument_count = run->settings->eal_argument_count,
		.links = links,
		.link_count = link_count,
		.lcore_count = lcore_count,
	};
	int error = weft_eal_start(&options);

	if (error < 0)
		return control_fail(run->control, error == -EINVAL ? STATUS_USAGE : STATUS_FAILED,
				    "%s", weft_last_error());
	weft_eal_lcores(run->lcores, ROLES);
	counters_serve();
	return true;
}

static bool
open_link(struct run *run, enum role role)
{
	if (weft_link_open(&run->links.options[role], &run->stations[role].link) < 0 ||
	    (run->settings->encrypt &&
	     weft_link_open(&run->plain_links.options[role], &run->stations[role].plain_link) < 0))
		return control_fail(run->control, STATUS_FAILED, "the %s cannot open its link: %s",
				    role_names[role], weft_last_error());
	run->shared->links_open++;
	return true;
}

static void
run_steps(struct run *run, struct test_context *test)
{
	struct settings step;

	test->settings = &step;
	meter_claim(test->meter);
	for (unsigned i = 0; i < run->settings->sweep.count && !control_failed(run->control); i++) {
		settings_step(run->settings, i, &step);
		end_run(test, run->shared->outcome.records[i]);
	}
	meter_release(test->meter);
	test->settings = NULL;
}

static void
run_lcore(unsigned lcore, void *argument)
{
	struct run *run = argument;

	for (enum role role = 0; role < ROLES; role++)
		if (run->stations[role].link && run->lcores[role] == lcore)
			run_steps(run, &run->stations[role]);
}

/*
 * Runs `count` ends in this process, from role `first` on. Every process gets both lcores and uses
 * its ends' own, so "-l 0,1" means the same on any link.
 */
static void
run_ends(struct run *run, enum role first, unsigned count)
{
	struct weft_link_options options[2 * ROLES];

	memcpy(options, run->links.options + first, count * sizeof(*options));
	memcpy(options + count, run->plain_links.options + first, count * sizeof(*options));

	bool ready = start_eal(run, options, run->settings->encrypt ? 2 * count : count, ROLES);

	for (enum role role = first; ready && role < first + count; role++)
		ready = open_link(run, role);

	struct live *live = live_start(&run->meters[ROLE_CLIENT], 1,
				       first == ROLE_CLIENT ? run->settings->stats_period_ns : 0);
	int error = ready ? weft_eal_run(run_lcore, run) : 0;

	live_stop(live);
	if (error < 0)
		control_fail(run->control, STATUS_FAILED, "cannot run the lcores: %s",
			     strerror(-error));

	/* The other end needs the link until it has wound down, and is killed if this one fails. */
	uint64_t deadline_ns = weft_now_ns() + STOP_LIMIT_NS;

	run->shared->ends_stopped += count;
	while (run->shared->ends_stopped < ROLES && weft_now_ns() < deadline_ns)
		usleep(1000);
	for (enum role role = 0; role < ROLES; role++) {
		weft_link_close(run->stations[role].link);
		weft_link_close(run->stations[role].plain_link);
	}
	weft_monitor_stop();
	weft_eal_stop();
}

/* Two processes */

/* The server goes first, so that what is wrong for both ends is said once. */
static bool
await_server(struct run *run)
{
	uint64_t deadline_ns = weft_now_ns() + START_LIMIT_NS;

	while (run->shared->links_open == 0 && !control_failed(run->control)) {
		if (weft_now_ns() > deadline_ns)
			control_fail(run->control, STATUS_FAILED, "the server did not start");
		usleep(1000);
	}
	return !control_failed(run->control);
}

static pid_t
fork_end(struct run *run, enum role role)
{
	pid_t parent = getpid();
	pid_t child = fork();

	if (child < 0)
		err(STATUS_FAILED, "cannot start the %s", role_names[role]);
	if (child > 0)
		return child;

	/* The parent may have died before the request was made. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		exit(STATUS_FAILED);
	if (role == ROLE_SERVER || await_server(run))
		run_ends(run, role, 1);
	else
		run->shared->ends_stopped++;
	exit(control_failed(run->control) ? STATUS_FAILED : EXIT_SUCCESS);
}

static void
fail_with_exit_status(struct run *run, enum role role, int status)
{
	if (WIFSIGNALED(status))
		control_fail(run->control, STATUS_FAILED, "the %s was ended by signal %d (%s)",
			     role_names[role], WTERMSIG(status), strsignal(WTERMSIG(status)));
	else
		control_fail(run->control, STATUS_FAILED, "the %s exited with status %d",
			     role_names[role], WEXITSTATUS(status));
}

/* The parent only waits, so that it can name the end that died, whichever it is, and at once. */
static void
run_two_processes(struct run *run)
{
	pid_t ends[ROLES];

	signal(SIGCHLD, SIG_DFL);
	ends[ROLE_SERVER] = fork_end(run, ROLE_SERVER);
	ends[ROLE_CLIENT] = fork_end(run, ROLE_CLIENT);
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
				fail_with_exit_status(run, role, status);
			if (status != 0 && ends[!role])
				kill(ends[!role], SIGKILL);
		}
	}
}

/* Setting up */

static void
launch_workers(struct run *run)
{
	unsigned count = run->settings->workers * ROLES;
	struct weft_link_options options[WORKERS_MAX * ROLES];
	struct weft_link *links[WORKERS_MAX * ROLES];
	char names[WORKERS_MAX * ROLES][24];
	unsigned opened = 0;

	for (unsigned i = 0; i < count; i++) {
		snprintf(names[i], sizeof(names[i]), "%s%u", role_names[i % ROLES], i / ROLES);
		options[i] = run->links.options[i % ROLES];
		options[i].name = names[i];
		options[i].peer = names[i ^ 1];
	}
	if (!start_eal(run, options, count, run->settings->workers))
		return;
	while (opened < count && weft_link_open(&options[opened], &links[opened]) == 0)
		opened++;
	if (opened < count)
		control_fail(run->control, STATUS_FAILED, "cannot open a link: %s",
			     weft_last_error());
	for (unsigned i = 0; i < run->settings->sweep.count && !control_failed(run->control); i++) {
		struct settings step;

		settings_step(run->settings, i, &step);
		scaling_run(&step, run->control, links, run->links.server_address,
			    run->shared->outcome.records[i]);
	}
	while (opened > 0)
		weft_link_close(links[--opened]);
	weft_monitor_stop();
	weft_eal_stop();
}

/* In a file that has no name, which both ends inherit. */
static void
make_key(struct run *run)
{
	int fd = memfd_create("key", 0);

	for (unsigned i = 0; i < KEY_WORDS; i++)
		if (fd < 0 || dprintf(fd, "%08" PRIx32, arc4random()) < 0)
			err(STATUS_FAILED, "cannot make a key");
	snprintf(run->key_path, sizeof(run->key_path), "/proc/self/fd/%d", fd);
}

const struct outcome *
launch(const struct settings *settings)
{
	static const struct weft_impairment no_faults_yet = { .size = sizeof(no_faults_yet) };
	struct shared *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (shared == MAP_FAILED)
		err(STATUS_FAILED, "cannot map shared memory");

	struct run run = {
		.settings = settings,
		.shared = shared,
		.control = &shared->outcome.control,
	};
	int raw_sockets[ROLES] = { -1, -1 };

	if (settings->link == LINK_SOCKET && settings->raw && !udp_pair(raw_sockets))
		err(STATUS_FAILED, "raw: cannot open sockets on loopback");
	if (settings->encrypt)
		make_key(&run);
	link_pair_init(&run.links, settings->link, 0);
	link_pair_init(&run.plain_links, settings->link, 1);
	for (enum role role = 0; role < ROLES; role++) {
		run.links.options[role].impairment = run.plain_links.options[role].impairment =
			settings->lossy ? &no_faults_yet : NULL;
		run.links.options[role].key_file = settings->encrypt ? run.key_path : NULL;
		meter_init(&run.meters[role]);
		run.stations[role] = (struct test_context){
			.role = role,
			.control = run.control,
			.on_device = settings->link != LINK_SOCKET,
			.sets_loss = settings->lossy,
			.device_name = run.links.port_names[role],
			.meter = &run.meters[role],
			.server_address = run.links.server_address,
			.raw_socket = raw_sockets[role],
		};
	}
	if (settings->workers)
		launch_workers(&run);
	else if (settings->link == LINK_RING)
		run_ends(&run, ROLE_CLIENT, ROLES);
	else
		run_two_processes(&run);
	return &shared->outcome;
}
