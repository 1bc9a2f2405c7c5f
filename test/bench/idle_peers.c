/*
 * What idle peers cost on a shm link. Two hubs in this process each have one peer that echoes, and
 * the second also has a crowd of processes, which exchange a long message with it and fall silent.
 * It prints the crowd's memory in KiB (shared, private, page tables), and then for each round the
 * nanoseconds of an empty poll and of a round trip, without and with the crowd.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "bench.h"

#define EVENTS 64
#define LONG_BYTES (1 << 20)
#define SHORT_BYTES 64
#define ROUNDS 60
#define POLLS 200000
#define ROUND_TRIPS 10000
#define DEADLINE_S 120

/* For rings to be trimmed, and freed blocks to go back. */
#define SETTLE_NS UINT64_C(10000000000)

struct hub {
	struct weft_link *link;
	struct weft_worker *worker;
	struct weft_endpoint *echo;
	unsigned messages;
};

static const char content[LONG_BYTES];
static const char *const addresses[] = { "localhost:7400", "localhost:7401" };

static struct hub
open_hub(void)
{
	const struct weft_link_options options = { sizeof(options), "shm" };
	struct hub hub = { 0 };

	check(weft_link_open(&options, &hub.link));
	check(weft_worker_create(NULL, &hub.worker));
	return hub;
}

/* A hub answers long messages, and a peer short ones. */
static int
poll_once(struct hub *hub, uint32_t answered_bytes)
{
	struct weft_event events[EVENTS];
	int count = weft_poll(hub->worker, events, EVENTS);

	for (const struct weft_event *event = events; event < events + count; event++) {
		if (event->type == WEFT_EVENT_FAILED)
			errx(EXIT_FAILURE, "%s", (const char *)event->data);
		if (event->type != WEFT_EVENT_MESSAGE)
			continue;
		hub->messages++;
		if (event->length == answered_bytes)
			check(weft_send(event->endpoint, content, event->length,
					event->length == LONG_BYTES ? WEFT_DIRECT : WEFT_COPY));
		else
			hub->echo = event->endpoint;
	}
	return count;
}

/* The child starts once it can read a byte, and lives until this process ends. */
static void
fork_peer(int start, bool echoes)
{
	const struct weft_endpoint_options options = { sizeof(options),
						       .connect_timeout_ns = 10 * SETTLE_NS };
	pid_t child = fork();
	char byte;

	if (child < 0)
		err(EXIT_FAILURE, "fork");
	if (child)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	alarm(DEADLINE_S);
	if (read(start, &byte, 1) != 1 || !freopen("/dev/null", "w", stderr))
		_exit(EXIT_FAILURE);
	if (echoes)
		pin_to_cpu(true);

	struct hub peer = open_hub();

	for (unsigned i = !echoes; i < 2; i++) {
		check(weft_endpoint_create(peer.worker, peer.link, addresses[i], &options,
					   &peer.echo));
		check(weft_send(peer.echo, content, echoes ? SHORT_BYTES : LONG_BYTES,
				WEFT_DIRECT));
	}
	for (;;)
		if (!poll_once(&peer, SHORT_BYTES))
			weft_wait(peer.worker, UINT64_MAX);
}

static void
run_until(struct hub *hubs, unsigned messages)
{
	for (uint64_t end_ns = UINT64_MAX; weft_now_ns() < end_ns;) {
		if (!(poll_once(&hubs[0], LONG_BYTES) + poll_once(&hubs[1], LONG_BYTES)))
			weft_wait(hubs[1].worker, SETTLE_NS / 1000);
		if (hubs[1].messages == messages && end_ns == UINT64_MAX)
			end_ns = weft_now_ns() + SETTLE_NS;
	}
}

/* Subtracts what is in `kib` from the present figures. */
static void
read_growth(long kib[3])
{
	static const char *const names[] = { "RssShmem:", "RssAnon:", "VmPTE:" };
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];

	while (status && fgets(line, sizeof(line), status))
		for (unsigned i = 0; i < 3; i++)
			if (strncmp(line, names[i], strlen(names[i])) == 0)
				kib[i] = strtol(line + strlen(names[i]), NULL, 10) - kib[i];
	if (!status || fclose(status))
		err(EXIT_FAILURE, "/proc/self/status");
}

static double
time_polls(struct hub *hub)
{
	uint64_t start_ns = weft_now_ns();

	for (unsigned i = 0; i < POLLS; i++)
		poll_once(hub, LONG_BYTES);
	return (double)(weft_now_ns() - start_ns) / POLLS;
}

static double
time_round_trips(struct hub *hub)
{
	uint64_t start_ns = weft_now_ns();

	for (unsigned i = 0; i < ROUND_TRIPS; i++) {
		check(weft_send(hub->echo, content, SHORT_BYTES, WEFT_COPY));
		for (unsigned before = hub->messages; hub->messages == before;)
			poll_once(hub, LONG_BYTES);
	}
	return (double)(weft_now_ns() - start_ns) / ROUND_TRIPS;
}

static void
start_peers(int pipe_end, unsigned count)
{
	while (count--)
		if (write(pipe_end, "", 1) != 1)
			err(EXIT_FAILURE, "write");
}

int
main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: idle_peers PROCESSES");

	unsigned crowd = (unsigned)number("PROCESSES", argv[1], 1, 900);
	int echo_start[2], crowd_start[2];
	struct hub hubs[2];
	long kib[3] = { 0 };

	alarm(DEADLINE_S);
	if (pipe(echo_start) || pipe(crowd_start))
		err(EXIT_FAILURE, "pipe");
	for (unsigned i = 0; i <= crowd; i++)
		fork_peer(i ? crowd_start[0] : echo_start[0], !i);
	pin_to_cpu(false);
	for (unsigned i = 0; i < 2; i++) {
		hubs[i] = open_hub();
		check(weft_listen(hubs[i].worker, hubs[i].link, 7400 + i, NULL));
	}
	start_peers(echo_start[1], 1);
	run_until(hubs, 1);
	read_growth(kib);
	start_peers(crowd_start[1], crowd);
	run_until(hubs, 1 + crowd);
	read_growth(kib);
	printf("%ld %ld %ld\n", kib[0], kib[1], kib[2]);
	for (unsigned round = 0; round < ROUNDS; round++) {
		for (unsigned i = 0; i < 4; i++)
			printf("%.1f ",
			       i < 2 ? time_polls(&hubs[i]) : time_round_trips(&hubs[i % 2]));
		putchar('\n');
	}
	return EXIT_SUCCESS;
}
