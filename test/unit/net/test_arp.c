#include "test/unit/net/net_fixture.h"

#define REQUEST 1
#define REPLY 2

/* Offsets in a frame. */
enum {
	ARP_ADDRESS_LENGTH = 18,
	ARP_SENDER_MAC = 22,
	ARP_SENDER_IP = 28,
	ARP_TARGET_IP = 38,
};

static bool
goes_at_once(unsigned host, uint8_t mark)
{
	return frame_for(host, &mark, 1).length > 0;
}

static void
a_request_is_answered_and_its_sender_learnt(void **state)
{
	/* clang-format off */
	static const uint8_t reply[60] = {
		PEER_MAC, OUR_MAC, 0x08, 0x06,
		0, 1, 0x08, 0x00, 6, 4, 0, REPLY, OUR_MAC, OUR_IP, PEER_MAC, PEER_IP,
	};
	/* clang-format on */
	struct frame request = arp_from(PEER_HOST, REQUEST);

	(void)state;
	assert_false(arrives(&request));
	assert_int_equal(sent_count, 1);
	assert_int_equal(sent[0].length, sizeof(reply));
	assert_memory_equal(sent[0].bytes, reply, sizeof(reply));
	assert_int_equal(counters[LINK_ARP_REPLIES_SENT], 1);
	assert_true(goes_at_once(PEER_HOST, 0));
}

static void
datagrams_wait_for_the_answer_and_then_go_in_order(void **state)
{
	/* clang-format off */
	static const uint8_t request[60] = {
		BROADCAST_MAC, OUR_MAC, 0x08, 0x06,
		0, 1, 0x08, 0x00, 6, 4, 0, REQUEST, OUR_MAC, OUR_IP, 0, 0, 0, 0, 0, 0, PEER_IP,
	};
	/* clang-format on */

	(void)state;
	for (uint8_t i = 0; i < 10; i++)
		assert_false(goes_at_once(PEER_HOST + i % 2, i));
	assert_int_equal(sent_count, 2);
	assert_memory_equal(sent[0].bytes, request, sizeof(request));
	for (unsigned other = 0; other < 2; other++) {
		sent_count = 0;
		host_answers(PEER_HOST + other);
		assert_int_equal(sent_count, 5);
		for (unsigned i = 0; i < 5; i++) {
			uint8_t mark = 2 * i + other;
			struct frame expected = frame_for(PEER_HOST + other, &mark, 1);

			assert_int_equal(sent[i].length, expected.length);
			assert_memory_equal(sent[i].bytes, expected.bytes, expected.length);
		}
	}
	assert_int_equal(net.deadline_ns, UINT64_MAX);
	assert_int_equal(counters[LINK_DROP_UNRESOLVED], 0);
}

static void
a_silent_neighbour_is_asked_again_and_given_up_after_about_a_second(void **state)
{
	uint64_t now_ns = 0;

	(void)state;
	assert_false(goes_at_once(PEER_HOST, 0));
	run_timers(net.deadline_ns - 1);
	assert_int_equal(sent_count, 1);
	while (net.deadline_ns != UINT64_MAX) {
		assert_in_range(net.deadline_ns - now_ns, 10 * MS_NS, 160 * MS_NS);
		now_ns = net.deadline_ns;
		run_timers(now_ns);
	}
	assert_in_range(now_ns, 1000 * MS_NS, 1200 * MS_NS);
	assert_int_equal(sent_count, 10);
	assert_int_equal(counters[LINK_ARP_REQUESTS_SENT], 10);
	assert_int_equal(counters[LINK_DROP_UNRESOLVED], 1);
	assert_false(goes_at_once(PEER_HOST, 0));
	assert_int_equal(sent_count, 11);
}

static void
a_silent_neighbour_leaves_waiting_room_for_others(void **state)
{
	static const uint8_t data[DATAGRAM_BYTES];

	(void)state;
	for (unsigned i = 0; i < 1000; i++)
		frame_for(PEER_HOST + 1, data, sizeof(data));
	frame_for(PEER_HOST, data, sizeof(data));
	sent_count = 0;
	host_answers(PEER_HOST);
	assert_int_equal(sent_count, 1);
}

static void
every_datagram_is_sent_or_counted_however_many_wait(struct random *random)
{
	static const uint8_t data[DATAGRAM_BYTES];
	unsigned offered = 0, framed = 0;
	uint64_t now_ns = 0;

	start_net(NULL);
	for (unsigned step = 0; step < 3000; step++) {
		unsigned host = 2 + random_size(random, 200);

		if (random_percent(random, 99)) {
			offered++;
			framed += frame_for(host, data, 1 + random_size(random, sizeof(data) - 1))
					  .length > 0;
		} else if (random_percent(random, 50)) {
			host_answers(host);
		} else {
			run_timers(now_ns += 200 * MS_NS);
		}
	}
	net_forget_neighbours(&net);
	assert_int_equal(net.waiting_bytes, 0);
	assert_true(counters[LINK_DROP_UNRESOLVED] > 0);
	assert_int_equal(offered, framed + sent_count - counters[LINK_ARP_REQUESTS_SENT] +
					  counters[LINK_DROP_UNRESOLVED]);
}

