/* Sleeping workers, on loopback sockets. A wait that is never woken fails by the test's timeout. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>

#include <weft.h>

#include "support/util.h"
#include "test/support/seeded.h"

struct side {
	struct weft_link *link;
	struct weft_worker *worker;
};

static struct side
side_open(void)
{
	const struct weft_link_options options = { sizeof(options), .driver = "socket",
						   .address = "127.0.0.1" };
	struct side side;

	assert_int_equal(weft_link_open(&options, &side.link), 0);
	assert_int_equal(weft_worker_create(NULL, &side.worker), 0);
	return side;
}

static void
side_close(struct side *side)
{
	weft_worker_destroy(side->worker);
	assert_int_equal(weft_link_close(side->link), 0);
}

static void
sleep_in_library(struct weft_worker *worker)
{
	assert_int_equal(weft_wait(worker, UINT64_MAX), 0);
}

static void
sleep_on_descriptor(struct weft_worker *worker)
{
	struct pollfd watched = { .fd = weft_wait_descriptor(worker), .events = POLLIN };

	if (weft_prepare_wait(worker) == 0)
		assert_int_equal(poll(&watched, 1, -1), 1);
}

static struct weft_event
await(struct weft_worker *worker, enum weft_event_type type, void (*rest)(struct weft_worker *))
{
	for (;;) {
		struct weft_event event;

		if (!weft_poll(worker, &event, 1))
			rest(worker);
		else if (event.type == type)
			return event;
	}
}

static struct weft_endpoint *
endpoint_to(struct side *side, int port, uint64_t timeout_ns)
{
	const struct weft_endpoint_options options = { sizeof(options), .timeout_ns = timeout_ns };
	struct weft_endpoint *endpoint;
	char peer[32];

	snprintf(peer, sizeof(peer), "127.0.0.1:%d", port);
	assert_int_equal(weft_endpoint_create(side->worker, side->link, peer, &options, &endpoint),
			 0);
	return endpoint;
}

static void
idle_wait_lasts_until_its_timeout(void **state __rte_unused)
{
	struct side side = side_open();
	uint64_t start_ns = weft_now_ns();

	assert_true(weft_listen(side.worker, side.link, 0, NULL) > 0);
	assert_int_equal(weft_wait(side.worker, 20 * MS_NS), -ETIMEDOUT);
	assert_true(weft_now_ns() - start_ns >= 20 * MS_NS);
	side_close(&side);
}

static void *
wake(void *worker)
{
	weft_wake(worker);
	return NULL;
}

static void
wake_from_another_thread_is_never_lost(void **state __rte_unused)
{
	struct side side = side_open();

	for (unsigned round = 0; round < 400; round++) {
		pthread_t thread;

		/* A wake that came too late to be taken may end one more wait. */
		while (weft_wait(side.worker, 0) == 0)
			continue;
		assert_int_equal(pthread_create(&thread, NULL, wake, side.worker), 0);
		(round % 2 ? sleep_in_library : sleep_on_descriptor)(side.worker);
		pthread_join(thread, NULL);
	}
	side_close(&side);
}

static void *
send_and_close(void *port)
{
	struct side side = side_open();
	struct weft_endpoint *endpoint = endpoint_to(&side, *(int *)port, 3600 * SECOND_NS);

	assert_int_equal(weft_send(endpoint, "late", 4, WEFT_COPY), 0);
	weft_close(endpoint);
	await(side.worker, WEFT_EVENT_CONFIRMED, sleep_in_library);
	side_close(&side);
	return NULL;
}

static void
packets_wake_a_worker_that_has_no_timer(void **state __rte_unused)
{
	struct side side = side_open();
	int port = weft_listen(side.worker, side.link, 0, NULL);
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, send_and_close, &port), 0);
	assert_memory_equal(await(side.worker, WEFT_EVENT_MESSAGE, sleep_on_descriptor).data,
			    "late", 4);
	weft_confirm(await(side.worker, WEFT_EVENT_END, sleep_on_descriptor).endpoint);
	await(side.worker, WEFT_EVENT_FAILED, sleep_on_descriptor);
	pthread_join(thread, NULL);
	side_close(&side);
}

static void
timers_wake_a_worker_that_gets_no_packet(void **state __rte_unused)
{
	struct side side = side_open();
	struct side deaf = side_open();
	int port = weft_listen(deaf.worker, deaf.link, 0, NULL);

	for (unsigned round = 0; round < 2; round++) {
		weft_close(endpoint_to(&side, port, 50 * MS_NS));
		assert_int_equal(await(side.worker, WEFT_EVENT_FAILED,
				       round ? sleep_in_library : sleep_on_descriptor)
					 .status,
				 -ETIMEDOUT);
	}
	side_close(&side);
	side_close(&deaf);
}

static uint64_t
cpu_time_ns(void)
{
	struct timespec used;

	assert_int_equal(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used), 0);
	return used.tv_sec * SECOND_NS + used.tv_nsec;
}

/* Each call waits 0.5 s for a peer that has stopped polling. Load only lowers the cost. */
static void
detach_and_destroy_sleep_while_they_wait(void **state __rte_unused)
{
	struct side client = side_open(), server = side_open();
	const struct weft_endpoint_options options = { sizeof(options),
						       .timeout_ns = 5 * SECOND_NS };
	struct weft_endpoint *endpoint = endpoint_to(
		&client, weft_listen(server.worker, server.link, 0, &options), options.timeout_ns);
	struct weft_event event;
	char arena[256];
	void *region;
	size_t bytes;

	assert_int_equal(weft_send(endpoint, "", 0, WEFT_NOTIFY), 0);
	/* Its events stay due, which must not keep it awake. */
	do
		weft_poll(client.worker, NULL, 0);
	while (!weft_poll(server.worker, &event, 1));
	assert_int_equal(weft_arena_attach(client.worker, arena, sizeof(arena)), 0);
	assert_int_equal(weft_send(endpoint, "x", 1, WEFT_BUFFERED), 0);

	uint64_t start_ns = cpu_time_ns();

	assert_int_equal(weft_arena_detach(client.worker, 500 * MS_NS, &region, &bytes),
			 -ETIMEDOUT);
	assert_in_range(cpu_time_ns() - start_ns, 0, 100 * MS_NS);
	start_ns = cpu_time_ns();
	side_close(&client);
	assert_in_range(cpu_time_ns() - start_ns, 0, 100 * MS_NS);
	side_close(&server);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(idle_wait_lasts_until_its_timeout),
		cmocka_unit_test(wake_from_another_thread_is_never_lost),
		cmocka_unit_test(packets_wake_a_worker_that_has_no_timer),
		cmocka_unit_test(timers_wake_a_worker_that_gets_no_packet),
		cmocka_unit_test(detach_and_destroy_sleep_while_they_wait),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
