/* A socket link's queue against plain kernel sockets, on loopback. */
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/ip.h>
#include <unistd.h>

#include <weft.h>

#include "drivers/socket/queue.h"
#include "support/util.h"
#include "test/support/seeded.h"

static struct weft_link *link_under_test;
static struct link_queue *queue;
static struct link_datagram burst[LINK_BURST];
static uint16_t own_port;
static int other; /* a kernel socket */
static struct link_address other_address;

static void
start(struct weft_link_options options)
{
	struct sockaddr_in name = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t length = sizeof(name);
	int on = 1;

	options.size = sizeof(options);
	options.driver = "socket";
	assert_int_equal(weft_link_open(&options, &link_under_test), 0);
	assert_int_equal(link_under_test->ops->claim(link_under_test, NULL, &queue), 0);
	own_port = queue->ops->bind(queue, 0, true);
	other = socket(AF_INET, SOCK_DGRAM, 0);
	assert_int_equal(bind(other, (struct sockaddr *)&name, length), 0);
	assert_int_equal(getsockname(other, (struct sockaddr *)&name, &length), 0);
	assert_int_equal(setsockopt(other, IPPROTO_IP, IP_RECVTOS, &on, sizeof(on)), 0);
	link_address_from_sockaddr(&other_address, &name);
}

static int
stop(void **state __rte_unused)
{
	close(other);
	link_under_test->ops->release(link_under_test, queue);
	return weft_link_close(link_under_test);
}

static void
fill(unsigned slot, const struct link_address *peer, uint16_t length, uint8_t marks)
{
	struct link_datagram *datagram = &queue->slots[slot];

	*datagram = (struct link_datagram){ datagram->data, *peer, own_port, length, marks };
	memset(datagram->data, (int)slot, length);
}

static unsigned
await_burst(enum link_bank bank)
{
	unsigned count;

	while (!(count = queue->ops->receive(queue, bank, burst, weft_now_ns())))
		continue;
	return count;
}

static void
send_from_other(const char *ip, uint16_t port, const char *text)
{
	struct sockaddr_in name = { AF_INET, htons(port), .sin_addr.s_addr = inet_addr(ip) };

	assert_true(sendto(other, text, strlen(text), 0, (struct sockaddr *)&name, sizeof(name)) >=
		    0);
}

/* Returns the type of service of the next datagram at the other socket. */
static uint8_t
receive_at_other(struct sockaddr_in *from)
{
	_Alignas(struct cmsghdr) uint8_t control[64];
	struct msghdr message = { from, sizeof(*from), NULL, 0, control, sizeof(control) };

	assert_true(recvmsg(other, &message, 0) >= 0);
	assert_true(message.msg_controllen > 0);
	return *CMSG_DATA((struct cmsghdr *)control);
}

static void
expect_mixed_burst_to_come_back_unchanged(bool no_offloads)
{
	static const uint16_t lengths[] = { 1472, 1472, 0,    1472, 700, 700, 700,
					    1472, 24,	1000, 1000, 999, 1 };
	struct link_address self;

	start((struct weft_link_options){ .address = "127.0.0.1", .no_offloads = no_offloads });
	self = other_address;
	self.port = own_port;
	for (unsigned i = 0; i < RTE_DIM(lengths); i++)
		fill(i, &self, lengths[i], 0);
	queue->ops->transmit(queue, RTE_DIM(lengths), 0);
	for (unsigned slot = 0; slot < RTE_DIM(lengths);) {
		for (unsigned i = 0, count = await_burst(LINK_BANK_POLL); i < count; i++, slot++) {
			slot += !lengths[slot];
			assert_int_equal(burst[i].length, lengths[slot]);
			assert_true(burst[i].data[0] == slot &&
				    burst[i].data[lengths[slot] - 1] == slot);
			assert_true(link_address_equal(&burst[i].peer, &self));
		}
	}
}

static void
segmented_burst_keeps_its_boundaries(void **state __rte_unused)
{
	expect_mixed_burst_to_come_back_unchanged(false);
}

