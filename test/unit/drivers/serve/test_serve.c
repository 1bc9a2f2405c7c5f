/* A server among clients that misbehave. */
#include <errno.h>
#include <sys/resource.h>

#include "net/net.h"
#include "test/support/seeded.h"

#define require(condition) assert_true(condition)

#include "test/support/served_link.h"

#define GOOD_PORT 7400
#define BAD_PORT 7500
#define FAR 2

static struct bare_client good, bad;
static unsigned sent_from[UINT16_MAX + 1];

static void
count_transmission(const struct link_datagram *datagram)
{
	sent_from[datagram->local_port]++;
}

static int
set_up(void **state __rte_unused)
{
	memset(sent_from, 0, sizeof(sent_from));
	served_open(count_transmission);
	good = client_attach();
	bad = client_attach();
	return client_bind(&good, GOOD_PORT) || client_bind(&bad, BAD_PORT);
}

static void
expect_text(struct bare_client *client, const char *text)
{
	struct link_datagram datagram = { 0 };

	assert_true(client_receive(client, &datagram));
	assert_string_equal((const char *)datagram.data, text);
}

/* Whatever a test has done, the good client still works in both directions. */
static int
tear_down(void **state __rte_unused)
{
	unsigned before = sent_from[GOOD_PORT];

	served_offer_slots(DEVICE_SLOTS);
	served_arrives(FAR, GOOD_PORT, "in", 3);
	expect_text(&good, "in");
	assert_true(client_send(&good, GOOD_PORT, served_host(FAR, 9), "out"));
	for (unsigned i = 0; i < 3; i++)
		served_poll(MS_NS);
	assert_int_equal(sent_from[GOOD_PORT], before + 1);
	client_leave(&good);
	client_leave(&bad);
	served_close();
	return 0;
}

static uint64_t
counter(const struct bare_client *client, enum client_counter which)
{
	return client_info(client)->counters[which];
}

static void
client_cannot_take_use_or_read_anothers_port(void **state __rte_unused)
{
	const struct shared_request unbind = { good.link_id, GOOD_PORT };
	struct link_datagram datagram = { 0 };

	assert_int_equal(client_bind(&bad, GOOD_PORT), EADDRINUSE);
	client_write(&bad, SHARED_UNBIND, &unbind, sizeof(unbind));
	client_send(&bad, GOOD_PORT, served_host(FAR, 9), "forged");
	client_send(&bad, GOOD_PORT, served_host(1, GOOD_PORT), "forged");
	client_send(&bad, 7600, served_host(FAR, 9), "from no port");
	served_poll(MS_NS);
	assert_int_equal(counter(&bad, CLIENT_DROP_FOREIGN_PORT), 3);
	assert_int_equal(sent_from[GOOD_PORT] + sent_from[7600], 0);
	served_arrives(FAR, GOOD_PORT, "secret", 7);
	assert_false(client_receive(&bad, &datagram));
	expect_text(&good, "secret");
}

static void
server_and_clients_have_one_port_space(void **state __rte_unused)
{
	const struct link_queue_ops *ops = served.queue->ops;

	assert_int_equal(ops->bind(served.queue, GOOD_PORT, true), -EADDRINUSE);
	assert_int_equal(ops->bind(served.queue, 7600, true), 7600);
	assert_int_equal(client_bind(&bad, 7600), EADDRINUSE);
	client_send(&bad, BAD_PORT, served_host(1, 7600), "for the server");
	assert_int_equal(served_poll(MS_NS), 1);
	ops->unbind(served.queue, 7600);
	assert_int_equal(client_bind(&bad, 7600), 0);
}

static void
local_datagram_names_its_sender_and_a_closed_port_is_reported(void **state __rte_unused)
{
	struct link_datagram datagram = { 0 };

	client_send(&bad, BAD_PORT, served_host(1, GOOD_PORT), "hello");
	client_send(&bad, BAD_PORT, served_host(1, 7600), "anyone?");
	served_poll(MS_NS);
	assert_true(client_receive(&good, &datagram));
	assert_memory_equal(&datagram.peer, &(struct link_address[]){ served_host(1, BAD_PORT) },
			    sizeof(datagram.peer));
	assert_true(client_receive(&bad, &datagram));
	assert_int_equal(datagram.marks, LINK_MARK_PORT_CLOSED);
	assert_int_equal(datagram.peer.port, 7600);
	assert_int_equal(sent_from[BAD_PORT], 0);
}

static void
flood_gets_no_more_than_its_turn(void **state __rte_unused)
{
	served_offer_slots(4);
	for (unsigned i = 0; i < 1000; i++) {
		while (client_send(&bad, BAD_PORT, served_host(FAR, 9), "flood"))
			continue;
		while (client_send(&good, GOOD_PORT, served_host(FAR, 9), "work") && i < 1)
			continue;
		served_poll(US_NS);
	}
	assert_in_range(sent_from[GOOD_PORT], 1990, 2010);
	served_offer_slots(DEVICE_SLOTS);
	for (unsigned i = 0; i < 2000; i++)
		served_poll(US_NS);
	assert_int_equal(served.counters[LINK_DROP_FOR_CLIENTS], 0);
}

static void
client_that_does_not_read_loses_only_its_own(void **state __rte_unused)
{
	static const uint8_t full[DEVICE_DATAGRAM_BYTES];

	for (unsigned i = 0; i < 2000; i++)
		served_arrives(FAR, BAD_PORT, full, sizeof(full));
	assert_in_range(counter(&bad, CLIENT_PACKETS_RECEIVED), 600, 700);
	assert_int_equal(counter(&bad, CLIENT_PACKETS_RECEIVED) + counter(&bad, CLIENT_DROP_BEHIND),
			 2000);
}

