/* The calls that reach the device, and what is left to the kernel. */
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rte_ethdev.h>
#include <weft_counters.h>
#include <weft_eal.h>

#include "drivers/mlx5/isolation.h"
#include "support/util.h"
#include "test/unit/drivers/host.h"
#include "test/unit/drivers/mlx5/card.h"

#define LINK(...) \
	(&(struct weft_link_options){ \
		.size = sizeof(struct weft_link_options), .driver = "ethdev", __VA_ARGS__ })
#define IPV4_LINK(...) LINK(.address = OWN_IPV4 "/24", __VA_ARGS__)

#define OPENING "isolate 1; configure mtu 1400; start; "
#define RULE "eth ipv4 " OWN_IPV4 " udp 7400 "

#define assert_calls(words) assert_string_equal(card_take_log(), words)

static struct weft_link *nic;
static struct weft_worker *workers[2];

static int
create_workers(void **state __rte_unused)
{
	for (size_t i = 0; i < RTE_DIM(workers); i++)
		assert_int_equal(weft_worker_create(NULL, &workers[i]), 0);
	/* Unlike a ConnectX, the stand-in may take its interface down with it. */
	host_ip("link set cx0 up");
	card_take_log();
	return 0;
}

static void
destroy_worker(unsigned index)
{
	if (workers[index])
		weft_worker_destroy(workers[index]);
	workers[index] = NULL;
}

static int
close_all(void **state __rte_unused)
{
	destroy_worker(0);
	destroy_worker(1);
	assert_int_equal(weft_link_close(nic), 0);
	nic = NULL;
	assert_int_equal(card_rule_count(), 0);
	return 0;
}

static void
open_link(const struct weft_link_options *options)
{
	if (weft_link_open(options, &nic) < 0)
		fail_msg("%s", weft_last_error());
}

static void
listen_on(unsigned worker, uint16_t port)
{
	if (weft_listen(workers[worker], nic, port, NULL) != port)
		fail_msg("%s", weft_last_error());
}

static bool
kernel_may_bind(const char *local)
{
	int descriptor = host_socket(false, local);

	if (descriptor >= 0)
		close(descriptor);
	else
		assert_int_equal(descriptor, -EADDRINUSE);
	return descriptor >= 0;
}

static void
a_card_is_isolated_then_configured_then_started_then_given_rules(void **state)
{
	open_link(IPV4_LINK(.device = "cx0,sq_db_nc=1", .tuning = "latency"));
	assert_calls("probe " CARD_PCI ",txqs_min_inline=0,rxq_cqe_comp_en=0,sq_db_nc=1; " OPENING);
	assert_int_equal(weft_link_node(nic), CARD_NODE);
	listen_on(0, 7400);
	listen_on(0, 7401);
	assert_calls(RULE "queue 0; eth ipv4 " OWN_IPV4 " udp 7401 queue 0; ");
	close_all(state);
	assert_true(card_log_has("destroy 7400; ") && card_log_has("destroy 7401; "));
	assert_string_equal(strstr(card_take_log(), "stop"), "stop; ");
}

static void
a_card_named_by_its_address_is_isolated(void **state __rte_unused)
{
	open_link(IPV4_LINK(.device = "3b:00.0"));
	assert_calls("probe " CARD_PCI "; " OPENING);
}

static void
a_port_that_the_eal_has_is_isolated_by_any_name(void **state __rte_unused)
{
	char number[sizeof("65535")];
	const char *const names[] = { number, CARD_PCI, "cx0" };
	uint16_t port_id;

	assert_int_equal(rte_dev_probe(CARD_PCI), 0);
	assert_int_equal(rte_eth_dev_get_port_by_name(CARD_PCI, &port_id), 0);
	snprintf(number, sizeof(number), "%u", port_id);
	for (size_t i = 0; i < RTE_DIM(names); i++) {
		card_take_log();
		open_link(IPV4_LINK(.device = names[i]));
		assert_calls(OPENING);
		assert_int_equal(weft_link_close(nic), 0);
		nic = NULL;
	}

	struct rte_eth_dev_info info;

	assert_int_equal(rte_eth_dev_info_get(port_id, &info), 0);
	assert_int_equal(rte_dev_remove(info.device), 0);
}

