#include <netinet/in.h>

#include "net/subnet.h"
#include "support/util.h"
#include "test/support/last_error.h"

static void
assert_address(const struct link_address *address, const char *expected)
{
	char text[64];

	link_address_format(address, text, sizeof(text));
	assert_string_equal(text, expected);
}

static void
numeric_addresses_survive_text_and_sockets(void **state)
{
	static const char *const cases[] = { "198.18.0.2:7400", "[2001:db8::2]:65535", "[::]:1" };
	struct link_address address, copy;
	struct sockaddr_in6 sockaddr;

	(void)state;
	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		assert_int_equal(link_address_resolve(cases[i], AF_INET, &address, 1), 1);
		link_address_to_sockaddr(&address, link_address_family(&address), &sockaddr);
		link_address_from_sockaddr(&copy, &sockaddr);
		assert_address(&copy, cases[i]);
		assert_int_equal(link_address_to_sockaddr(&address, AF_INET6, &sockaddr),
				 sizeof(sockaddr));
		link_address_from_sockaddr(&copy, &sockaddr);
		assert_address(&copy, cases[i]);
	}
}

static void
names_pass_the_check_but_mistyped_addresses_do_not(void **state)
{
	static const char *const names[] = { "a:1", "node-7.invalid.:7400", "3com_b.invalid:7400" };
	static const char *const mistakes[] = {
		":1",
		"name",
		"10.1:1",
		"010.0.0.1:1",
		"0x7f000001:1",
		"198.18.0.256:1",
		"1.2.3.4.5:1",
		"2001:db8::2:7400",
		"[2001:db8::2]",
		"[name]:1",
		"a b:1",
		"a..b:1",
		".a:1",
		"udp://a:1",
	};
	struct link_address address;
	char long_name[300];

	(void)state;
	for (size_t i = 0; i < RTE_DIM(names); i++) {
		assert_int_equal(link_address_check(names[i], &address), 1);
		assert_refused(link_address_parse(names[i], &address), -EINVAL, "numeric");
	}
	for (size_t i = 0; i < RTE_DIM(mistakes); i++)
		assert_refused(link_address_check(mistakes[i], &address), -EINVAL, "and a port");
	memset(long_name, 'a', sizeof(long_name));
	memcpy(long_name + sizeof(long_name) - 3, ":1", 3);
	assert_refused(link_address_check(long_name, &address), -EINVAL, "and a port");
}

/* Only a name from the hosts file, so that no query leaves the machine. */
static void
a_name_is_looked_up_and_its_address_checked(void **state)
{
	struct link_address found[LINK_PEER_ADDRESSES_MAX];
	struct subnet subnet;

	(void)state;
	assert_int_equal(link_address_resolve("localhost:7400", AF_INET, found, 1), 1);
	assert_address(found, "127.0.0.1:7400");
	assert_int_equal(subnet_parse("198.18.0.1/24", &subnet), 0);
	assert_int_equal(subnet_check_peer(&subnet, "localhost:7400"), 0);
	assert_refused(subnet_resolve(&subnet, "localhost:7400", found), -EINVAL, "loopback");
}

static void
a_local_address_may_be_bare_but_a_subnet_may_not(void **state)
{
	struct link_address address;
	struct subnet subnet;

	(void)state;
	assert_int_equal(link_address_parse_local("0.0.0.0", &address), 0);
	assert_true(link_address_is_any(&address));
	assert_int_equal(link_address_parse_local("2001:db8::1/128", &address), 128);
	assert_refused(subnet_parse("2001:db8::1", &subnet), -EINVAL, "2001:db8::1/64");
	assert_refused(subnet_parse("2001:db8::1/129", &subnet), -EINVAL, "1 to 128");
	assert_refused(subnet_parse("ff02::1/64", &subnet), -EINVAL, "a host's address");
	assert_refused(subnet_parse("::/64", &subnet), -EINVAL, "a host's address");
}

static void
the_next_hop_follows_the_prefix_and_the_gateway(void **state)
{
	static const struct {
		const char *own, *gateway, *peer, *next_hop;
	} cases[] = {
		{ "198.18.0.1/23", NULL, "198.18.0.255:1", "198.18.0.255:1" },
		{ "198.18.0.1/23", NULL, "198.18.2.1:1", NULL },
		{ "198.18.0.1/23", "198.18.1.254", "198.18.2.1:1", "198.18.1.254:0" },
		{ "198.18.0.1/23", "198.18.1.254", "198.18.1.255:1", NULL },
		{ "198.18.0.1/23", "198.18.1.254", "224.0.0.1:1", NULL },
		{ "198.18.0.1/23", "198.18.1.254", "[2001:db8::2]:1", NULL },
		{ "198.18.0.1/32", "198.19.0.1", "198.18.0.2:1", "198.19.0.1:0" },
		{ "2001:db8::1/61", NULL, "[2001:db8:0:7::1]:1", "[2001:db8:0:7::1]:1" },
		{ "2001:db8::1/61", NULL, "[2001:db8:0:8::1]:1", NULL },
		{ "2001:db8::1/128", "fe80::1", "[2001:db8::2]:1", "[fe80::1]:0" },
		{ "2001:db8::1/64", "fe80::1", "198.18.0.2:1", NULL },
	};

	(void)state;
	for (size_t i = 0; i < RTE_DIM(cases); i++) {
		struct link_address peer[LINK_PEER_ADDRESSES_MAX];
		struct subnet subnet;

		assert_int_equal(subnet_parse(cases[i].own, &subnet), 0);
		assert_int_equal(subnet_set_gateway(&subnet, cases[i].gateway), 0);
		assert_int_equal(subnet_resolve(&subnet, cases[i].peer, peer),
				 cases[i].next_hop ? 1 : -EINVAL);
		if (cases[i].next_hop)
			assert_address(subnet_next_hop(&subnet, peer), cases[i].next_hop);
	}
}

static void
a_gateway_must_be_a_neighbour(void **state)
{
	static const char *const cases[][2] = {
		{ "198.18.1.1", "outside" },
		{ "198.18.0.1", "own address" },
		{ "198.18.0.255", "broadcast" },
		{ "fe80::1", "is IPv6" },
		{ "198.18.0.2/24", "router's address" },
		{ "", "router's address" },
	};
	struct subnet subnet;

	(void)state;
	assert_int_equal(subnet_parse("198.18.0.1/24", &subnet), 0);
	for (size_t i = 0; i < RTE_DIM(cases); i++)
		assert_refused(subnet_set_gateway(&subnet, cases[i][0]), -EINVAL, cases[i][1]);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numeric_addresses_survive_text_and_sockets),
		cmocka_unit_test(names_pass_the_check_but_mistyped_addresses_do_not),
		cmocka_unit_test(a_name_is_looked_up_and_its_address_checked),
		cmocka_unit_test(a_local_address_may_be_bare_but_a_subnet_may_not),
		cmocka_unit_test(the_next_hop_follows_the_prefix_and_the_gateway),
		cmocka_unit_test(a_gateway_must_be_a_neighbour),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
