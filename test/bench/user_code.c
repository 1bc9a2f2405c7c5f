/*
 * What a user's own program gets: a client and a server on memif, with the public calls alone, and
 * one weft_send() with WEFT_COPY for each message. Like weft-perf, it copies out and checks every
 * message. It prints the messages a second that the server consumed.
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"

#define EVENTS 1024
#define MESSAGE_MAX_BYTES 1024
#define WINDOW_MAX 128 /* so that it fits a flow's queue */
#define ENDPOINTS_MAX 10000
#define WARM_UP_NS 100000000
#define DEADLINE_S 60
#define TURNS_PER_CLOCK 32

static size_t size_bytes;
static unsigned window; /* requests in flight on each endpoint, or 0 for a stream */
static unsigned endpoint_count;
static char sent[MESSAGE_MAX_BYTES], received[MESSAGE_MAX_BYTES];
static struct weft_endpoint *endpoints[ENDPOINTS_MAX];
static struct weft_link *memif;
static struct weft_worker *worker;
static unsigned connected_count;

/* Moves to the process's first or second CPU, and opens that end of the link. */
static void
open_end(bool is_server, pid_t name)
{
	char device[64];

	pin_to_cpu(is_server);
	alarm(DEADLINE_S);
	snprintf(device, sizeof(device), "net_memif0,role=%s,socket=weft-user-%d",
		 is_server ? "server" : "client", name);

	const struct weft_link_options options = { sizeof(options), "ethdev",
						   is_server ? "198.18.0.2/24" : "198.18.0.1/24",
						   device };

	check(weft_link_open(&options, &memif));
	check(weft_worker_create(NULL, &worker));
}

/* Answers each request, or each reply with a new request. Returns false once the peer has left. */
static bool
take_events(void)
{
	static struct weft_event events[EVENTS];
	int count = weft_poll(worker, events, EVENTS);

	for (const struct weft_event *event = events; event < events + count; event++) {
		if (event->type != WEFT_EVENT_MESSAGE) {
			if (event->type == WEFT_EVENT_FAILED)
				return false;
			connected_count += event->type == WEFT_EVENT_CONNECTED;
			continue;
		}
		if (event->length != size_bytes ||
		    memcmp(memcpy(received, event->data, size_bytes), sent, size_bytes))
			errx(EXIT_FAILURE, "a message is wrong");
		/* This fails only if a later event says that the peer has left. */
		if (window)
			weft_send(event->endpoint, sent, size_bytes, WEFT_COPY);
	}
	return true;
}

static void
run_client_for(uint64_t duration_ns)
{
	for (uint64_t end_ns = weft_now_ns() + duration_ns; weft_now_ns() < end_ns;)
		for (unsigned turn = 0; turn < TURNS_PER_CLOCK; turn++) {
			while (!window && weft_send(endpoints[0], sent, size_bytes, WEFT_COPY) == 0)
				continue;
			if (!take_events())
				errx(EXIT_FAILURE, "a connection has failed");
		}
}

static uint64_t
count_consumed(void)
{
	struct weft_endpoint_info info = { sizeof(info) };
	uint64_t count = 0;

	for (unsigned i = 0; i < endpoint_count; i++) {
		check(weft_endpoint_info(endpoints[i], &info));
		count += info.consumed[WEFT_LOW];
	}
	return count;
}

static void
run_client(double seconds)
{
	for (unsigned i = 0; i < endpoint_count; i++) {
		const struct weft_endpoint_options options = { sizeof(options), .channel = i + 1 };

		check(weft_endpoint_create(worker, memif, "198.18.0.2:7400", &options,
					   &endpoints[i]));
		for (unsigned left = window; left; left--)
			check(weft_send(endpoints[i], sent, size_bytes, WEFT_COPY));
	}
	while (connected_count < endpoint_count)
		run_client_for(WARM_UP_NS / 100);
	run_client_for(WARM_UP_NS);

	uint64_t before = count_consumed(), start_ns = weft_now_ns();

	run_client_for((uint64_t)(seconds * 1e9));

	double elapsed_s = (double)(weft_now_ns() - start_ns) / 1e9;

	printf("%.0f\n", (double)(count_consumed() - before) / elapsed_s);
}

int
main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: user_code BYTES WINDOW ENDPOINTS SECONDS; a window of 0 streams");
	size_bytes = (size_t)number("BYTES", argv[1], 0, MESSAGE_MAX_BYTES);
	window = (unsigned)number("WINDOW", argv[2], 0, WINDOW_MAX);
	endpoint_count = (unsigned)number("ENDPOINTS", argv[3], 1, window ? ENDPOINTS_MAX : 1);
	memset(sent, 'w', sizeof(sent));

	double seconds = number("SECONDS", argv[4], 0.01, DEADLINE_S / 2.0);
	pid_t name = getpid(), server = fork();
	int status = 0;

	if (server < 0)
		err(EXIT_FAILURE, "fork");
	if (!server)
		prctl(PR_SET_PDEATHSIG, SIGTERM);
	open_end(!server, name);
	if (server) {
		run_client(seconds);
	} else {
		check(weft_listen(worker, memif, 7400, NULL));
		while (take_events())
			continue;
	}
	weft_worker_destroy(worker);
	check(weft_link_close(memif));
	return server && (waitpid(server, &status, 0) < 0 || status) ? EXIT_FAILURE : EXIT_SUCCESS;
}
