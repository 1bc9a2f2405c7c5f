/* IPv6's neighbour discovery and multicast listener reports. */
#include "test/unit/net/net_fixture.h"

/* Offsets in a frame. */
enum {
	FLAGS = PAYLOAD6 + 4,
	TARGET = PAYLOAD6 + 8,
	OPTION = PAYLOAD6 + 24,
	MLD = PAYLOAD6 + 8,
};

static struct frame
changed(const char *hex, unsigned offset, uint8_t value)
{
	struct frame frame = frame_of(hex);

	frame.bytes[offset] = value;
	mend(&frame);
	return frame;
}

static void
a_solicitation_is_answered_and_its_sender_learnt(void **state)
{
	(void)state;
	assert_false(hex_arrives(SOLICITATION_IN));
	assert_int_equal(sent_count, 1);
	assert_frame(&sent[0], ADVERTISEMENT_OUT);
	assert_true(hello_to(PEER6, 0).length > 0);
}

static void
a_datagram_waits_for_the_advertisement_which_needs_no_option(void **state)
{
	struct frame answer = frame_of(ADVERTISEMENT_IN);

	(void)state;
	assert_int_equal(hello_to(PEER6, 0).length, 0);
	assert_frame(&sent[0], SOLICITATION_OUT);
	answer.length = OPTION;
	mend(&answer);
	assert_false(arrives(&answer));
	assert_frame(&sent[1], HELLO6_OUT);
}

static void
the_link_local_address_answers_too(void **state)
{
	const struct link_address own = address_of("[fe80::ff:fe00:1]:1");
	struct frame frame = frame_of(SOLICITATION_IN);

	(void)state;
	memcpy(frame.bytes + TARGET, own.ip, sizeof(own.ip));
	mend(&frame);
	assert_false(arrives(&frame));
	frame = frame_of(PING6);
	memcpy(frame.bytes + IP6_DESTINATION, own.ip, sizeof(own.ip));
	mend(&frame);
	assert_false(arrives(&frame));
	assert_int_equal(sent_count, 2);
	for (unsigned i = 0; i < 2; i++)
		assert_memory_equal(sent[i].bytes + IP6_SOURCE, own.ip, sizeof(own.ip));
}

static void
the_address_is_defended_and_a_conflict_counted(void **state)
{
	struct frame frame = frame_of(SOLICITATION_IN);

	(void)state;
	memset(frame.bytes + IP6_SOURCE, 0, 16);
	frame.length = OPTION;
	mend(&frame);
	assert_false(arrives(&frame));
	assert_frame(&sent[0], ANNOUNCEMENT6);
	frame = changed(ADVERTISEMENT_IN, TARGET + 15, 1);
	assert_dropped(&frame, LINK_ADDRESS_CONFLICTS);
}

static void
improper_messages_are_counted_and_update_nothing(void **state)
{
	static const struct {
		const char *hex;
		unsigned offset, value;
		enum link_counter reason;
	} cases[] = {
		{ ADVERTISEMENT_IN, IP6_HOP_LIMIT, 254, LINK_DROP_MALFORMED },
		{ ADVERTISEMENT_IN, PAYLOAD6 + 1, 1, LINK_DROP_MALFORMED },
		{ ADVERTISEMENT_IN, OPTION + 1, 0, LINK_DROP_MALFORMED },
		{ ADVERTISEMENT_IN, OPTION + 1, 2, LINK_DROP_MALFORMED },
		{ ADVERTISEMENT_IN, OPTION + 2, 0x33, LINK_DROP_MALFORMED },
		{ ADVERTISEMENT_IN, FLAGS, 0, LINK_DROP_OTHER_HOST },
		{ ADVERTISEMENT_IN, PAYLOAD6, 134, LINK_DROP_OTHER_PROTOCOL },
		{ SOLICITATION_IN, TARGET + 8, 1, LINK_DROP_OTHER_HOST },
		{ QUERY, IP6_SOURCE, 0x20, LINK_DROP_MALFORMED },
		{ QUERY, MLD + 8, 0xff, LINK_DROP_OTHER_HOST },
	};

	(void)state;
	for (unsigned i = 0; i < RTE_DIM(cases); i++) {
		struct frame frame = changed(cases[i].hex, cases[i].offset, cases[i].value);

		assert_dropped(&frame, cases[i].reason);
	}
	assert_int_equal(net.deadline_ns, NEVER);
	assert_int_equal(hello_to(PEER6, 0).length, 0);
}

static void
the_groups_are_joined_and_the_address_announced(void **state)
{
	struct rte_ether_addr groups[NET_GROUPS_MAX];

	net_announce(&net, 0);
	run_all_timers();
	assert_int_equal(sent_count, 4);
	assert_frame(&sent[0], JOINED);
	assert_frame(&sent[1], ANNOUNCEMENT6);
	assert_int_equal(net_groups(&net, groups), 2);

	start_with(config_at("2001:db8::abcd:1234/64"));
	assert_int_equal(net_groups(&net, groups), 3);
	assert_memory_equal(groups,
			    "\x33\x33\0\0\0\x01\x33\x33\xff\xcd\x12\x34\x33\x33\xff\0\0\x01", 18);
	start_net(state);
	assert_int_equal(net_groups(&net, groups), 0);
}

static void
queries_are_answered_once_and_in_their_own_version(void **state)
{
	struct frame expected = changed(JOINED, MLD + 8, 2);
	struct frame old_query = frame_of(QUERY);

	(void)state;
	assert_false(hex_arrives(QUERY) || hex_arrives(QUERY));
	run_all_timers();
	assert_in_range(clock_ns, 1, SECOND_NS);
	assert_int_equal(sent_count, 1);
	assert_memory_equal(sent[0].bytes, expected.bytes, expected.length);

	old_query.length -= 4;
	mend(&old_query);
	assert_false(arrives(&old_query));
	run_all_timers();
	assert_int_equal(sent_count, 2);
	assert_int_equal(sent[1].bytes[MLD], 131);
	assert_memory_equal(sent[1].bytes + IP6_DESTINATION, expected.bytes + MLD + 12, 16);
	assert_memory_equal(sent[1].bytes + MLD + 8, expected.bytes + MLD + 12, 16);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		net6_test(a_solicitation_is_answered_and_its_sender_learnt),
		net6_test(a_datagram_waits_for_the_advertisement_which_needs_no_option),
		net6_test(the_link_local_address_answers_too),
		net6_test(the_address_is_defended_and_a_conflict_counted),
		net6_test(improper_messages_are_counted_and_update_nothing),
		net6_test(the_groups_are_joined_and_the_address_announced),
		net6_test(queries_are_answered_once_and_in_their_own_version),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
