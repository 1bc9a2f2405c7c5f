#include <errno.h>

#include "test/unit/links/net_fixture.h"

/* Offsets in a frame. */
enum {
	ETHER_TYPE = 12,
	IP = 14,
	IP_LENGTH = 16,
	IP_FRAGMENT = 20,
	IP_PROTOCOL = 23,
	IP_SUM = 24,
	IP_DESTINATION = 30,
	UDP = 34,
	UDP_DESTINATION = 36,
	UDP_LENGTH = 38,
	UDP_CHECKSUM = 40,
};

/* clang-format off */
static const uint8_t hello_out[] = {
	PEER_MAC, OUR_MAC, 0x08, 0x00,
	0x45, 0, 0, 33, 0, 0, 0x40, 0, 64, 17, 0xae, 0xa4, OUR_IP, PEER_IP,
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

static void
put16(struct frame *frame, unsigned offset, unsigned value)
{
	frame->bytes[offset] = value >> 8;
	frame->bytes[offset + 1] = value;
}

static void
mend_ip_checksum(struct frame *frame)
{
	unsigned sum = 0;

	put16(frame, IP_SUM, 0);
	for (unsigned i = 0; i < (frame->bytes[IP] & 0xfu) * 4; i += 2)
		sum += frame->bytes[IP + i] << 8 | frame->bytes[IP + i + 1];
	while (sum > 0xffff)
		sum = (sum & 0xffff) + (sum >> 16);
	put16(frame, IP_SUM, ~sum);
}

static struct frame
hello_with(unsigned offset, unsigned value)
{
	struct frame frame = frame_make(hello_in, sizeof(hello_in));

	put16(&frame, offset, value);
	if (offset != IP_SUM)
		mend_ip_checksum(&frame);
	return frame;
}

static uint64_t
sum_of_counters(void)
{
	uint64_t sum = 0;

	for (unsigned i = 0; i < LINK_COUNTER_COUNT; i++)
		sum += counters[i];
	return sum;
}

static struct link_datagram
assert_hello(struct frame *frame)
{
	struct link_datagram datagram;
	char peer[64];

	assert_true(net_unframe(&net, frame->bytes, frame->length, &datagram));
	link_address_format(&datagram.peer, peer, sizeof(peer));
	assert_string_equal(peer, "198.18.0.2:50000");
	assert_int_equal(datagram.local_port, OUR_PORT);
	assert_int_equal(datagram.length, 5);
	assert_memory_equal(datagram.data, "hello", 5);
	assert_int_equal(sum_of_counters(), 0);
	return datagram;
}

static void
assert_dropped(const struct frame *frame, enum link_counter reason)
{
	memset(counters, 0, sizeof(counters));
	assert_false(arrives(frame));
	assert_int_equal(counters[reason], 1);
	assert_int_equal(sum_of_counters(), 1);
}

static void
a_datagram_is_framed_byte_for_byte(void **state)
{
	(void)state;
	host_answers(PEER_HOST);

	struct frame frame = frame_for(PEER_HOST, "hello", 5, 0);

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
			struct frame frame = frame_for(hosts[i], data, length, 0);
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
	assert_int_equal(assert_hello(&frame).marks, 0);
	frame.length = 60;
	assert_hello(&frame);
	/* Nor is what the IP packet has beyond the UDP length. */
	put16(&frame, IP_LENGTH, 40);
	mend_ip_checksum(&frame);
	assert_hello(&frame);
}

static void
udp_checksums_ip_options_and_congestion_marks_are_understood(void **state)
{
	struct frame frame = hello_with(UDP_CHECKSUM, HELLO_UDP_CHECKSUM);

	(void)state;
	assert_hello(&frame);

	memmove(frame.bytes + UDP + 4, frame.bytes + UDP, frame.length - UDP);
	memset(frame.bytes + UDP, 1, 4);
	frame.length += 4;
	frame.bytes[IP] = 0x46;
	put16(&frame, IP_LENGTH, 37);
	mend_ip_checksum(&frame);
	assert_hello(&frame);

	frame = hello_with(IP, 0x4503);
	assert_int_equal(assert_hello(&frame).marks, LINK_MARK_CONGESTED);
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
		{ ETHER_TYPE, 0x8100, LINK_DROP_OTHER_PROTOCOL },
		{ IP_PROTOCOL - 1, 0x4006, LINK_DROP_OTHER_PROTOCOL },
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
		{ UDP_DESTINATION, OUR_PORT + 1, LINK_DROP_CLOSED_PORT },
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
		assert_int_equal(arrives(&frame),
				 net_unframe_slowly(&net, frame.bytes, frame.length, &datagram));
	}
}

static void
ports_are_bound_once_and_free_ones_are_picked_until_none_is_left(void **state)
{
	struct frame frame = frame_make(hello_in, sizeof(hello_in));

	(void)state;
	assert_int_equal(net_bind(&net, OUR_PORT), -EADDRINUSE);
	net_unbind(&net, OUR_PORT);
	assert_dropped(&frame, LINK_DROP_CLOSED_PORT);
	for (unsigned i = 0; i < 16384; i++)
		assert_in_range(net_bind(&net, 0), 49152, 65535);
	assert_int_equal(net_bind(&net, 0), -EADDRINUSE);
	net_unbind(&net, 60000);
	assert_int_equal(net_bind(&net, 0), 60000);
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
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
