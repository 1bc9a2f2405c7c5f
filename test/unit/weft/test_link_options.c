#include <math.h>

#include <weft_eal.h>

#include "test/support/last_error.h"

#define SIZE .size = sizeof(struct weft_link_options)
#define RING SIZE, .driver = "ring", .name = "a", .peer = "b"
#define ETHDEV SIZE, .driver = "ethdev", .address = "198.18.0.1/24"
#define FAULTS(...) \
	&(struct weft_impairment) \
	{ \
		sizeof(struct weft_impairment), __VA_ARGS__ \
	}

static void
good_options_pass_without_an_eal(void **state)
{
	const struct weft_link_options cases[] = {
		{ RING, .address = "198.18.0.1/24", .mtu = 1228 },
		{ RING, .address = "198.18.0.0/31", .mtu = 16412, .impairment = FAULTS(.loss = 1) },
		{ ETHDEV, .device = "0000:3b:00.0", .name = "any", .mtu = 9000 },
		{ RING },
		{ ETHDEV, .device = "net_memif0" },
		{ ETHDEV,
		  .device = "net_memif0,role=server,socket=/tmp/x.sock,socket-abstract=no,id=3,"
			    "bsize=4096,rsize=11,secret=abc,mac=02:00:00:00:00:01,zero-copy=no" },
	};

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
		assert_int_equal(weft_link_check(&cases[i], NULL), 0);
	assert_int_equal(weft_eal_lcores(NULL, 0), 0);
}

static void
a_bad_option_is_named_with_what_was_expected(void **state)
{
	const struct {
		struct weft_link_options options;
		const char *member, *words;
	} cases[] = {
		{ { 0 }, "size", "size" },
		{ { SIZE }, "driver", "\"ethdev\", \"ring\", \"shared\", \"shm\" or \"socket\"" },
		{ { SIZE, "socket", "224.0.0.1" }, "address", "a host's address" },
		{ { SIZE, "socket", "::1", .mtu = 1279 }, "mtu", "at least 1280" },
		{ { SIZE, "socket", .gateway = "198.18.0.1" }, "gateway", "kernel's routes" },
		{ { SIZE, "socket", .vlan = 5 }, "vlan", "VLAN interface" },
		{ { SIZE, "socket", .workers = 129 }, "workers", "1 to 128" },
		{ { SIZE, "socket", .dscp = { 0, 65 } }, "dscp", "at most 63" },
		{ { SIZE, .driver = "rings" }, "driver", "not \"rings\"" },
		{ { RING, .vlan = 7 }, "address", "198.18.0.1/24" },
		{ { RING, .address = "198.18.0.1" }, "address", "prefix length" },
		{ { RING, .address = "198.18.0.256/24" }, "address", "IPv4 address" },
		{ { RING, .address = "198.18.0.1/33" }, "address", "1 to 32" },
		{ { RING, .address = "198.18.0.1/" }, "address", "1 to 32" },
		{ { RING, .address = "198.18.0.0/24" }, "address", "a host's address" },
		{ { RING, .address = "198.18.0.255/24" }, "address", "a host's address" },
		{ { RING, .address = "224.0.0.1/24" }, "address", "a host's address" },
		{ { RING, .address = "2001:db8::1/64", .mtu = 1279 }, "mtu", "1280 for IPv6" },
		{ { RING, .address = "198.18.0.1/24", .gateway = "198.18.1.1" },
		  "gateway",
		  "outside" },
		{ { RING, .address = "198.18.0.1/24", .mtu = 1227 }, "mtu", "1228 to 16412" },
		{ { RING, .address = "198.18.0.1/24", .mtu = 16413 }, "mtu", "1228 to 16412" },
		{ { RING, .address = "198.18.0.1/24", .device = "x" }, "device", "no device" },
		{ { SIZE, "ring", "198.18.0.1/24", .peer = "b" }, "name", "this end" },
		{ { SIZE, "ring", "198.18.0.1/24", .name = "a" }, "peer", "other end" },
		{ { SIZE, "ring", "198.18.0.1/24", .name = "a", .peer = "a" },
		  "peer",
		  "other end" },
		{ { ETHDEV }, "device", "expected a device" },
		{ { ETHDEV, .device = ",role=server" }, "device", "expected a device" },
		{ { ETHDEV, .device = "x", .peer = "b" }, "peer", "only a ring" },
		{ { ETHDEV, .device = "net_memif0", .mtu = 9000 }, "mtu", "at most 1500" },
		{ { ETHDEV, .device = "net_memif0,rol=server" }, "device", "\"rol\"" },
		{ { ETHDEV, .device = "net_memif0,role=both" }, "device", "server or client" },
		{ { ETHDEV, .device = "net_memif0,server" }, "device", "key=value" },
		{ { ETHDEV, .device = "net_memif0,bsize=1024" }, "device", "room for the MTU" },
		{ { ETHDEV, .device = "net_memif0,zero-copy=yes" }, "device", "not support" },
		{ { ETHDEV, .device = "x", .impairment = FAULTS(.loss = 1.5) }, "loss", "0 to 1" },
		{ { ETHDEV, .device = "x", .impairment = FAULTS(.corrupt = NAN) },
		  "corrupt",
		  "0 to 1" },
	};

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		const char *member = NULL;
		struct weft_link *link;

		assert_refused(weft_link_check(&cases[i].options, &member), -EINVAL,
			       cases[i].words);
		assert_string_equal(member, cases[i].member);
		assert_refused(weft_link_open(&cases[i].options, &link), -EINVAL, cases[i].words);
	}
	assert_int_equal(weft_eal_lcores(NULL, 0), 0);
}

static void
a_peer_must_be_another_host_on_the_subnet_with_a_port(void **state)
{
	static const struct weft_link_options options = { RING, .address = "198.18.0.1/24" };
	static const char *const cases[][2] = {
		{ "198.18.0.2", "and a port" },
		{ "198.18.0.256:7400", "and a port" },
		{ "", "and a port" },
		{ "198.18.0.2:", "1 to 65535" },
		{ "198.18.0.2:0", "1 to 65535" },
		{ "198.18.0.2:65536", "1 to 65535" },
		{ "198.18.0.2:-1", "1 to 65535" },
		{ "198.18.0.2:74x", "1 to 65535" },
		{ "198.18.1.2:7400", "198.18.0.1/24, but \"198.18.1.2:7400\" is outside" },
		{ "[2001:db8::1]:7400", "is IPv6" },
		{ "198.18.0.1:7400", "own address" },
		{ "198.18.0.255:7400", "broadcast" },
	};

	(void)state;
	assert_int_equal(weft_peer_check(&options, "198.18.0.254:65535"), 0);
	assert_int_equal(weft_peer_check(&options, "never-looked-up.invalid:7400"), 0);
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
		assert_refused(weft_peer_check(&options, cases[i][0]), -EINVAL, cases[i][1]);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(good_options_pass_without_an_eal),
		cmocka_unit_test(a_bad_option_is_named_with_what_was_expected),
		cmocka_unit_test(a_peer_must_be_another_host_on_the_subnet_with_a_port),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