static void
burst_without_offloads_does_too(void **state __rte_unused)
{
	expect_mixed_burst_to_come_back_unchanged(true);
}

static void
full_burst_of_short_datagrams_is_cut_to_what_any_kernel_segments(void **state __rte_unused)
{
	struct link_address self;

	start((struct weft_link_options){ .address = "127.0.0.1" });
	self = other_address;
	self.port = own_port;
	for (unsigned i = 0; i < LINK_SLOTS_MAX; i++)
		fill(i, &self, 100, 0);
	assert_int_equal(queue->slot_count, LINK_SLOTS_MAX);
	queue->ops->transmit(queue, LINK_SLOTS_MAX, 0);
	assert_int_equal(queue->counters[LINK_PACKETS_SENT], LINK_SLOTS_MAX);
	for (unsigned slot = 0; slot < LINK_SLOTS_MAX;) {
		for (unsigned i = 0, count = await_burst(LINK_BANK_POLL); i < count; i++)
			assert_int_equal(burst[i].data[0], slot++);
		assert_in_range(((struct socket_queue *)queue)->current->messages[0].msg_len, 100,
				64 * 100);
	}
}

static void
priority_sets_the_dscp_and_every_datagram_can_be_marked(void **state __rte_unused)
{
	struct sockaddr_in from;

	start((struct weft_link_options){ .dscp = { 10, 0 } });
	fill(0, &other_address, 10, 0);
	fill(1, &other_address, 10, LINK_MARK_HIGH_PRIORITY);
	queue->ops->transmit(queue, 2, 0);
	assert_int_equal(receive_at_other(&from), 10 << 2 | IPTOS_ECN_ECT0);
	assert_int_equal(receive_at_other(&from), 46 << 2 | IPTOS_ECN_ECT0);
}

static void
congestion_mark_reaches_the_worker(void **state __rte_unused)
{
	start((struct weft_link_options){ 0 });
	for (int ecn = IPTOS_ECN_ECT0; ecn <= IPTOS_ECN_CE; ecn++) {
		assert_int_equal(setsockopt(other, IPPROTO_IP, IP_TOS, &ecn, sizeof(ecn)), 0);
		send_from_other("127.0.0.1", own_port, "x");
		await_burst(LINK_BANK_POLL);
		assert_int_equal(burst[0].marks, ecn == IPTOS_ECN_CE ? LINK_MARK_CONGESTED : 0);
	}
}

static void
expect_answer_from_the_address_asked(const char *address)
{
	struct sockaddr_in from;

	start((struct weft_link_options){ .address = address });
	send_from_other("127.0.0.2", own_port, "x");
	await_burst(LINK_BANK_POLL);
	fill(0, &burst[0].peer, 10, LINK_MARK_HIGH_PRIORITY);
	queue->slots[0].local_id = burst[0].local_id;
	queue->ops->transmit(queue, 1, 0);
	receive_at_other(&from);
	assert_int_equal(from.sin_addr.s_addr, inet_addr("127.0.0.2"));
}

static void
link_without_an_address_answers_from_the_one_asked(void **state __rte_unused)
{
	expect_answer_from_the_address_asked(NULL);
}

static void
link_on_any_ipv4_address_does_too(void **state __rte_unused)
{
	expect_answer_from_the_address_asked("0.0.0.0");
}

static void
closed_port_is_reported_and_costs_no_other_datagram(void **state __rte_unused)
{
	struct sockaddr_in from;

	start((struct weft_link_options){ .address = "127.0.0.1" });

	struct link_address closed = other_address;

	closed.port = queue->ops->bind(queue, 0, true);
	queue->ops->unbind(queue, closed.port);
	fill(0, &other_address, 40, 0);
	fill(1, &closed, 40, 0);
	fill(2, &other_address, 40, 0);
	queue->ops->transmit(queue, 3, 0);
	receive_at_other(&from);
	receive_at_other(&from);
	assert_int_equal(await_burst(LINK_BANK_POLL), 1);
	assert_int_equal(burst[0].marks, LINK_MARK_PORT_CLOSED);
	assert_true(link_address_equal(&burst[0].peer, &closed) && burst[0].data[27] == 1);
}

