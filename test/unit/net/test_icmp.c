#include "test/unit/net/net_fixture.h"

#define ICMP_BYTES 8
#define LONGEST_KIND_BYTES 115

static struct frame
by_family(const char *ipv4, const char *ipv6)
{
	return frame_of(net.is_ipv4 ? ipv4 : ipv6);
}

static unsigned
payload(void)
{
	return net.is_ipv4 ? PAYLOAD : PAYLOAD6;
}

static void
a_ping_is_answered_up_to_the_mtu(void **state)
{
	struct frame ping = by_family(PING4, PING6);

	(void)state;
	assert_false(arrives(&ping));
	assert_frame(&sent[0], net.is_ipv4 ? PONG4 : PONG6);
	ping.length = IP + RTE_ETHER_MTU;
	mend(&ping);
	assert_false(arrives(&ping));
	assert_int_equal(sent[1].length, ping.length);
	assert_int_equal(counters[LINK_PINGS_ANSWERED], 2);
	ping.length++;
	mend(&ping);
	assert_dropped(&ping, LINK_DROP_OVERSIZE);
	ping.bytes[payload() + 4]++;
	assert_dropped(&ping, LINK_DROP_ICMP_CHECKSUM);
}

static void
a_closed_port_is_refused_with_as_much_as_fits(void **state)
{
	struct frame hello = by_family(HELLO4_IN, HELLO6_IN);

	(void)state;
	net_unbind_all(&net);
	assert_false(arrives(&hello));
	assert_frame(&sent[0], net.is_ipv4 ? REFUSAL4 : REFUSAL6);
	hello.length = IP + RTE_ETHER_MTU;
	mend(&hello);
	assert_false(arrives(&hello));
	assert_int_equal(sent[1].length, IP + (net.is_ipv4 ? 576 : 1280));
	assert_int_equal(counters[LINK_DROP_CLOSED_PORT], 2);
}

static void
refusals_keep_to_their_rate(void **state)
{
	struct frame hello = by_family(HELLO4_IN, HELLO6_IN);

	(void)state;
	net_unbind_all(&net);
	for (clock_ns = 0; clock_ns <= 100 * MS_NS; clock_ns += 100 * US_NS)
		assert_false(arrives(&hello));
	assert_int_equal(sent_count, 50 + 100);
	assert_int_equal(counters[LINK_ICMP_ERRORS_SENT], sent_count);
}

static void
nothing_to_or_from_many_hosts_is_refused(void **state)
{
	const struct frame hello = by_family(HELLO4_IN, HELLO6_IN);
	const unsigned addresses[] = { net.is_ipv4 ? IP_SOURCE : IP6_SOURCE,
				       net.is_ipv4 ? IP_DESTINATION : IP6_DESTINATION };
	const struct link_address all = address_of("[ff02::1]:1");
	struct frame frame = hello;

	(void)state;
	net_unbind_all(&net);
	memset(frame.bytes, 0xff, RTE_ETHER_ADDR_LEN);
	assert_dropped(&frame, LINK_DROP_CLOSED_PORT);
	frame = hello;
	frame.bytes[SOURCE_MAC] = 1;
	assert_dropped(&frame, LINK_DROP_CLOSED_PORT);
	for (unsigned i = 0; i < RTE_DIM(addresses); i++) {
		frame = hello;
		if (net.is_ipv4)
			put16(&frame, addresses[i] + 2, 0xffff);
		else
			memcpy(frame.bytes + addresses[i], all.ip, sizeof(all.ip));
		mend(&frame);
		assert_dropped(&frame, i == 0 ? LINK_DROP_CLOSED_PORT : LINK_DROP_OTHER_HOST);
	}
}

/* From host 9, quoting a hello of the net's. */
static struct frame
error_about_hello(uint8_t type, uint8_t code)
{
	const char *peer = net.is_ipv4 ? PEER : PEER6;

	net_learn(&net, &(struct neighbour_update){ address_of(peer), { { PEER_MAC } } }, 0);

	struct frame hello = hello_to(peer, 0), error = by_family(PING4, PING6);

	error.bytes[net.is_ipv4 ? IP_SOURCE + 3 : IP6_SOURCE + 15] = 9;
	put16(&error, payload(), type << 8 | code);
	memcpy(error.bytes + payload() + ICMP_BYTES, hello.bytes + IP, hello.length - IP);
	error.length = payload() + ICMP_BYTES + hello.length - IP;
	mend(&error);
	return error;
}

