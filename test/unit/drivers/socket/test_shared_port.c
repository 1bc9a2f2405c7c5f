/* Workers on their own threads that listen on one port of a lossy socket link. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

#include <weft_counters.h>

#include "support/util.h"
#include "test/support/seeded.h"

#define SERVERS 3
#define CONNECTIONS 96
#define MESSAGE_BYTES 5000

struct server {
	struct weft_worker *worker;
	pthread_t thread;
	unsigned intact_messages;
};

static const uint8_t message[MESSAGE_BYTES] = { 1, 2, 3, [MESSAGE_BYTES - 1] = 4 };
static atomic_bool finished;

static void *
serve(void *argument)
{
	struct server *server = argument;
	struct weft_event event;

	while (!atomic_load(&finished)) {
		if (!weft_poll(server->worker, &event, 1))
			weft_wait(server->worker, UINT64_MAX);
		else if (event.type == WEFT_EVENT_MESSAGE)
			server->intact_messages += event.length == MESSAGE_BYTES &&
						   !memcmp(event.data, message, MESSAGE_BYTES);
		else if (event.type == WEFT_EVENT_END)
			weft_confirm(event.endpoint);
	}
	return NULL;
}

static uint64_t
link_counter(const struct weft_link *link, const char *name)
{
	struct weft_counter counters[128];

	for (unsigned i = 0, count = weft_link_counters(link, counters, RTE_DIM(counters));
	     i < count; i++)
		if (!strcmp(counters[i].name, name))
			return counters[i].value;
	return 0;
}

static void
send_on_every_connection(struct weft_worker *client, struct weft_link *link, int port)
{
	struct weft_endpoint *endpoint;
	struct weft_event event;
	char peer[32];

	for (unsigned i = 0; i < CONNECTIONS; i++) {
		/* Whichever worker answers must do so from the address that was asked. */
		snprintf(peer, sizeof(peer), "127.0.0.%u:%d", 1 + i % 3, port);
		assert_int_equal(weft_endpoint_create(client, link, peer, NULL, &endpoint), 0);
		assert_int_equal(weft_send(endpoint, message, MESSAGE_BYTES, WEFT_COPY), 0);
		weft_close(endpoint);
	}
	for (unsigned confirmed = 0; confirmed < CONNECTIONS;) {
		if (!weft_poll(client, &event, 1)) {
			weft_wait(client, UINT64_MAX);
			continue;
		}
		assert_int_not_equal(event.type, WEFT_EVENT_FAILED);
		confirmed += event.type == WEFT_EVENT_CONFIRMED;
	}
}

/* They all come from one address and port, so the kernel does not spread them. */
static void
connections_spread_over_the_listeners(void **state __rte_unused)
{
	const struct weft_impairment loss = { sizeof(loss), .loss = 0.1, .seed = 1 };
	const struct weft_link_options options = { sizeof(options), "socket", .impairment = &loss,
						   .workers = SERVERS + 1 };
	struct server servers[SERVERS] = { 0 };
	struct weft_worker *client;
	struct weft_link *link;
	unsigned total = 0;
	int port = 0;

	assert_int_equal(weft_link_open(&options, &link), 0);
	for (struct server *server = servers; server < servers + SERVERS; server++) {
		assert_int_equal(weft_worker_create(NULL, &server->worker), 0);
		port = weft_listen(server->worker, link, port, NULL);
		assert_true(port > 0);
		assert_int_equal(pthread_create(&server->thread, NULL, serve, server), 0);
	}
	assert_int_equal(weft_worker_create(NULL, &client), 0);
	send_on_every_connection(client, link, port);
	weft_worker_destroy(client);

	atomic_store(&finished, true);
	for (struct server *server = servers; server < servers + SERVERS; server++) {
		weft_wake(server->worker);
		pthread_join(server->thread, NULL);
		weft_worker_destroy(server->worker);
		assert_true(server->intact_messages > 0);
		total += server->intact_messages;
	}
	assert_int_equal(total, CONNECTIONS);
	assert_true(link_counter(link, "packets_forwarded") > 0);
	assert_true(link_counter(link, "impair_lost") > 0);
	assert_int_equal(weft_link_close(link), 0);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(connections_spread_over_the_listeners),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
