#include <errno.h>

#include "test/unit/net/net_fixture.h"

/* Offsets in a frame. */
enum {
	UDP = 34,
	UDP_LENGTH = 38,
	UDP_CHECKSUM = 40,
};

/* clang-format off */
static const uint8_t hello_out[] = {
	PEER_MAC, OUR_MAC, 0x08, 0x00,
	0x45, 2, 0, 33, 0, 0, 0x40, 0, 64, 17, 0xae, 0xa2, OUR_IP, PEER_IP,
	0x1c, 0xe8, 0xc3, 0x50, 0, 13, 0, 0,
	'h', 'e', 'l', 'l', 'o',
};

static const uint8_t hello_in[] = {
	OUR_MAC, PEER_MAC, 0x08, 0x00,
	0x45, 0, 0, 33, 0, 0, 0x40, 0, 64, 17, 0xae, 0xa4, PEER_IP, OUR_IP,
	0xc3, 0x50, 0x1c, 0xe8, 0, 13, 0, 0,
	'h', 'e', 'l', 'l', 'o',
};
/* clang-format on */

#define HELLO_UDP_CHECKSUM 0x4fa1

static struct frame
hello_with(unsigned offset, unsigned value)
{
	struct frame frame = frame_make(hello_in, sizeof(hello_in));

	put16(&frame, offset, value);
	if (offset != IP_SUM)
		mend_ip_checksum(&frame);
	return frame;
}

static uint8_t
marks_of_hello(const struct frame *frame)
{
	assert_true(arrives(frame));
	assert_datagram(&received, PEER, "hello", received.marks);
	assert_int_equal(sum_of_counters(), 0);
	return received.marks;
}

static void
a_datagram_is_framed_byte_for_byte(void **state)
{
	(void)state;
	host_answers(PEER_HOST);

	struct frame frame = frame_for(PEER_HOST, "hello", 5);

	assert_int_equal(frame.length, sizeof(hello_out));
	assert_memory_equal(frame.bytes, hello_out, sizeof(hello_out));
}

static void
the_ip_checksum_is_right_for_every_length_and_for_changing_peers(void **state)
{
	static const uint8_t data[DATAGRAM_BYTES];
	/* The sum passes 0xffff on the way to 0xae00, so the carry is tested as well. */
	static const unsigned hosts[] = { 2, 0x7fff, 0xae00, 0xfffe };

	(void)state;
	for (unsigned i = 0; i < RTE_DIM(hosts); i++)
		host_answers(hosts[i]);
	for (unsigned length = 1; length <= DATAGRAM_BYTES; length++) {
		for (unsigned i = 0; i < RTE_DIM(hosts); i++) {
			struct frame frame = frame_for(hosts[i], data, length);
			struct frame expected = frame;

			put16(&expected, 4, hosts[i]);
			put16(&expected, IP_DESTINATION + 2, hosts[i]);
			put16(&expected, IP_LENGTH, length + 28);
			put16(&expected, UDP_LENGTH, length + 8);
			mend_ip_checksum(&expected);
			assert_int_equal(frame.length, NET_HEADER_BYTES + length);
			assert_memory_equal(frame.bytes, expected.bytes, NET_HEADER_BYTES);
		}
	}
}

static void
padding_is_not_taken_for_data(void **state)
{
	struct frame frame = frame_make(hello_in, sizeof(hello_in));

	(void)state;
	assert_int_equal(marks_of_hello(&frame), 0);
	frame.length = 60;
	assert_int_equal(marks_of_hello(&frame), 0);
	/* Nor is what the IP packet has beyond the UDP length. */
	put16(&frame, IP_LENGTH, 40);
	mend_ip_checksum(&frame);
	assert_int_equal(marks_of_hello(&frame), 0);
}