/* The kernel refuses a broadcast from a socket that has not asked for them. */
static struct link_address
refused_address(void)
{
	struct link_address broadcast;

	assert_int_equal(link_address_parse("127.255.255.255:9", &broadcast), 0);
	return broadcast;
}

static void
local_refusal_is_reported_and_costs_no_other_datagram(void **state __rte_unused)
{
	const struct link_address refused = refused_address();
	struct sockaddr_in from;

	start((struct weft_link_options){ .address = "127.0.0.1" });
	for (unsigned i = 0; i < 6; i++)
		fill(i, i % 2 ? &other_address : &refused, 40, 0);
	queue->ops->transmit(queue, 6, 0);
	assert_int_equal(queue->slot_count, queue->slot_capacity);
	assert_int_equal(queue->counters[LINK_DROP_UNSENT], 3);
	assert_int_equal(await_burst(LINK_BANK_POLL), 3);
	for (unsigned i = 0; i < 3; i++) {
		receive_at_other(&from);
		assert_int_equal(burst[i].marks, LINK_MARK_REFUSED);
		assert_int_equal(burst[i].error, EACCES);
		assert_true(link_address_equal(&burst[i].peer, &refused) &&
			    burst[i].data[0] == 2 * i);
	}
}

static void
refusals_in_every_poll_do_not_shut_input_out(void **state __rte_unused)
{
	const struct link_address refused = refused_address();
	unsigned polls = 0;

	start((struct weft_link_options){ .address = "127.0.0.1" });
	send_from_other("127.0.0.1", own_port, "x");
	do {
		assert_true(polls++ < 100000);
		fill(0, &refused, 40, 0);
		queue->ops->transmit(queue, 1, 0);
		await_burst(LINK_BANK_POLL);
	} while (burst[0].marks & LINK_MARK_REPORT);
}

static void
answer_from_a_lost_address_leaves_from_another(void **state __rte_unused)
{
	struct link_address lost = { 0 };
	struct sockaddr_in from;

	start((struct weft_link_options){ 0 });
	link_address_set_ipv4(&lost, inet_addr("192.0.2.77"));
	for (unsigned i = 0; i < 2; i++) {
		fill(i, &other_address, 40, 0);
		queue->slots[i].local_id =
			local_addresses_id(((struct socket_queue *)queue)->local_addresses, &lost);
	}
	queue->ops->transmit(queue, 2, 0);
	assert_int_equal(queue->counters[LINK_PACKETS_SENT], 2);
	receive_at_other(&from);
	assert_int_equal(from.sin_addr.s_addr, inet_addr("127.0.0.1"));
}

static void
progress_leaves_the_polled_burst_alone(void **state __rte_unused)
{
	start((struct weft_link_options){ .address = "127.0.0.1" });
	send_from_other("127.0.0.1", own_port, "kept");
	await_burst(LINK_BANK_POLL);

	const uint8_t *kept = burst[0].data;

	for (unsigned i = 0; i < 3; i++) {
		send_from_other("127.0.0.1", own_port, "more");
		await_burst(LINK_BANK_PROGRESS);
	}
	assert_memory_equal(kept, "kept", 4);
}

static void
each_of_many_ports_receives(void **state __rte_unused)
{
	start((struct weft_link_options){ .address = "127.0.0.1" });
	for (unsigned i = 0; i < 40; i++) {
		uint16_t port = queue->ops->bind(queue, 0, true);

		send_from_other("127.0.0.1", port, "x");
		send_from_other("127.0.0.1", own_port, "y");
		await_burst(LINK_BANK_POLL);

		unsigned sum = burst[0].local_port;

		await_burst(LINK_BANK_POLL);
		assert_int_equal(sum + burst[0].local_port, port + own_port);
	}
}

