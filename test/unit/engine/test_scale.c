/*
 * Many endpoints between two workers on loopback sockets. WEFT_FIGURES=1 prints what it measures.
 * Their clock counts polls, so that a loaded or sanitized run behaves like any other.
 */
#include <inttypes.h>
#include <stdio.h>

#include "engine/endpoint.h"
#include "test/support/counting_allocator.h"
#include "test/support/manual_clock.h"
#include "test/support/seeded.h"

/* For a poll of each side: a few microseconds a packet, as on kernel sockets. */
#define ROUND_NS (200 * US_NS)

/* An ordinary user's socket buffers are too small for ten times as many in one connect timeout. */
#define CROWD 10000

#define TIMEOUT_NS (20 * SECOND_NS)

/* What glibc's malloc adds to a block, at most. */
#define MALLOC_OVERHEAD_BYTES 24

struct side {
	struct counting_allocator memory;
	struct environment environment;
	struct weft_link *link;
	struct weft_worker *worker;
	unsigned events[WEFT_EVENT_FAILED + 1];
};

static struct side client, server;

static void
side_open(struct side *side)
{
	const struct weft_link_options options = { sizeof(options), .driver = "socket",
						   .address = "127.0.0.1" };

	*side = (struct side){ .memory = counting_allocator_make(),
			       .environment = manual_clock_environment(&side->memory.allocator) };
	assert_int_equal(weft_link_open(&options, &side->link), 0);
	assert_int_equal(worker_create(&side->environment, &(struct weft_worker_options){ 0 },
				       &side->worker),
			 0);
}

static void
side_close(struct side *side)
{
	worker_destroy(side->worker);
	assert_int_equal(side->memory.live_bytes, 0);
	assert_int_equal(weft_link_close(side->link), 0);
}

/* The server echoes. */
static void
turn(struct side *side)
{
	struct weft_event events[256];
	int count = weft_poll(side->worker, events, RTE_DIM(events));

	for (const struct weft_event *event = events; event < events + count; event++) {
		if (event->type == WEFT_EVENT_FAILED)
			fail_msg("%s", (const char *)event->data);
		if (event->type == WEFT_EVENT_MESSAGE && side == &server)
			assert_int_equal(weft_send(event->endpoint, event->data, event->length,
						   event->priority),
					 0);
		side->events[event->type]++;
	}
}

static void
turn_both(void)
{
	turn(&client);
	turn(&server);
	clock_ns += ROUND_NS;
}

static void
run_until_answered(unsigned messages)
{
	while (client.events[WEFT_EVENT_MESSAGE] < messages)
		turn_both();
}

/* CROWD at once, each with a message on both flows. */
static void
connect_many(unsigned count, uint64_t timeout_ns)
{
	const struct weft_endpoint_options options = { sizeof(options), .timeout_ns = timeout_ns };
	char peer[WEFT_ADDRESS_TEXT_BYTES];
	struct weft_endpoint *endpoint;

	side_open(&client);
	side_open(&server);
	snprintf(peer, sizeof(peer), "127.0.0.1:%d",
		 weft_listen(server.worker, server.link, 0, &options));

	uint64_t start_ns = clock_ns;

	for (unsigned i = 0; i < count; i++) {
		assert_int_equal(
			weft_endpoint_create(client.worker, client.link, peer, &options, &endpoint),
			0);
		assert_int_equal(weft_send(endpoint, "low", 3, WEFT_LOW), 0);
		assert_int_equal(weft_send(endpoint, "high", 4, WEFT_HIGH), 0);
		if ((i + 1) % CROWD == 0 || i + 1 == count)
			run_until_answered(2 * (i + 1));
	}
	assert_int_equal(server.events[WEFT_EVENT_ACCEPTED], count);
	if (getenv("WEFT_FIGURES"))
		print_message("%u connects and their echoes took %.0f ms, with %" PRIu64
			      " retries\n",
			      count, (double)(clock_ns - start_ns) / MS_NS,
			      client.worker->transport.counters[COUNT_HANDSHAKE_RETRIES]);
}

static void
ten_thousand_simultaneous_connects_succeed_within_the_default_timeout(void **state)
{
	(void)state;
	connect_many(CROWD, 0);
	side_close(&client);
	side_close(&server);
}

/* Past a keepalive, when a connection lets go of its queues; then to a moment with nothing due. */
static void
come_to_rest(void)
{
	for (uint64_t end_ns = clock_ns + TIMEOUT_NS / 3; clock_ns < end_ns;)
		turn_both();
	for (unsigned i = 0; i < 1000; i++) {
		turn(&client);
		turn(&server);
	}
}

static void
hundred_thousand_idle_endpoints_take_under_a_kibibyte_each_and_no_work(void **state)
{
	const unsigned count = 100000, polls = 100000;

	(void)state;
	connect_many(count, TIMEOUT_NS);
	come_to_rest();
	for (struct side *side = &client; side; side = side == &client ? &server : NULL) {
		size_t bytes =
			(side->memory.live_bytes - side->worker->transport.pool.spare_bytes) /
				count +
			MALLOC_OVERHEAD_BYTES;
		uint64_t start_ns = weft_now_ns();

		assert_in_range(bytes, sizeof(struct weft_endpoint), KIB);
		/* A poll visits only endpoints that have been touched. */
		for (unsigned i = 0; i < polls; i++) {
			turn(side);
			assert_null(side->worker->touched);
		}
		if (getenv("WEFT_FIGURES"))
			print_message("%zu B an endpoint, %" PRIu64 " ns a poll\n", bytes,
				      (weft_now_ns() - start_ns) / polls);
	}
	side_close(&client);
	side_close(&server);
}

/* A turn's work is a visit to each endpoint on the touched list. */
static void
progress_visits_an_idle_endpoint_only_for_its_keepalive(void **state)
{
	const unsigned count = 2000;

	(void)state;
	connect_many(count, 0);
	for (uint64_t end_ns = clock_ns + 6 * SECOND_NS; clock_ns < end_ns;
	     clock_ns += 10 * MS_NS) {
		turn(&client);
		weft_progress(server.worker);
		assert_null(server.worker->touched);
	}
	/* Either would fail the test with an endpoint's failure. */
	for (unsigned i = 0; i < 100; i++)
		turn_both();
	side_close(&client);
	side_close(&server);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			ten_thousand_simultaneous_connects_succeed_within_the_default_timeout),
		cmocka_unit_test(
			hundred_thousand_idle_endpoints_take_under_a_kibibyte_each_and_no_work),
		cmocka_unit_test(progress_visits_an_idle_endpoint_only_for_its_keepalive),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