static void
udp_checksums_ip_options_and_congestion_marks_are_understood(void **state)
{
	struct frame frame = hello_with(UDP_CHECKSUM, HELLO_UDP_CHECKSUM);

	(void)state;
	assert_int_equal(marks_of_hello(&frame), 0);

	memmove(frame.bytes + UDP + 4, frame.bytes + UDP, frame.length - UDP);
	memset(frame.bytes + UDP, 1, 4);
	frame.length += 4;
	frame.bytes[IP] = 0x46;
	put16(&frame, IP_LENGTH, 37);
	mend_ip_checksum(&frame);
	assert_int_equal(marks_of_hello(&frame), 0);

	frame = hello_with(IP, 0x4503);
	assert_int_equal(marks_of_hello(&frame), LINK_MARK_CONGESTED);
}

static void
each_unwanted_frame_is_counted_once_under_its_reason(void **state)
{
	static const struct {
		unsigned offset, value;
		enum link_counter reason;
	} cases[] = {
		{ 4, 0x0003, LINK_DROP_OTHER_HOST },
		{ 0, 0x0100, LINK_DROP_OTHER_HOST },
		{ IP_DESTINATION + 2, 0x0009, LINK_DROP_OTHER_HOST },
		{ ETHER_TYPE, 0x86dd, LINK_DROP_OTHER_PROTOCOL },
		{ ETHER_TYPE, 0x8100, LINK_DROP_OTHER_VLAN },
		{ IP4_PROTOCOL - 1, 0x4006, LINK_DROP_OTHER_PROTOCOL },
		{ IP, 0x6500, LINK_DROP_MALFORMED },
		{ IP, 0x4400, LINK_DROP_MALFORMED },
		{ IP, 0x4f00, LINK_DROP_MALFORMED },
		{ IP_LENGTH, 19, LINK_DROP_MALFORMED },
		{ IP_LENGTH, 27, LINK_DROP_MALFORMED },
		{ UDP_LENGTH, 7, LINK_DROP_MALFORMED },
		{ UDP_LENGTH, 14, LINK_DROP_MALFORMED },
		{ IP_LENGTH, 34, LINK_DROP_TRUNCATED },
		{ IP_SUM, 0xaea5, LINK_DROP_IP_CHECKSUM },
		{ UDP_CHECKSUM, HELLO_UDP_CHECKSUM + 1, LINK_DROP_UDP_CHECKSUM },
		{ IP_FRAGMENT, 0x2000, LINK_DROP_FRAGMENT },
		{ IP_FRAGMENT, 0x0001, LINK_DROP_FRAGMENT },
	};

	(void)state;
	for (unsigned i = 0; i < RTE_DIM(cases); i++) {
		struct frame frame = hello_with(cases[i].offset, cases[i].value);

		assert_dropped(&frame, cases[i].reason);
	}
	for (unsigned length = 0; length < sizeof(hello_in); length++) {
		struct frame frame = frame_make(hello_in, length);

		assert_dropped(&frame, LINK_DROP_TRUNCATED);
	}
}

static void
a_datagram_longer_than_the_link_carries_is_dropped(void **state)
{
	(void)state;
	for (unsigned length = DATAGRAM_BYTES; length <= DATAGRAM_BYTES + 1; length++) {
		struct frame frame = hello_with(IP_LENGTH, length + 28);

		put16(&frame, UDP_LENGTH, length + 8);
		frame.length = NET_HEADER_BYTES + length;
		if (length == DATAGRAM_BYTES)
			assert_true(arrives(&frame));
		else
			assert_dropped(&frame, LINK_DROP_OVERSIZE);
	}
}

static void
the_fast_path_agrees_with_the_slow_one_on_damaged_frames(struct random *random)
{
	start_net(NULL);
	for (unsigned round = 0; round < 2000; round++) {
		struct frame frame = frame_make(hello_in, sizeof(hello_in));
		struct link_datagram datagram;

		for (uint64_t flips = random_below(random, 4); flips > 0; flips--)
			frame.bytes[random_below(random, NET_HEADER_BYTES)] ^=
				1u << random_below(random, 8);
		if (random_percent(random, 70))
			mend_ip_checksum(&frame);
		if (random_percent(random, 30))
			frame.length = random_below(random, 80);
		assert_int_equal(
			arrives(&frame),
			net_unframe_slowly(&net, frame.bytes, frame.length, 0, &datagram, 0));
	}
}

