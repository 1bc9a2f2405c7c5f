/* Lists of a peer's addresses, and scopes. No name here reaches a resolver. */
#include <net/if.h>
#include <netinet/in.h>

#include <rte_common.h>
#include <weft_eal.h>

#include "link/peer.h"
#include "support/error.h"
#include "test/support/last_error.h"

static const struct weft_link_options any_socket = { sizeof(any_socket), "socket" };
static const struct weft_link_options ipv4_socket = { sizeof(ipv4_socket), "socket", "127.0.0.1" };
static struct link_address found[LINK_PEER_ADDRESSES_MAX];
static struct error_text left_out;
static char text[WEFT_PEER_TEXT_BYTES];

/* "many" has as many addresses as fit, and other names have none. */
static int
resolve(void *context __rte_unused, const char *host,
	struct link_address addresses[LINK_PEER_ADDRESSES_MAX])
{
	if (strcmp(host, "many:1") != 0)
		return link_address_parse(host, addresses) ? error_set(-EHOSTUNREACH, "no %s", host)
							   : 1;
	for (unsigned i = 0; i < LINK_PEER_ADDRESSES_MAX; i++) {
		link_address_set_ipv4(&addresses[i], htonl(INADDR_LOOPBACK + i));
		addresses[i].port = 1;
	}
	return LINK_PEER_ADDRESSES_MAX;
}

static void
list_keeps_its_order_and_loses_blanks_and_duplicates(void **state __rte_unused)
{
	assert_int_equal(
		weft_peer_lookup(&any_socket, " [::1]:2 ,\t127.0.0.1:1,[0::1]:2, [::1]:3", text),
		0);
	assert_string_equal(text, "[::1]:2,127.0.0.1:1,[::1]:3");
}

static void
malformed_list_is_refused_with_its_fault(void **state __rte_unused)
{
	static const char *const cases[][2] = {
		{ "127.0.0.1:1,127.0.0.2", "not \"127.0.0.2\"" },
		{ "127.0.0.1:0,127.0.0.2:1", "in \"127.0.0.1:0\"" },
		{ "127.0.0.1:1 127.0.0.2:1", "a host and a port" },
		{ "127.0.0.1:1,", "each side of a comma" },
		{ "a:1,,b:1", "each side of a comma" },
		{ "a:1,a:2,a:3,a:4,a:5,a:6,a:7,a:8,a:9", "at most 8" },
		{ "", "a host and a port" },
	};

	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		assert_refused(link_peer_gather(cases[i][0], resolve, NULL, found, &left_out),
			       -EINVAL, cases[i][1]);
		assert_refused(weft_peer_check(&any_socket, cases[i][0]), -EINVAL, cases[i][1]);
	}
	memset(text, 'a', sizeof(text) - 1);
	assert_refused(weft_peer_check(&any_socket, text), -EINVAL, "too long");
}

static void
unknown_name_is_an_error_only_if_nothing_else_remains(void **state __rte_unused)
{
	assert_int_equal(
		link_peer_gather("gone:1,127.0.0.1:1,lost:1", resolve, NULL, found, &left_out), 1);
	assert_string_equal(left_out.text, "no gone:1; no lost:1");
	assert_refused(link_peer_gather("gone:1,lost:1", resolve, NULL, found, &left_out),
		       -EHOSTUNREACH, "no gone:1; no lost:1");
}

static void
address_out_of_reach_fails_the_check_and_is_left_out_of_a_lookup(void **state __rte_unused)
{
	assert_refused(weft_peer_check(&ipv4_socket, "127.0.0.1:1,[::1]:1"), -EINVAL, "[::1]:1");
	assert_refused(weft_peer_lookup(&ipv4_socket, "[::1]:1,127.0.0.1:1", text), 1, "[::1]:1");
	assert_string_equal(text, "127.0.0.1:1");
}

static void
name_with_many_addresses_leaves_room_for_later_entries(void **state __rte_unused)
{
	assert_int_equal(link_peer_gather("many:1,[::1]:2", resolve, NULL, found, &left_out),
			 LINK_PEER_ADDRESSES_MAX);
	assert_int_equal(found[LINK_PEER_ADDRESSES_MAX - 1].port, 2);
}

static void
scope_reaches_the_kernel_and_the_user_but_not_the_address_bytes(void **state __rte_unused)
{
	static const struct in6_addr on_the_wire = { .s6_addr = { 0xfe, 0x80, [15] = 1 } };
	struct sockaddr_in6 name;

	assert_int_equal(link_address_parse("[fe80::1%lo]:7400", &found[0]), 0);
	link_address_to_sockaddr(&found[0], AF_INET6, &name);
	assert_int_equal(name.sin6_scope_id, if_nametoindex("lo"));
	assert_memory_equal(&name.sin6_addr, &on_the_wire, sizeof(on_the_wire));
	link_address_from_sockaddr(&found[1], &name);
	assert_true(link_address_equal(&found[0], &found[1]));
	assert_int_equal(weft_peer_lookup(&any_socket, "[fe80::1%1]:7400", text), 0);
	assert_string_equal(text, "[fe80::1%lo]:7400");
}

static void
missing_or_unknown_scope_is_refused(void **state __rte_unused)
{
	static const char *const cases[][2] = {
		{ "[fe80::1]:1", "as in [fe80::1%eth0]:1" },
		{ "[fe80::1%nowhere0]:1", "no interface \"nowhere0\"" },
		{ "[fe80::1%]:1", "no interface \"\"" },
		{ "[fe80::1%2000000000]:1", "no interface" },
		{ "[fe80::1%longer-than-any-interface]:1", "no interface" },
		{ "[2001:db8::1%lo]:1", "not link-local" },
		{ "127.0.0.1%lo:1", "not link-local" },
		{ "[fe80:0:0:1::1%lo]:1", "within fe80::/64" },
	};
	const struct weft_link_options unscoped = { sizeof(unscoped), "socket", "fe80::1" };

	for (size_t i = 0; i < RTE_DIM(cases); i++)
		assert_refused(weft_peer_check(&any_socket, cases[i][0]), -EINVAL, cases[i][1]);
	assert_refused(weft_link_check(&unscoped, NULL), -EINVAL, "as in fe80::1%eth0");
}

static void
dpdk_link_is_its_own_scope(void **state __rte_unused)
{
	const struct weft_link_options ring = {
		sizeof(ring), "ring",	   "fe80::1%lo/64",
		.name = "a",  .peer = "b", .gateway = "fe80::9%lo"
	};

	assert_int_equal(weft_peer_lookup(&ring, "[fe80::2%lo]:1,[fe80::2]:1", text), 0);
	assert_string_equal(text, "[fe80::2]:1");
	assert_refused(weft_peer_check(&ring, "[fe80::1%lo]:1"), -EINVAL, "own address");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(list_keeps_its_order_and_loses_blanks_and_duplicates),
		cmocka_unit_test(malformed_list_is_refused_with_its_fault),
		cmocka_unit_test(unknown_name_is_an_error_only_if_nothing_else_remains),
		cmocka_unit_test(address_out_of_reach_fails_the_check_and_is_left_out_of_a_lookup),
		cmocka_unit_test(name_with_many_addresses_leaves_room_for_later_entries),
		cmocka_unit_test(scope_reaches_the_kernel_and_the_user_but_not_the_address_bytes),
		cmocka_unit_test(missing_or_unknown_scope_is_refused),
		cmocka_unit_test(dpdk_link_is_its_own_scope),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
