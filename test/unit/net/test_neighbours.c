/* What ARP and neighbour discovery have in common: ageing, gateways, reports and other queues. */
#include "test/unit/net/net_fixture.h"

#define FRESH_NS (30 * SECOND_NS)

static struct neighbour_update updates[8];
static unsigned update_count;
static struct link_address wanted;
static unsigned times_wanted;

static const char *
peer(void)
{
	return net.is_ipv4 ? PEER : PEER6;
}

/* From a host whose MAC has `host` as its second byte. */
static void
peer_speaks(uint8_t host, bool announces)
{
	struct frame frame = net.is_ipv4 ? arp_from(PEER_HOST, 2) : frame_of(ADVERTISEMENT_IN);

	if (net.is_ipv4) {
		frame.bytes[23] = host;
		frame.bytes[41] = announces ? PEER_HOST : 1;
	} else {
		frame.bytes[frame.length - 5] = host;
		frame.bytes[PAYLOAD6 + 4] = announces ? 0x20 : 0x60;
		mend(&frame);
	}
	assert_false(arrives(&frame));
}

/* -1 if a datagram has to wait. */
static int
host_in_use(void)
{
	struct frame frame = hello_to(peer(), 0);

	return frame.length > 0 ? frame.bytes[1] : -1;
}

static bool
goes_to_one_host(const struct frame *frame)
{
	return (frame->bytes[0] & 1) == 0;
}

static void
an_old_entry_is_refreshed_while_traffic_flows(void **state)
{
	(void)state;
	peer_speaks(7, false);
	for (unsigned round = 1; round <= 3; round++) {
		clock_ns += FRESH_NS - 1;
		assert_int_equal(host_in_use(), 7);
		assert_int_equal(sent_count, round - 1);
		clock_ns++;
		assert_int_equal(host_in_use(), 7);
		assert_int_equal(host_in_use(), 7);
		assert_int_equal(sent_count, round);
		assert_int_equal(sent[round - 1].bytes[1], 7);
		peer_speaks(7, false);
		assert_int_equal(net.deadline_ns, NEVER);
	}
}

static void
a_refresh_finds_a_neighbour_that_has_moved_in_silence(void **state)
{
	(void)state;
	peer_speaks(7, false);
	clock_ns = FRESH_NS;
	assert_int_equal(host_in_use(), 7);
	while (goes_to_one_host(&sent[sent_count - 1]))
		run_timers(net.deadline_ns);
	assert_int_equal(sent_count, 4);
	assert_int_equal(host_in_use(), 7);
	peer_speaks(8, false);
	assert_int_equal(host_in_use(), 8);
}

static void
a_neighbour_that_has_gone_is_forgotten_and_then_reported(void **state)
{
	(void)state;
	peer_speaks(7, false);
	clock_ns = FRESH_NS;
	assert_int_equal(host_in_use(), 7);
	assert_int_equal(run_all_timers(), 0);
	assert_int_equal(host_in_use(), -1);
	assert_int_equal(run_all_timers(), 1);
	assert_datagram(&reports[0], peer(), "hello", LINK_MARK_UNREACHABLE);
}

static void
an_announcement_moves_a_neighbour_but_adds_none(void **state)
{
	(void)state;
	peer_speaks(6, true);
	assert_int_equal(sum_of_counters(), 0);
	assert_int_equal(host_in_use(), -1);
	peer_speaks(7, true);
	assert_int_equal(host_in_use(), 7);
	peer_speaks(8, true);
	assert_int_equal(host_in_use(), 8);
}

static void
keep_update(void *context __rte_unused, const struct neighbour_update *update)
{
	updates[update_count++] = *update;
}

static void
a_neighbour_update_from_one_queue_serves_another(void **state)
{
	struct net_config config = net.config;

	(void)state;
	config.share = keep_update;
	update_count = 0;
	start_with(config);
	peer_speaks(8, true);
	peer_speaks(7, false);
	assert_int_equal(update_count, 2);

	start_with(config);
	assert_int_equal(host_in_use(), -1);
	net_learn(&net, &updates[1], 0);
	assert_int_equal(sent_count, 2);
	assert_int_equal(sent[1].bytes[1], 7);
	net_learn(&net, &updates[0], 0);
	assert_int_equal(host_in_use(), 8);
	assert_int_equal(update_count, 2);
}

static void
note_wanted(void *context __rte_unused, const struct link_address *neighbour)
{
	wanted = *neighbour;
	times_wanted++;
}

static void
where_the_kernel_speaks_only_datagrams_are_sent(void **state)
{
	struct net_config config = net.config;
	struct frame question = net.is_ipv4 ? arp_from(PEER_HOST, 1) : frame_of(SOLICITATION_IN);

	(void)state;
	config.find_neighbour = note_wanted;
	times_wanted = 0;
	start_with(config);
	net_announce(&net, 0);
	assert_int_equal(host_in_use(), -1);
	run_timers(net.deadline_ns);
	assert_int_equal(times_wanted, 2);
	net_learn(&net, &(struct neighbour_update){ wanted, { { 2, 7 } } }, clock_ns);
	assert_int_equal(sent_count, 1);

	clock_ns += FRESH_NS;
	assert_int_equal(host_in_use(), 7);
	assert_int_equal(times_wanted, 3);

	net_unbind_all(&net);
	assert_false(arrives(&question) || hex_arrives(QUERY) || hex_arrives(PING4) ||
		     hex_arrives(PING6) || hex_arrives(HELLO4_IN) || hex_arrives(HELLO6_IN));
	run_all_timers();
	assert_int_equal(sent_count, 1);
}