static void
errors_about_our_datagrams_become_reports(void **state)
{
	static const struct {
		uint8_t ipv4[2], ipv6[2], mark;
	} cases[] = {
		{ { 3, 3 }, { 1, 4 }, LINK_MARK_PORT_CLOSED },
		{ { 3, 4 }, { 2, 0 }, LINK_MARK_TOO_BIG },
		{ { 3, 1 }, { 1, 3 }, LINK_MARK_UNREACHABLE },
		{ { 3, 13 }, { 1, 1 }, LINK_MARK_UNREACHABLE },
		{ { 11, 0 }, { 3, 0 }, LINK_MARK_UNREACHABLE },
	};
	const char *peer = net.is_ipv4 ? PEER : PEER6;

	(void)state;
	for (unsigned i = 0; i < RTE_DIM(cases); i++) {
		const uint8_t *kind = net.is_ipv4 ? cases[i].ipv4 : cases[i].ipv6;
		struct frame error = error_about_hello(kind[0], kind[1]);

		/* A router may pad the quote, or cut it short. */
		error.length += 20;
		mend(&error);
		assert_true(arrives(&error));
		assert_datagram(&received, peer, "hello", cases[i].mark);
		error.length -= 22;
		mend(&error);
		assert_true(arrives(&error));
		assert_datagram(&received, peer, "hel", cases[i].mark);
	}
	assert_int_equal(counters[LINK_ICMP_ERRORS_RECEIVED], 2 * RTE_DIM(cases));
}

static void
errors_about_anything_else_are_counted_and_never_answered(void **state)
{
	const struct frame error = error_about_hello(net.is_ipv4 ? 3 : 1, 0);
	struct frame frame = error;

	(void)state;
	frame.bytes[payload() + ICMP_BYTES - IP + (net.is_ipv4 ? IP_SOURCE : IP6_SOURCE)]++;
	mend(&frame);
	assert_dropped(&frame, LINK_DROP_OTHER_HOST);
	for (frame = error, frame.length -= 6; frame.length >= payload() + 4; frame.length--) {
		mend(&frame);
		assert_dropped(&frame, LINK_DROP_MALFORMED);
	}
	net_unbind_all(&net);
	assert_dropped(&error, LINK_DROP_CLOSED_PORT);
}

/* Checksums are mended, so that the damage reaches every parser. */
static void
damaged_frames_of_every_kind_stay_within_their_bounds(struct random *random)
{
	static const char *const kinds[] = { PING4, HELLO4_IN,	     PING6,	      HELLO6_IN,
					     QUERY, SOLICITATION_IN, ADVERTISEMENT_IN };

	start_with(config_at(random_percent(random, 50) ? OUR_SUBNET : OUR_SUBNET6));
	for (unsigned round = 0; round < 1000; round++) {
		unsigned kind = random_below(random, RTE_DIM(kinds) + 1);
		struct frame frame =
			kind < RTE_DIM(kinds) ? frame_of(kinds[kind]) : error_about_hello(3, 0);

		for (uint64_t flips = random_below(random, 4); flips > 0; flips--)
			frame.bytes[random_below(random, LONGEST_KIND_BYTES)] ^=
				1u << random_below(random, 8);
		if (random_percent(random, 30))
			frame.length = IP + random_below(random, LONGEST_KIND_BYTES);
		mend(&frame);
		sent_count = 0;
		if (arrives(&frame))
			assert_int_equal(received.local_port, OUR_PORT);
		assert_in_range(sent_count, 0, 1);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		both_families(a_ping_is_answered_up_to_the_mtu),
		both_families(a_closed_port_is_refused_with_as_much_as_fits),
		both_families(refusals_keep_to_their_rate),
		both_families(nothing_to_or_from_many_hosts_is_refused),
		both_families(errors_about_our_datagrams_become_reports),
		both_families(errors_about_anything_else_are_counted_and_never_answered),
		seeded_test(damaged_frames_of_every_kind_stay_within_their_bounds, 40),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
