/*
 * A fixed amount of traffic for callgrind, which counts only measure(). One thread polls both ends
 * of a ring, on a clock that counts turns, so that the count repeats.
 */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/worker.h"
#include "support/heap.h"
#include "test/support/manual_clock.h"

#define BURST 128
#define TURN_NS 2000

enum {
	CLIENT,
	SERVER
};

static struct weft_worker *workers[2];
static uint64_t delivered;
static struct weft_message messages[BURST];
static uint8_t sent[MIB], received[MIB];
static bool streams;

static void
take_turn(unsigned side)
{
	struct weft_event events[4 * BURST];
	int count = weft_poll(workers[side], events, RTE_DIM(events));
	unsigned unanswered = 0;

	for (const struct weft_event *event = events; event < events + count; event++) {
		unanswered += event->type == WEFT_EVENT_MESSAGE;
		if (event->type == WEFT_EVENT_INCOMING)
			weft_receive_into(event->endpoint, WEFT_LOW, received);
		else if (event->type == WEFT_EVENT_FAILED)
			errx(EXIT_FAILURE, "%s", (const char *)event->data);
		if (!unanswered ||
		    (event + 1 < events + count && event[1].endpoint == event->endpoint))
			continue;
		if (!streams)
			weft_send_burst(event->endpoint, messages, unanswered);
		delivered += unanswered;
		unanswered = 0;
	}
}

static void
run(struct weft_endpoint *client, uint64_t count)
{
	for (delivered = 0; delivered < count; clock_ns += TURN_NS) {
		while (streams && weft_send_burst(client, messages, BURST) == BURST)
			continue;
		take_turn(CLIENT);
		take_turn(SERVER);
	}
}

__rte_noinline void measure(struct weft_endpoint *client, uint64_t count);

void
measure(struct weft_endpoint *client, uint64_t count)
{
	run(client, count);
}

static uint64_t
data_packets(void)
{
	return workers[CLIENT]->transport.counters[COUNT_SEGMENTS_SENT] +
	       workers[SERVER]->transport.counters[COUNT_SEGMENTS_SENT];
}

int
main(int argc, char **argv)
{
	struct environment environment = manual_clock_environment(&heap_allocator);
	static const char *const addresses[] = { "198.18.0.1/24", "198.18.0.2/24" };
	struct weft_link *links[2];
	struct weft_endpoint *client = NULL;

	if (argc != 5)
		errx(2,
		     "usage: instructions BYTES WINDOW MESSAGES ENDPOINTS; a window of 0 streams");

	const struct iovec part = { sent, MIN(strtoul(argv[1], NULL, 10), sizeof(sent)) };
	unsigned window = (unsigned)MIN(strtoul(argv[2], NULL, 10), BURST);
	uint64_t count = strtoull(argv[3], NULL, 10);

	streams = !window;
	for (unsigned i = 0; i < BURST; i++)
		messages[i] = (struct weft_message){ &part, 1, WEFT_DIRECT };
	for (unsigned side = 0; side < 2; side++) {
		const struct weft_link_options options = { sizeof(options), "ring", addresses[side],
							   .name = addresses[side],
							   .peer = addresses[!side] };

		if (weft_link_open(&options, &links[side]) ||
		    worker_create(&environment, &(struct weft_worker_options){ 0 }, &workers[side]))
			errx(EXIT_FAILURE, "%s", weft_last_error());
	}
	if (weft_listen(workers[SERVER], links[SERVER], 7400, NULL) < 0)
		errx(EXIT_FAILURE, "%s", weft_last_error());
	for (unsigned left = (unsigned)strtoul(argv[4], NULL, 10); left; left--) {
		const struct weft_endpoint_options options = { sizeof(options), .channel = left };

		if (weft_endpoint_create(workers[CLIENT], links[CLIENT], "198.18.0.2:7400",
					 &options, &client))
			errx(EXIT_FAILURE, "%s", weft_last_error());
		weft_send_burst(client, messages, window);
	}
	run(client, count);

	uint64_t packets = data_packets();

	measure(client, count);
	printf("%" PRIu64 " %" PRIu64 "\n", delivered, data_packets() - packets);
	return EXIT_SUCCESS;
}