static void
without_isolation_the_mtu_is_still_kept_and_the_address_is_free(void **state __rte_unused)
{
	open_link(LINK(.address = "198.18.0.9/24", .device = "cx0", .no_isolation = true));
	assert_calls("probe " CARD_PCI "; isolate 0; configure mtu 1400; start; ");
}

static void
a_rule_matches_the_vlan_and_an_ipv6_address(void **state __rte_unused)
{
	host_ip("link add " CARD_VLAN_INTERFACE " type veth peer name spare0");
	host_ip("address add 2001:db8:100::1/64 dev " CARD_VLAN_INTERFACE);
	assert_refused(
		weft_link_open(LINK(.address = "2001:db8:100::1/64", .device = "cx0", .vlan = 7),
			       &nic),
		-EADDRNOTAVAIL, "an interface for VLAN 7 on cx0");
	assert_refused(weft_link_open(LINK(.address = "2001:db8:100::1/64", .device = "cx0"), &nic),
		       -EADDRNOTAVAIL, "2001:db8:100::1 is not an address of cx0");
	open_link(LINK(.address = "2001:db8:100::1/64", .device = "cx0", .vlan = CARD_VLAN));
	card_take_log();
	listen_on(0, 7400);
	assert_calls("eth vlan 100 ipv6 2001:db8:100::1 udp 7400 queue 0; ");
}

static void
a_port_goes_to_its_owner_or_is_spread_over_those_who_share_it(void **state __rte_unused)
{
	open_link(IPV4_LINK(.device = "cx0", .workers = 2));
	card_take_log();
	listen_on(0, 7400);
	assert_calls(RULE "queue 0; ");
	listen_on(1, 7400);
	assert_calls("destroy 7400; " RULE "rss 0 1; ");
	destroy_worker(0);
	assert_calls("destroy 7400; " RULE "queue 1; ");
	assert_false(kernel_may_bind(OWN_IPV4 ":7400"));
	destroy_worker(1);
	assert_calls("destroy 7400; ");
	assert_true(kernel_may_bind(OWN_IPV4 ":7400"));
}

static void
a_port_of_another_program_is_not_taken(void **state __rte_unused)
{
	int other = host_socket(false, OWN_IPV4 ":7400");

	open_link(IPV4_LINK(.device = "cx0"));
	card_take_log();
	assert_refused(weft_listen(workers[0], nic, 7400, NULL), -EADDRINUSE, "7400");
	assert_calls("");
	close(other);
	listen_on(0, 7400);
}

static void
a_free_port_is_one_that_the_kernel_has_free_too(void **state)
{
	for (unsigned count = 1; count <= RTE_DIM(workers); count++) {
		char next[WEFT_ADDRESS_TEXT_BYTES];

		open_link(IPV4_LINK(.device = "cx0", .workers = count));

		int port = weft_listen(workers[0], nic, 0, NULL);

		snprintf(next, sizeof(next), OWN_IPV4 ":%d", port < UINT16_MAX ? port + 1 : 7400);

		int other = host_socket(false, next);

		assert_true(other >= 0);
		assert_true(weft_listen(workers[0], nic, 0, NULL) > 0);
		close(other);
		close_all(state);
		create_workers(state);
	}
}

static void
a_refused_rule_changes_nothing(void **state __rte_unused)
{
	open_link(IPV4_LINK(.device = "cx0", .workers = 2));
	card_refuse_next_rule();
	assert_int_equal(weft_listen(workers[0], nic, 7400, NULL), -ENOSPC);
	assert_true(kernel_may_bind(OWN_IPV4 ":7400"));
	listen_on(0, 7400);
	card_take_log();
	card_refuse_next_rule();
	assert_int_equal(weft_listen(workers[1], nic, 7400, NULL), -ENOSPC);
	assert_calls("destroy 7400; " RULE "queue 0; ");
}

static void
a_refused_rule_gives_the_reason_of_the_device(void **state __rte_unused)
{
	struct isolation isolation = { 0 };

	link_address_parse_local(OWN_IPV4, &isolation.address);
	card_refuse_next_rule();
	assert_refused(isolation_steer(&isolation, 0, 7400, &(uint16_t){ 0 }, 1, false), -ENOSPC,
		       "the table is full");
}