static void
others_exchanges_update_a_neighbour_but_add_none(void **state)
{
	struct frame request = arp_from(PEER_HOST, REQUEST);

	(void)state;
	request.bytes[ARP_TARGET_IP + 3] = PEER_HOST + 1;
	request.bytes[ARP_SENDER_MAC + 1] = 0x77;
	assert_false(arrives(&request));
	assert_int_equal(sent_count, 0);
	assert_int_equal(counters[LINK_DROP_OTHER_HOST], 1);
	assert_false(goes_at_once(PEER_HOST, 0));

	host_answers(PEER_HOST);
	assert_int_equal(frame_for(PEER_HOST, "x", 1).bytes[1], 0);
	assert_false(arrives(&request));
	assert_int_equal(frame_for(PEER_HOST, "x", 1).bytes[1], 0x77);
}

static void
the_table_holds_a_thousand_hosts_and_forgets_the_oldest_beyond_its_size(void **state)
{
	(void)state;
	for (unsigned host = 2; host < 60000; host++)
		host_answers(host);
	for (unsigned host = 59000; host < 60000; host++)
		assert_true(goes_at_once(host, 0));
	assert_false(goes_at_once(2, 0));
}

/* Hosts that are NEIGHBOUR_SETS apart take turns with one template. */
static void
hosts_answered_in_turn_each_get_their_own_headers(void **state)
{
	const unsigned hosts[] = { 2, 3, 2 + NEIGHBOUR_SETS, 4, 3 + NEIGHBOUR_SETS };

	(void)state;
	for (unsigned i = 0; i < RTE_DIM(hosts); i++)
		host_answers(hosts[i]);
	for (unsigned i = 0; i < 3 * RTE_DIM(hosts); i++) {
		unsigned host = hosts[i % RTE_DIM(hosts)];
		struct frame frame = frame_for(host, "x", 1);

		assert_int_equal(get16(&frame, RTE_ETHER_ADDR_LEN - 2), host);
		assert_int_equal(get16(&frame, IP_DESTINATION + 2), host);
		assert_int_equal(add_words(&frame, IP, PAYLOAD, 0), 0xffff);
	}
}

static void
bad_arp_and_unreachable_peers_are_counted(void **state)
{
	struct frame frame = arp_from(PEER_HOST, 3);

	(void)state;
	assert_false(arrives(&frame));
	frame = arp_from(PEER_HOST, REQUEST);
	frame.bytes[ARP_ADDRESS_LENGTH] = 8;
	assert_false(arrives(&frame));
	frame = arp_from(PEER_HOST, REQUEST);
	frame.bytes[ARP_SENDER_MAC] = 0xff;
	assert_false(arrives(&frame));
	assert_int_equal(counters[LINK_DROP_MALFORMED], 3);
	frame.length--;
	assert_false(arrives(&frame));
	assert_int_equal(counters[LINK_DROP_TRUNCATED], 1);

	frame = arp_from(PEER_HOST, REPLY);
	frame.bytes[ARP_SENDER_IP + 3] = 1;
	assert_false(arrives(&frame));
	assert_int_equal(counters[LINK_ADDRESS_CONFLICTS], 1);

	/* The network, the link itself, the broadcast address and the next subnet. */
	assert_false(goes_at_once(0, 0) || goes_at_once(1, 0) || goes_at_once(0xffff, 0) ||
		     goes_at_once(0x10002, 0));
	assert_int_equal(counters[LINK_DROP_NO_ROUTE], 4);
	assert_int_equal(sent_count, 0);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		net_test(a_request_is_answered_and_its_sender_learnt),
		net_test(datagrams_wait_for_the_answer_and_then_go_in_order),
		net_test(a_silent_neighbour_is_asked_again_and_given_up_after_about_a_second),
		net_test(a_silent_neighbour_leaves_waiting_room_for_others),
		seeded_test(every_datagram_is_sent_or_counted_however_many_wait, 20),
		net_test(others_exchanges_update_a_neighbour_but_add_none),
		net_test(the_table_holds_a_thousand_hosts_and_forgets_the_oldest_beyond_its_size),
		net_test(hosts_answered_in_turn_each_get_their_own_headers),
		net_test(bad_arp_and_unreachable_peers_are_counted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