static void
distant_peers_are_reached_through_the_gateway(void **state)
{
	static const char *const distant[] = { "198.19.0.1:50000", "198.19.255.255:50000" };

	(void)state;
	assert_int_equal(subnet_set_gateway(&net.config.subnet, "198.18.0.9"), 0);
	for (unsigned i = 0; i < 2; i++)
		assert_int_equal(hello_to(distant[i], 0).length, 0);
	assert_int_equal(sent_count, 1);
	assert_int_equal(sent[0].bytes[41], 9);
	host_answers(9);
	assert_int_equal(sent_count, 3);
	assert_int_equal(sent[2].bytes[5], 9);
	assert_memory_equal(sent[2].bytes + IP_DESTINATION, "\xc6\x13\xff\xff", 4);
	assert_int_equal(host_in_use(), -1);

	net_forget_neighbours(&net);
	hello_to(distant[0], 0);
	assert_int_equal(run_all_timers(), 1);
	assert_datagram(&reports[0], distant[0], "hello", LINK_MARK_UNREACHABLE);
}

static void
an_ipv6_gateway_may_be_link_local(void **state)
{
	const struct link_address router = address_of("[fe80::2]:1");
	struct frame answer = frame_of(ADVERTISEMENT_IN);

	(void)state;
	assert_int_equal(subnet_set_gateway(&net.config.subnet, "fe80::2"), 0);
	assert_int_equal(hello_to("[2001:db8:1::5]:50000", 0).length, 0);
	assert_memory_equal(sent[0].bytes + PAYLOAD6 + 8, router.ip, sizeof(router.ip));
	memcpy(answer.bytes + IP6_SOURCE, router.ip, sizeof(router.ip));
	memcpy(answer.bytes + PAYLOAD6 + 8, router.ip, sizeof(router.ip));
	mend(&answer);
	assert_false(arrives(&answer));
	assert_int_equal(sent_count, 2);
	assert_memory_equal(sent[1].bytes, ((uint8_t[]){ PEER_MAC }), 6);
	assert_int_equal(sent[1].bytes[IP6_DESTINATION + 15], 5);
}

static void
reports_are_bounded_and_quote_the_start(void **state)
{
	uint8_t data[200];

	(void)state;
	for (unsigned i = 0; i < sizeof(data); i++)
		data[i] = i;
	for (unsigned i = 0; i < 2 * NET_WAITING_PACKETS_EACH; i++)
		frame_for(PEER_HOST + i % 2, data, sizeof(data));
	assert_int_equal(run_all_timers(), NET_REPORTS_MAX);
	assert_int_equal(counters[LINK_DROP_UNRESOLVED], 2 * NET_WAITING_PACKETS_EACH);
	assert_int_equal(reports[NET_REPORTS_MAX - 1].length, NET_QUOTE_BYTES);
	assert_memory_equal(reports[NET_REPORTS_MAX - 1].data, data, NET_QUOTE_BYTES);
}

static void
many_refreshes_keep_no_new_neighbour_waiting(void **state)
{
	(void)state;
	for (unsigned host = 10; host < 100; host++)
		host_answers(host);
	clock_ns = FRESH_NS;
	for (unsigned host = 10; host < 100; host++)
		assert_true(frame_for(host, "x", 1).length > 0);
	assert_int_equal(host_in_use(), -1);
	sent_count = 0;
	host_answers(PEER_HOST);
	assert_int_equal(sent_count, 1);
}

static void
an_ipv4_address_is_announced_twice_and_its_echo_ignored(void **state)
{
	(void)state;
	net_announce(&net, 0);
	run_all_timers();
	assert_int_equal(clock_ns, 2 * SECOND_NS);
	assert_false(arrives(&sent[0]));
	assert_int_equal(sent_count, 2);
	assert_int_equal(counters[LINK_ADDRESS_CONFLICTS], 0);
	for (unsigned i = 0; i < 2; i++)
		assert_frame(&sent[i], "ffffffffffff 020000000001 0806 0001 0800 0604 0001"
				       "020000000001 c6120001 000000000000 c6120001"
				       "000000000000000000000000000000000000");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		both_families(an_old_entry_is_refreshed_while_traffic_flows),
		both_families(a_refresh_finds_a_neighbour_that_has_moved_in_silence),
		both_families(a_neighbour_that_has_gone_is_forgotten_and_then_reported),
		both_families(an_announcement_moves_a_neighbour_but_adds_none),
		both_families(a_neighbour_update_from_one_queue_serves_another),
		both_families(where_the_kernel_speaks_only_datagrams_are_sent),
		net_test(distant_peers_are_reached_through_the_gateway),
		net6_test(an_ipv6_gateway_may_be_link_local),
		net_test(reports_are_bounded_and_quote_the_start),
		net_test(many_refreshes_keep_no_new_neighbour_waiting),
		net_test(an_ipv4_address_is_announced_twice_and_its_echo_ignored),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