static void
a_card_that_was_removed_is_isolated_again_and_gets_its_rules_back(void **state __rte_unused)
{
	uint64_t deadline_ns = weft_now_ns() + TIMEOUT_MS * MS_NS;

	open_link(IPV4_LINK(.device = "cx0,dv_flow_en=0"));
	listen_on(0, 7400);
	card_take_log();
	card_remove();
	while (!card_log_has("queue 0; ")) {
		assert_true(weft_now_ns() < deadline_ns);
		assert_false(kernel_may_bind(OWN_IPV4 ":7400"));
		usleep(1000);
	}
	assert_calls("destroy 7400; stop; probe " CARD_PCI ",dv_flow_en=0; " OPENING RULE
		     "queue 0; ");
}

static uint64_t
link_counter(const char *name)
{
	struct weft_counter counters[128];
	unsigned count = weft_link_counters(nic, counters, RTE_DIM(counters));

	for (unsigned i = 0; i < count; i++)
		if (strcmp(counters[i].name, name) == 0)
			return counters[i].value;
	fail_msg("no counter is called %s", name);
	return 0;
}

static void
a_datagram_reaches_a_peer_that_only_the_kernel_asked_for(void **state __rte_unused)
{
	struct pollfd peer = { .fd = host_socket(true, FAR_IPV4 ":7400"), .events = POLLIN };
	const struct weft_endpoint_options options = {
		.size = sizeof(options),
		.timeout_ns = TIMEOUT_MS * MS_NS,
		.connect_now = true,
	};
	uint64_t deadline_ns = weft_now_ns() + options.timeout_ns;
	struct weft_endpoint *endpoint;

	host_ip("neighbour flush dev cx0 nud all");
	open_link(IPV4_LINK(.device = "cx0"));
	assert_int_equal(
		weft_endpoint_create(workers[0], nic, FAR_IPV4 ":7400", &options, &endpoint), 0);
	while (poll(&peer, 1, 1) == 0) {
		assert_true(weft_now_ns() < deadline_ns);
		weft_progress(workers[0]);
	}
	assert_int_equal(link_counter("arp_requests_sent"), 0);
	assert_non_null(strstr(host_ip("neighbour show " FAR_IPV4), FAR_MAC));
	close(peer.fd);
}

static void
an_address_that_the_kernel_lacks_is_refused_before_the_port_is_touched(void **state __rte_unused)
{
	assert_refused(weft_link_open(LINK(.address = "198.18.0.9/24", .device = "cx0"), &nic),
		       -EADDRNOTAVAIL, "198.18.0.9 is not an address of cx0");
	assert_false(card_log_has("configure"));
}

static void
another_device_has_no_tuning(void **state __rte_unused)
{
	assert_refused(
		weft_link_open(IPV4_LINK(.device = "0000:86:00.0", .tuning = "latency"), &nic),
		-EINVAL, "not a ConnectX");
}

static int
start_eal(void **state __rte_unused)
{
	const char *const arguments[] = { "--no-pci", "--no-huge", "-m", "256" };

	return weft_eal_start(&(struct weft_eal_options){ .size = sizeof(struct weft_eal_options),
							  .arguments = arguments,
							  .argument_count = RTE_DIM(arguments) });
}

#define with_workers(test) cmocka_unit_test_setup_teardown(test, create_workers, close_all)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		with_workers(a_card_is_isolated_then_configured_then_started_then_given_rules),
		with_workers(a_card_named_by_its_address_is_isolated),
		with_workers(a_port_that_the_eal_has_is_isolated_by_any_name),
		with_workers(without_isolation_the_mtu_is_still_kept_and_the_address_is_free),
		with_workers(a_rule_matches_the_vlan_and_an_ipv6_address),
		with_workers(a_port_goes_to_its_owner_or_is_spread_over_those_who_share_it),
		with_workers(a_port_of_another_program_is_not_taken),
		with_workers(a_free_port_is_one_that_the_kernel_has_free_too),
		with_workers(a_refused_rule_changes_nothing),
		with_workers(a_refused_rule_gives_the_reason_of_the_device),
		with_workers(a_card_that_was_removed_is_isolated_again_and_gets_its_rules_back),
		with_workers(a_datagram_reaches_a_peer_that_only_the_kernel_asked_for),
		with_workers(
			an_address_that_the_kernel_lacks_is_refused_before_the_port_is_touched),
		with_workers(another_device_has_no_tuning),
	};

	if (!host_enter())
		return SKIPPED_PROGRAM;

	int failures = cmocka_run_group_tests(tests, start_eal, NULL);

	weft_eal_stop();
	return failures;
}