static void
favourite_peer_shuts_out_neither_other_peers_nor_its_own_answers(void **state __rte_unused)
{
	struct link_datagram first = { 0 };
	struct sockaddr_in from;

	start((struct weft_link_options){ 0 });
	/* High ones earn it first, with a few low ones between them, and then low ones alone. */
	for (unsigned i = 0; i < 700; i++) {
		bool high = i < 350 && i % 10;

		if (i == 350)
			assert_int_equal(((struct socket_queue *)queue)->shortcut.way.marks,
					 LINK_MARK_HIGH_PRIORITY);
		/* Only a shortcut that has been found empty is read without addresses. */
		assert_int_equal(queue->ops->receive(queue, LINK_BANK_POLL, burst, 0), 0);
		send_from_other("127.0.0.2", own_port, "x");
		await_burst(LINK_BANK_POLL);
		first = i ? first : burst[0];
		assert_true(socket_same_way(&first, &burst[0]));
		fill(0, &burst[0].peer, 10, high ? LINK_MARK_HIGH_PRIORITY : 0);
		queue->slots[0].local_id = burst[0].local_id;
		queue->ops->transmit(queue, 1, 0);
		assert_int_equal(receive_at_other(&from),
				 IPTOS_ECN_ECT0 | (high ? IPTOS_DSCP_EF : 0));
		assert_int_equal(from.sin_addr.s_addr, inet_addr("127.0.0.2"));
		assert_int_equal(ntohs(from.sin_port), own_port);
	}
	assert_int_equal(((struct socket_queue *)queue)->shortcut.udp.port, own_port);
	assert_int_equal(((struct socket_queue *)queue)->shortcut.way.marks, 0);
	assert_true(((struct socket_queue *)queue)->shortcut.udp.has_one_sender);
	for (unsigned i = 0; i < 20; i++) {
		close(other);
		other = socket(AF_INET, SOCK_DGRAM, 0);
		send_from_other(i % 2 ? "127.0.0.1" : "127.0.0.2", own_port, "new");
		await_burst(LINK_BANK_POLL);
		assert_memory_equal(burst[0].data, "new", 3);
	}
}

static void
another_links_port_is_refused_even_if_shared(void **state __rte_unused)
{
	const struct weft_link_options options = { sizeof(options), "socket", "127.0.0.1",
						   .workers = 2 };
	struct weft_link *rival;
	struct link_queue *rival_queue;

	start(options);
	assert_int_equal(weft_link_open(&options, &rival), 0);
	assert_int_equal(rival->ops->claim(rival, NULL, &rival_queue), 0);
	assert_int_equal(rival_queue->ops->bind(rival_queue, own_port, true), -EADDRINUSE);
	assert_int_equal(weft_link_close(rival), -EBUSY);
	rival->ops->release(rival, rival_queue);
	assert_int_equal(weft_link_close(rival), 0);
}

#define TEST(function) cmocka_unit_test_teardown(function, stop)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(segmented_burst_keeps_its_boundaries),
		TEST(burst_without_offloads_does_too),
		TEST(full_burst_of_short_datagrams_is_cut_to_what_any_kernel_segments),
		TEST(priority_sets_the_dscp_and_every_datagram_can_be_marked),
		TEST(congestion_mark_reaches_the_worker),
		TEST(link_without_an_address_answers_from_the_one_asked),
		TEST(link_on_any_ipv4_address_does_too),
		TEST(closed_port_is_reported_and_costs_no_other_datagram),
		TEST(local_refusal_is_reported_and_costs_no_other_datagram),
		TEST(refusals_in_every_poll_do_not_shut_input_out),
		TEST(answer_from_a_lost_address_leaves_from_another),
		TEST(progress_leaves_the_polled_burst_alone),
		TEST(each_of_many_ports_receives),
		TEST(favourite_peer_shuts_out_neither_other_peers_nor_its_own_answers),
		TEST(another_links_port_is_refused_even_if_shared),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