static void
ports_are_bound_once_and_free_ones_are_picked_until_none_is_left(void **state)
{
	struct frame frame = frame_make(hello_in, sizeof(hello_in));

	(void)state;
	assert_int_equal(net_bind(&net, OUR_PORT), -EADDRINUSE);
	net_unbind(&net, OUR_PORT);
	assert_false(arrives(&frame));
	assert_int_equal(counters[LINK_DROP_CLOSED_PORT], 1);
	for (unsigned i = 0; i < 16384; i++)
		assert_in_range(net_bind(&net, 0), 49152, 65535);
	assert_int_equal(net_bind(&net, 0), -EADDRINUSE);
	net_unbind(&net, 60000);
	assert_int_equal(net_bind(&net, 0), 60000);
}

static void
a_port_is_open_on_every_queue_while_any_has_it(void **state)
{
	static struct net other;

	(void)state;
	net_init(&other, &net.config);
	assert_int_equal(net_bind(&other, OUR_PORT), OUR_PORT);
	assert_int_not_equal(net_bind(&other, 0), net_bind(&net, 0));
	net_unbind_all(&net);
	net_unbind(&net, OUR_PORT);
	assert_true(hex_arrives(HELLO4_IN));
	net_unbind_all(&other);
	assert_false(hex_arrives(HELLO4_IN));
}

static void
ipv6_is_framed_and_read_byte_for_byte(void **state)
{
	(void)state;
	assert_false(hex_arrives(ADVERTISEMENT_IN));

	struct frame frame = hello_to(PEER6, 0);

	assert_frame(&frame, HELLO6_OUT);
	frame = frame_of(HELLO6_IN);
	frame.length += 7;
	assert_true(arrives(&frame));
	assert_datagram(&received, PEER6, "hello", 0);
	assert_int_equal(net.datagram_bytes, 1452);
}

static void
an_ipv6_checksum_is_right_and_never_zero_for_any_data(void **state)
{
	const struct link_address peer = address_of(PEER6);

	(void)state;
	assert_false(hex_arrives(ADVERTISEMENT_IN));
	for (unsigned i = 0; i <= UINT16_MAX; i++) {
		struct frame frame = frame_to(peer, (uint8_t[]){ i >> 8, i, 7 }, 3, 0);
		unsigned checksum = get16(&frame, PAYLOAD6 + 6);

		mend(&frame);
		assert_int_equal(checksum, get16(&frame, PAYLOAD6 + 6));
	}
}

static void
each_unwanted_ipv6_frame_is_counted_once_under_its_reason(void **state)
{
	static const struct {
		unsigned offset, value;
		enum link_counter reason;
	} cases[] = {
		{ 4, 0x0003, LINK_DROP_OTHER_HOST },
		{ IP6_DESTINATION + 14, 0x0009, LINK_DROP_OTHER_HOST },
		{ IP6_DESTINATION, 0xff02, LINK_DROP_OTHER_HOST },
		{ ETHER_TYPE, 0x0800, LINK_DROP_OTHER_PROTOCOL },
		{ ETHER_TYPE, 0x0806, LINK_DROP_OTHER_PROTOCOL },
		{ IP6_PROTOCOL, 0x0640, LINK_DROP_OTHER_PROTOCOL },
		{ IP6_PROTOCOL, 0x2c40, LINK_DROP_FRAGMENT },
		{ IP6_PROTOCOL, 0x0040, LINK_DROP_MALFORMED },
		{ IP, 0x4000, LINK_DROP_MALFORMED },
		{ IP6_LENGTH, 12, LINK_DROP_MALFORMED },
		{ IP6_LENGTH, 14, LINK_DROP_TRUNCATED },
		{ PAYLOAD6 + 6, 0, LINK_DROP_UDP_CHECKSUM },
		{ PAYLOAD6 + 8, 0, LINK_DROP_UDP_CHECKSUM },
	};
	struct frame frame;

	(void)state;
	for (unsigned i = 0; i < RTE_DIM(cases); i++) {
		frame = frame_of(HELLO6_IN);
		put16(&frame, cases[i].offset, cases[i].value);
		assert_dropped(&frame, cases[i].reason);
	}
	for (frame = frame_of(HELLO6_IN); frame.length-- > 0;)
		assert_dropped(&frame, LINK_DROP_TRUNCATED);
}

