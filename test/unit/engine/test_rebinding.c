/*
 * A NAT that rebinds, in front of workers that share a port on loopback sockets. The simulator has
 * only one worker on a link. The clock counts polls, so that a loaded run behaves like any other.
 */
#include <arpa/inet.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/endpoint.h"
#include "test/support/counting_allocator.h"
#include "test/support/manual_clock.h"
#include "test/support/seeded.h"

#define SERVERS 2
#define CONNECTIONS 48
#define ROUND_NS (200 * US_NS)

/* The client sends to `inside`, and the servers hear from `outside`. */
struct nat {
	int inside;
	int outside;
	struct sockaddr_in client;
	struct sockaddr_in server;
};

static struct sockaddr_in
loopback(uint16_t port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
}

static int
open_socket(void)
{
	const struct sockaddr_in address = loopback(0);
	int descriptor = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK, 0);

	assert_true(descriptor >= 0);
	assert_int_equal(bind(descriptor, (const struct sockaddr *)&address, sizeof(address)), 0);
	return descriptor;
}

static uint16_t
port_of(int descriptor)
{
	struct sockaddr_in address = { 0 };
	socklen_t length = sizeof(address);

	assert_int_equal(getsockname(descriptor, (struct sockaddr *)&address, &length), 0);
	return ntohs(address.sin_port);
}

/* Fills in `source`, if it is not NULL. */
static void
relay(int from, struct sockaddr_in *source, int by, const struct sockaddr_in *to)
{
	uint8_t data[LINK_DATAGRAM_MAX];
	socklen_t length = sizeof(*source);
	ssize_t bytes;

	while ((bytes = recvfrom(from, data, sizeof(data), 0, (struct sockaddr *)source,
				 source ? &length : NULL)) > 0)
		assert_int_equal(
			sendto(by, data, bytes, 0, (const struct sockaddr *)to, sizeof(*to)),
			bytes);
}

/* Returns how many messages came. */
static unsigned
turn(struct weft_worker *worker, bool echoes)
{
	struct weft_event events[64];
	int count = weft_poll(worker, events, RTE_DIM(events));
	unsigned messages = 0;

	for (const struct weft_event *event = events; event < events + count; event++) {
		assert_int_not_equal(event->type, WEFT_EVENT_FAILED);
		if (event->type != WEFT_EVENT_MESSAGE)
			continue;
		messages++;
		if (echoes)
			assert_int_equal(weft_send(event->endpoint, event->data, event->length, 0),
					 0);
	}
	return messages;
}

static void
await_echoes(struct weft_worker *client, struct nat *nat, struct weft_worker *servers[SERVERS])
{
	uint64_t deadline_ns = clock_ns + 4 * SECOND_NS;

	for (unsigned echoes = 0; echoes < CONNECTIONS; clock_ns += ROUND_NS) {
		assert_true(clock_ns < deadline_ns);
		echoes += turn(client, false);
		relay(nat->inside, &nat->client, nat->outside, &nat->server);
		for (unsigned i = 0; i < SERVERS; i++)
			turn(servers[i], true);
		relay(nat->outside, NULL, nat->inside, &nat->client);
	}
}

static struct weft_link *
open_link(unsigned workers)
{
	const struct weft_link_options options = { sizeof(options), .driver = "socket",
						   .address = "127.0.0.1", .workers = workers };
	struct weft_link *link;

	assert_int_equal(weft_link_open(&options, &link), 0);
	return link;
}

static void
each_worker_follows_its_own_connections_whichever_reads_their_packets(void **state)
{
	struct counting_allocator memory = counting_allocator_make();
	struct environment environment = manual_clock_environment(&memory.allocator);
	const struct weft_worker_options defaults = { 0 };
	struct weft_link *client_link = open_link(1), *server_link = open_link(SERVERS);
	struct weft_worker *client, *servers[SERVERS];
	struct weft_endpoint *endpoints[CONNECTIONS];
	const unsigned mappings = 8;
	int port = 0;

	(void)state;
	assert_int_equal(worker_create(&environment, &defaults, &client), 0);
	for (unsigned i = 0; i < SERVERS; i++) {
		assert_int_equal(worker_create(&environment, &defaults, &servers[i]), 0);
		port = weft_listen(servers[i], server_link, port, NULL);
		assert_true(port > 0);
	}

	struct nat nat = { open_socket(), open_socket(), .server = loopback(port) };
	/* A named port, since this NAT knows only one. */
	const struct weft_endpoint_options options = {
		sizeof(options), .local_port = weft_listen(client, client_link, 0, NULL)
	};
	char peer[WEFT_ADDRESS_TEXT_BYTES];

	snprintf(peer, sizeof(peer), "127.0.0.1:%u", port_of(nat.inside));
	for (unsigned i = 0; i < CONNECTIONS; i++)
		assert_int_equal(
			weft_endpoint_create(client, client_link, peer, &options, &endpoints[i]),
			0);
	for (unsigned mapping = 0; mapping < mappings; mapping++) {
		int old = nat.outside;

		nat.outside = open_socket();
		close(old);
		for (unsigned i = 0; i < CONNECTIONS; i++)
			assert_int_equal(weft_send(endpoints[i], "ping", 4, 0), 0);
		await_echoes(client, &nat, servers);
	}
	assert_int_equal(servers[0]->table.count + servers[1]->table.count, CONNECTIONS);
	for (unsigned i = 0; i < SERVERS; i++) {
		assert_true(servers[i]->table.count > 0);
		assert_int_equal(servers[i]->transport.counters[COUNT_PATH_CHANGES],
				 (mappings - 1) * servers[i]->table.count);
		worker_destroy(servers[i]);
	}
	worker_destroy(client);
	assert_int_equal(memory.live_bytes, 0);
	assert_int_equal(weft_link_close(client_link), 0);
	assert_int_equal(weft_link_close(server_link), 0);
	close(nat.inside);
	close(nat.outside);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			each_worker_follows_its_own_connections_whichever_reads_their_packets),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
