/*
 * A client of a served memif port, against a program that has such a port to itself. There may be
 * only two CPUs for the three parties, so each slice gives every worker to one of two threads. For
 * each round it prints a figure for each slice: nanoseconds for a round trip, or Gb/s for a stream.
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "bench.h"

#define EVENTS 64
#define LONG_BYTES (1 << 20)
#define SHORT_BYTES 64
#define STREAM_WINDOW 4
#define SLICE_NS 30000000
#define DEADLINE_S 600

enum party {
	OWNER,
	OWNERS_PEER,
	CLIENT,
	SERVER,
	CLIENTS_PEER,
	PARTIES,
};

#define OF(party) (1u << (party))

/* The party that begins is always on the first CPU. */
static const struct slice {
	uint32_t bytes;
	enum party initiator;
	unsigned parties[2]; /* by CPU */
} slices[] = {
	{ SHORT_BYTES, OWNER, { OF(OWNER), OF(OWNERS_PEER) } },
	{ SHORT_BYTES, CLIENT, { OF(CLIENT) | OF(CLIENTS_PEER), OF(SERVER) } },
	{ LONG_BYTES, OWNER, { OF(OWNER), OF(OWNERS_PEER) } },
	{ LONG_BYTES, CLIENT, { OF(CLIENT), OF(SERVER) | OF(CLIENTS_PEER) } },
	{ LONG_BYTES, CLIENT, { OF(CLIENT) | OF(SERVER), OF(CLIENTS_PEER) } },
	{ LONG_BYTES, OWNER, { OF(OWNER) | OF(OWNERS_PEER) } },
	{ LONG_BYTES, CLIENT, { OF(CLIENT) | OF(CLIENTS_PEER), OF(SERVER) } },
};

static char sent[LONG_BYTES], received[LONG_BYTES];
static struct weft_link *links[PARTIES];
static struct weft_worker *workers[PARTIES];
static struct weft_endpoint *endpoints[PARTIES];

/* What the second thread is to poll, and what it has last seen there. */
static _Alignas(128) atomic_uint wanted, taken;

/* Returns how many of the party's own messages have been answered, or if long have arrived. */
static unsigned
take_turn(enum party party)
{
	struct weft_event events[EVENTS];
	int count = weft_poll(workers[party], events, EVENTS);
	unsigned finished = 0;

	for (const struct weft_event *event = events; event < events + count; event++) {
		bool is_short = event->type == WEFT_EVENT_MESSAGE && event->length == SHORT_BYTES;

		if (event->type == WEFT_EVENT_FAILED)
			errx(EXIT_FAILURE, "%s", (const char *)event->data);
		if (event->type == WEFT_EVENT_INCOMING)
			check(weft_receive_into(event->endpoint, event->priority, received));
		if (is_short && !endpoints[party])
			check(weft_send(event->endpoint, event->data, SHORT_BYTES, WEFT_COPY));
		else
			finished += is_short || event->type == WEFT_EVENT_SENT;
	}
	return finished;
}

static unsigned
take_turns(unsigned parties)
{
	unsigned finished = 0;

	for (; parties; parties &= parties - 1)
		finished += take_turn(__builtin_ctz(parties));
	return finished;
}

static void *
run_second_thread(void *unused)
{
	pin_to_cpu(true);
	for (unsigned parties = 0;; take_turns(parties))
		if (wanted != parties)
			taken = parties = wanted;
	return unused;
}

static void
give_second_thread(unsigned parties)
{
	for (wanted = parties; taken != parties;)
		continue;
}

static double
run_slice(const struct slice *slice)
{
	bool streams = slice->bytes == LONG_BYTES;
	unsigned begun = 0, finished = 0;

	give_second_thread(slice->parties[1]);

	uint64_t start_ns = weft_now_ns();

	for (bool sends = true; sends || finished < begun;
	     finished += take_turns(slice->parties[0]))
		while (sends && begun - finished < (streams ? STREAM_WINDOW : 1) &&
		       weft_send(endpoints[slice->initiator], sent, slice->bytes,
				 streams ? WEFT_DIRECT : WEFT_COPY) == 0)
			sends = ++begun % (streams ? 1 : 64) || weft_now_ns() - start_ns < SLICE_NS;

	double elapsed_ns = (double)(weft_now_ns() - start_ns);

	return streams ? 8.0 * LONG_BYTES * finished / elapsed_ns : elapsed_ns / finished;
}

static void
open_party(enum party party, struct weft_link_options options)
{
	options.size = sizeof(options);
	check(weft_link_open(&options, &links[party]));
	check(weft_worker_create(NULL, &workers[party]));
}

/* `near` has the port whose peer listens. */
static void
open_memif_pair(enum party near, enum party far, const char *serve)
{
	const enum party ends[] = { far, near };
	char device[96];

	for (unsigned i = 0; i < 2; i++) {
		snprintf(device, sizeof(device), "net_memif%u,role=%s,socket=weft-bench-%d-%u",
			 ends[i], i ? "client" : "server", getpid(), near);
		open_party(ends[i], (struct weft_link_options){ .driver = "ethdev",
								.address = i ? "198.18.0.1/24"
									     : "198.18.0.2/24",
								.device = device,
								.serve = i ? serve : NULL });
	}
	check(weft_listen(workers[far], links[far], 7400, NULL));
}

int
main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: served_port SOCKET ROUNDS");

	unsigned rounds = (unsigned)number("ROUNDS", argv[2], 1, 2000);
	pthread_t thread;

	alarm(DEADLINE_S);
	memset(sent, 'w', sizeof(sent));
	open_memif_pair(OWNER, OWNERS_PEER, NULL);
	open_memif_pair(SERVER, CLIENTS_PEER, argv[1]);
	check(weft_serve(workers[SERVER], links[SERVER]));
	open_party(CLIENT, (struct weft_link_options){ .driver = "shared", .device = argv[1] });
	if (pthread_create(&thread, NULL, run_second_thread, NULL))
		errx(EXIT_FAILURE, "cannot start a thread");
	give_second_thread(OF(SERVER));
	for (enum party party = OWNER; party <= CLIENT; party += CLIENT - OWNER)
		check(weft_endpoint_create(workers[party], links[party], "198.18.0.2:7400", NULL,
					   &endpoints[party]));
	pin_to_cpu(false);
	/* The first round connects and warms up. */
	for (unsigned round = 0; round <= rounds; round++) {
		for (size_t i = 0; i < sizeof(slices) / sizeof(*slices); i++) {
			double figure = run_slice(&slices[i]);

			if (round)
				printf("%.2f ", figure);
		}
		if (round)
			putchar('\n');
	}
	fflush(stdout);
	_exit(EXIT_SUCCESS);
}