static void
start_knowing_the_peer(struct net_config config)
{
	start_with(config);
	net_learn(&net,
		  &(struct neighbour_update){ address_of(net.is_ipv4 ? PEER : PEER6),
					      { { PEER_MAC } } },
		  0);
}

static void
each_priority_has_its_dscp_and_is_ecn_capable(void **state)
{
	static const uint8_t marks[] = { 0, LINK_MARK_HIGH_PRIORITY };
	static const unsigned classes[] = { 10 << 2 | 2, 63 << 2 | 2 };

	(void)state;
	for (unsigned ipv6 = 0; ipv6 < 2; ipv6++) {
		struct net_config config = config_at(ipv6 ? OUR_SUBNET6 : OUR_SUBNET);

		memcpy(config.dscp, (uint8_t[]){ 10, 63 }, sizeof(config.dscp));
		start_knowing_the_peer(config);
		for (unsigned i = 0; i < 4; i++) {
			struct frame frame = hello_to(ipv6 ? PEER6 : PEER, marks[i % 2]);

			assert_int_equal(get16(&frame, IP), ipv6 ? 0x6000 | classes[i % 2] << 4
								 : 0x4500 | classes[i % 2]);
			assert_true(ipv6 || add_words(&frame, IP, PAYLOAD, 0) == 0xffff);
		}
	}
}

static void
only_congestion_experienced_marks_a_datagram(void **state)
{
	for (unsigned traffic_class = 0; traffic_class <= UINT8_MAX; traffic_class++) {
		uint8_t marks = traffic_class % 4 == 3 ? LINK_MARK_CONGESTED : 0;
		struct frame frame = hello_with(IP, 0x4500 | traffic_class);

		start_net(state);
		assert_int_equal(marks_of_hello(&frame), marks);
		start_net6(state);
		frame = frame_of(HELLO6_IN);
		put16(&frame, IP, 0x600f | traffic_class << 4);
		assert_true(arrives(&frame));
		assert_datagram(&received, PEER6, "hello", marks);
	}
}

static struct frame
tagged(struct frame frame, unsigned control)
{
	memmove(frame.bytes + ETHER_TYPE + 4, frame.bytes + ETHER_TYPE, frame.length - ETHER_TYPE);
	put16(&frame, ETHER_TYPE, 0x8100);
	put16(&frame, ETHER_TYPE + 2, control);
	frame.length += 4;
	return frame;
}

static void
a_vlan_link_tags_all_it_sends_and_takes_only_its_own_tag(void **state)
{
	(void)state;
	for (unsigned ipv6 = 0; ipv6 < 2; ipv6++) {
		struct net_config config = config_at(ipv6 ? OUR_SUBNET6 : OUR_SUBNET);
		const char *peer = ipv6 ? PEER6 : PEER;
		struct frame in = frame_of(ipv6 ? HELLO6_IN : HELLO4_IN);
		struct frame ours = tagged(in, 0x6064), others = tagged(in, 101);
		struct frame priority_only = tagged(in, 0xa000);

		start_knowing_the_peer(config);

		struct frame expected = tagged(hello_to(peer, LINK_MARK_HIGH_PRIORITY), 0xa064);

		assert_true(arrives(&priority_only));
		assert_false(arrives_with(&in, 100));
		assert_dropped(&ours, LINK_DROP_OTHER_VLAN);

		config.vlan = 100;
		start_knowing_the_peer(config);

		struct frame out = hello_to(peer, LINK_MARK_HIGH_PRIORITY);

		assert_int_equal(out.length, expected.length);
		assert_memory_equal(out.bytes, expected.bytes, expected.length);
		assert_true(arrives(&ours));
		assert_datagram(&received, peer, "hello", 0);
		assert_true(arrives_with(&in, 0x6064));
		assert_false(arrives_with(&ours, 100));
		assert_dropped(&in, LINK_DROP_OTHER_VLAN);
		assert_dropped(&others, LINK_DROP_OTHER_VLAN);
		while (ours.length-- > 0)
			assert_dropped(&ours, LINK_DROP_TRUNCATED);
		net_announce(&net, 0);
		assert_memory_equal(sent[0].bytes + ETHER_TYPE, "\x81\x00\x00\x64", 4);
	}
}

