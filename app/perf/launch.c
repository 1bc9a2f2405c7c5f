#include "launch.h"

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

#include "scaling.h"

/* From the block that is set aside for benchmarks. They never leave the link. */
#define CLIENT_ADDRESS "198.18.0.1"
#define SERVER_ADDRESS "198.18.0.2"
#define PREFIX "/24"

#define LOOPBACK_ADDRESS "127.0.0.1"
#define MEMIF_NAME "net_memif0"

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
	struct weft_link_options link_options[ROLES];
	struct weft_link_options plain_options[ROLES]; /* with --encrypt */
	struct station stations[ROLES]; /* with a link only if the end runs in this process */
	unsigned lcores[ROLES];
	char devices[ROLES][128];
	char plain_devices[ROLES][128];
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
	return true;
}

static bool
open_link(struct run *run, enum role role)
{
	if (weft_link_open(&run->link_options[role], &run->stations[role].link) < 0 ||
	    (run->settings->encrypt &&
	     weft_link_open(&run->plain_options[role], &run->stations[role].plain_link) < 0))
		return control_fail(run->control, STATUS_FAILED, "the %s cannot open its link: %s",
				    role_names[role], weft_last_error());
	run->shared->links_open++;
	return true;
}

static void
run_lcore(unsigned lcore, void *argument)
{
	struct run *run = argument;

	for (enum role role = 0; role < ROLES; role++)
		if (run->stations[role].link && run->lcores[role] == lcore)
			end_run(&run->stations[role], &run->shared->outcome.records[role]);
}

/*
 * Runs `count` ends in this process, from role `first` on. Every process gets both lcores and uses
 * its ends' own, so "-l 0,1" means the same on any link.
 */
static void
run_ends(struct run *run, enum role first, unsigned count)
{
	struct weft_link_options options[2 * ROLES];

	memcpy(options, run->link_options + first, count * sizeof(*options));
	memcpy(options + count, run->plain_options + first, count * sizeof(*options));

	bool ready = start_eal(run, options, run->settings->encrypt ? 2 * count : count, ROLES);

	for (enum role role = first; ready && role < first + count; role++)
		ready = open_link(run, role);

	int error = ready ? weft_eal_run(run_lcore, run) : 0;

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
blame(struct run *run, enum role role, int status)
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
				blame(run, role, status);
			if (status != 0 && ends[!role])
				kill(ends[!role], SIGKILL);
		}
	}
}

/* Links */

static void
launch_ring(struct run *run)
{
	for (enum role role = 0; role < ROLES; role++) {
		static const char *const plain_names[ROLES] = { "plain_client", "plain_server" };

		run->plain_options[role].driver = run->link_options[role].driver = "ring";
		run->plain_options[role].name = plain_names[role];
		run->plain_options[role].peer = plain_names[!role];
		run->link_options[role].name = role_names[role];
		run->link_options[role].peer = role_names[!role];
		snprintf(run->devices[role], sizeof(run->devices[role]), "net_ring_%s",
			 role_names[role]);
		run->stations[role].device_name = run->devices[role];
	}
	run_ends(run, ROLE_CLIENT, ROLES);
}

static void
launch_memif(struct run *run)
{
	/* An abstract socket leaves no file. Process ids alone repeat between containers. */
	uint64_t now_ns = weft_now_ns();

	for (enum role role = 0; role < ROLES; role++) {
		snprintf(run->devices[role], sizeof(run->devices[role]),
			 MEMIF_NAME ",role=%s,socket-abstract=yes,socket=weft-perf-%d-%" PRIx64,
			 role_names[role], getpid(), now_ns);
		snprintf(run->plain_devices[role], sizeof(run->plain_devices[role]),
			 "net_memif1,role=%s,socket-abstract=yes,socket=weft-perf-%d-%" PRIx64
			 "-plain",
			 role_names[role], getpid(), now_ns);
		run->plain_options[role].driver = run->link_options[role].driver = "ethdev";
		run->plain_options[role].device = run->plain_devices[role];
		run->link_options[role].device = run->devices[role];
		run->stations[role].device_name = MEMIF_NAME;
	}
	run_two_processes(run);
}

static void
launch_socket(struct run *run)
{
	int raw_sockets[ROLES] = { -1, -1 };

	if (run->settings->raw && !raw_socket_pair(raw_sockets))
		err(STATUS_FAILED, "raw: cannot open sockets on " LOOPBACK_ADDRESS);
	for (enum role role = 0; role < ROLES; role++) {
		run->plain_options[role].driver = run->link_options[role].driver = "socket";
		run->plain_options[role].address = run->link_options[role].address =
			LOOPBACK_ADDRESS;
		run->stations[role].server_address = LOOPBACK_ADDRESS;
		run->stations[role].raw_socket = raw_sockets[role];
	}
	run_two_processes(run);
}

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
		options[i] = run->link_options[i % ROLES];
		options[i].driver = "ring";
		options[i].name = names[i];
		options[i].peer = names[i ^ 1];
	}
	if (!start_eal(run, options, count, run->settings->workers))
		return;
	while (opened < count && weft_link_open(&options[opened], &links[opened]) == 0)
		opened++;
	if (opened == count)
		scaling_run(run->settings, run->control, links, SERVER_ADDRESS,
			    run->shared->outcome.records);
	else
		control_fail(run->control, STATUS_FAILED, "cannot open a link: %s",
			     weft_last_error());
	while (opened > 0)
		weft_link_close(links[--opened]);
	weft_eal_stop();
}

static void (*const launchers[])(struct run *run) = {
	[LINK_RING] = launch_ring,
	[LINK_MEMIF] = launch_memif,
	[LINK_SOCKET] = launch_socket,
};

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
	static const char *const addresses[ROLES] = { CLIENT_ADDRESS PREFIX,
						      SERVER_ADDRESS PREFIX };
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

	for (enum role role = 0; role < ROLES; role++) {
		run.link_options[role] = (struct weft_link_options){
			.size = sizeof(struct weft_link_options),
			.address = addresses[role],
			.impairment = settings->lossy ? &no_faults_yet : NULL,
		};
		run.plain_options[role] = run.link_options[role];
		run.link_options[role].key_file = settings->encrypt ? run.key_path : NULL;
		run.stations[role] = (struct station){
			.settings = settings,
			.role = role,
			.control = run.control,
			.server_address = SERVER_ADDRESS,
		};
	}
	if (settings->encrypt)
		make_key(&run);
	if (settings->workers)
		launch_workers(&run);
	else
		launchers[settings->link](&run);
	return &shared->outcome;
}