static void
client_that_scribbles_is_cut_off_and_its_port_is_free(void **state __rte_unused)
{
	const struct channel_cursor *writer = &bad.channel.writer;

	*(channel_header *)writer->at = writer->tag | 200 << 8 | (uint32_t)CHANNEL_JUMP << 16;
	served_poll(MS_NS);
	assert_null(client_info(&bad));
	assert_int_equal(served.counters[LINK_CLIENTS_CUT_OFF], 1);
	assert_int_equal(client_bind(&good, BAD_PORT), 0);
}

static void
records_of_a_wrong_size_are_counted(void **state __rte_unused)
{
	static const uint8_t bytes[2000];

	client_write(&bad, SHARED_DATAGRAM, bytes, sizeof(struct shared_envelope));
	client_write(&bad, SHARED_DATAGRAM, bytes, sizeof(bytes));
	client_write(&bad, SHARED_BIND, bytes, 3);
	client_write(&bad, 77, bytes, sizeof(struct shared_request));
	served_poll(MS_NS);
	assert_int_equal(counter(&bad, CLIENT_DROP_MALFORMED), 4);
}

static void
requests_are_limited_in_rate_and_ports_in_number(void **state __rte_unused)
{
	unsigned port = BAD_PORT + 1;

	while (client_bind(&bad, port) == 0)
		port++;
	assert_int_equal(port, BAD_PORT + SHARED_PORTS_MAX);
	while (client_write(&bad, 77, "", 1))
		continue;
	for (unsigned i = 0; i < 10000; i++)
		served_poll(10 * US_NS);
	assert_in_range(counter(&bad, CLIENT_DROP_MALFORMED), 100, 100 + SHARED_PORTS_MAX + 32);
}

static void
sweep_of_the_subnet_leaves_the_link_able_to_find_neighbours(void **state __rte_unused)
{
	for (unsigned host = 10; host < 1010; host++) {
		client_send(&bad, BAD_PORT, served_host(host, 9), "anyone?");
		served_poll(US_NS);
	}
	assert_in_range(sent_from[BAD_PORT], 1, NET_QUESTIONS_MAX / 64);

	/* Hosts that answer are not limited. */
	for (unsigned host = 2000; host < 3000; host++) {
		client_send(&good, GOOD_PORT, served_host(host, 9), "hello");
		served_poll(MS_NS / 10);
		served_arrives(host, GOOD_PORT, "hello", 6);
		expect_text(&good, "hello");
	}
	assert_int_equal(sent_from[GOOD_PORT], 1000);
}

static void
device_that_is_stuck_holds_up_no_request_or_local_traffic(void **state __rte_unused)
{
	served_offer_slots(0);
	client_send(&bad, BAD_PORT, served_host(FAR, 9), "never");
	client_send(&bad, BAD_PORT, served_host(1, GOOD_PORT), "local");
	assert_int_equal(client_bind(&bad, 7600), 0);
	expect_text(&good, "local");
	assert_int_equal(counter(&bad, CLIENT_DROP_UNSENT), 1);
}

static void
one_user_cannot_take_the_last_descriptors(void **state __rte_unused)
{
	struct shared_welcome welcome;
	struct unix_address address;
	struct rlimit before;

	getrlimit(RLIMIT_NOFILE, &before);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 68, before.rlim_max }), 0);
	unix_address_set(&address, served.path, false);

	int socket = unix_connect(&address);

	poll(&(struct pollfd){ socket, POLLIN }, 1, -1);
	setrlimit(RLIMIT_NOFILE, &before);
	assert_int_equal(unix_receive(socket, &welcome, sizeof(welcome), NULL), sizeof(welcome));
	assert_int_equal(welcome.error, EUSERS);
	close(socket);
}

/* This thread is the server's too, so no request is answered while it binds. */
static void
only_a_bind_that_may_not_wait_does_without_the_servers_answer(void **state __rte_unused)
{
	const struct weft_link_options options = { sizeof(options), "shared",
						   .device = served.path };
	struct link_queue *queue;
	struct weft_link *link;

	assert_int_equal(weft_link_open(&options, &link), 0);
	assert_int_equal(link->ops->claim(link, steering_rule, &queue), 0);
	assert_true(queue->ops->bind(queue, 0, false) > 0);
	assert_int_equal(queue->ops->bind(queue, 0, true), -ETIMEDOUT);
	link->ops->release(link, queue);
	assert_int_equal(weft_link_close(link), 0);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(client_cannot_take_use_or_read_anothers_port),
		TEST(server_and_clients_have_one_port_space),
		TEST(local_datagram_names_its_sender_and_a_closed_port_is_reported),
		TEST(flood_gets_no_more_than_its_turn),
		TEST(client_that_does_not_read_loses_only_its_own),
		TEST(client_that_scribbles_is_cut_off_and_its_port_is_free),
		TEST(records_of_a_wrong_size_are_counted),
		TEST(requests_are_limited_in_rate_and_ports_in_number),
		TEST(sweep_of_the_subnet_leaves_the_link_able_to_find_neighbours),
		TEST(device_that_is_stuck_holds_up_no_request_or_local_traffic),
		TEST(one_user_cannot_take_the_last_descriptors),
		/* Last, because client_attach() counts on making every client. */
		TEST(only_a_bind_that_may_not_wait_does_without_the_servers_answer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