static void
the_device_may_finish_and_verify_udp_checksums(void **state)
{
	(void)state;
	for (unsigned ipv6 = 0; ipv6 < 2; ipv6++) {
		struct net_config config = config_at(ipv6 ? OUR_SUBNET6 : OUR_SUBNET);
		unsigned udp = ipv6 ? PAYLOAD6 : PAYLOAD;

		config.offloads_udp_checksum = true;
		start_knowing_the_peer(config);

		struct frame frame = hello_to(ipv6 ? PEER6 : PEER, 0), expected = frame;

		put16(&frame, udp + 6, ~add_words(&frame, udp, frame.length, 0));
		mend(&expected);
		assert_memory_equal(frame.bytes, expected.bytes, expected.length);

		frame = frame_of(ipv6 ? HELLO6_IN : HELLO4_IN);
		put16(&frame, udp + 6, 1);
		assert_true(arrives_with(&frame, NET_UDP_CHECKSUM_GOOD));
		assert_dropped(&frame, LINK_DROP_UDP_CHECKSUM);
	}
	/* What has waited goes out complete. */
	net_forget_neighbours(&net);
	hello_to(PEER6, 0);
	assert_false(hex_arrives(ADVERTISEMENT_IN));
	assert_frame(&sent[1], HELLO6_OUT);
}

static void
jumbo_frames_pass_both_ways(void **state)
{
	static const uint8_t data[9000] = { 1, 2, 3 };

	(void)state;
	for (unsigned ipv6 = 0; ipv6 < 2; ipv6++) {
		struct net_config config = config_at(ipv6 ? OUR_SUBNET6 : OUR_SUBNET);
		struct frame frame = frame_of(ipv6 ? HELLO6_IN : HELLO4_IN);
		struct link_address peer = address_of(ipv6 ? PEER6 : PEER);

		config.mtu = 9000;
		start_knowing_the_peer(config);
		assert_int_equal(frame_to(peer, data, net.datagram_bytes, 0).length, 9014);
		frame.length = 9014;
		mend(&frame);
		assert_true(arrives(&frame));
		assert_int_equal(received.length, ipv6 ? 8952 : 8972);
		frame.length++;
		mend(&frame);
		assert_dropped(&frame, LINK_DROP_OVERSIZE);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		net_test(a_datagram_is_framed_byte_for_byte),
		net_test(the_ip_checksum_is_right_for_every_length_and_for_changing_peers),
		net_test(padding_is_not_taken_for_data),
		net_test(udp_checksums_ip_options_and_congestion_marks_are_understood),
		net_test(each_unwanted_frame_is_counted_once_under_its_reason),
		net_test(a_datagram_longer_than_the_link_carries_is_dropped),
		seeded_test(the_fast_path_agrees_with_the_slow_one_on_damaged_frames, 20),
		net_test(ports_are_bound_once_and_free_ones_are_picked_until_none_is_left),
		net_test(a_port_is_open_on_every_queue_while_any_has_it),
		net6_test(ipv6_is_framed_and_read_byte_for_byte),
		net6_test(an_ipv6_checksum_is_right_and_never_zero_for_any_data),
		net6_test(each_unwanted_ipv6_frame_is_counted_once_under_its_reason),
		cmocka_unit_test(each_priority_has_its_dscp_and_is_ecn_capable),
		cmocka_unit_test(only_congestion_experienced_marks_a_datagram),
		cmocka_unit_test(a_vlan_link_tags_all_it_sends_and_takes_only_its_own_tag),
		cmocka_unit_test(the_device_may_finish_and_verify_udp_checksums),
		cmocka_unit_test(jumbo_frames_pass_both_ways),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
