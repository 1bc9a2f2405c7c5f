#include <errno.h>

#include "link/prefix.h"
#include "test/support/seeded.h"

static bool
holds(const char *text, const char *peer)
{
	struct link_address address;
	struct link_prefix prefix;

	assert_int_equal(link_prefix_parse(text, &prefix), 0);
	assert_int_equal(link_address_parse(peer, &address), 0);
	return link_prefix_holds(&prefix, &address);
}

static void
prefix_holds_its_own_addresses_and_family(void **state)
{
	(void)state;
	assert_true(holds("198.18.0.0/15", "198.19.255.255:1"));
	assert_false(holds("198.18.0.0/15", "198.20.0.0:1"));
	assert_true(holds("0.0.0.0/0", "198.18.0.1:1"));
	assert_false(holds("0.0.0.0/0", "[2001:db8::1]:1"));
	assert_true(holds("2001:db8::/33", "[2001:db8:7fff::1]:1"));
	assert_false(holds("2001:db8::/33", "[2001:db8:8000::1]:1"));
	assert_false(holds("::/0", "198.18.0.1:1"));
	assert_false(holds("::1", "[::2]:1"));
}

static void
link_local_prefix_holds_any_scope_unless_it_names_one(void **state)
{
	struct link_address elsewhere;
	struct link_prefix prefix;

	(void)state;
	assert_true(holds("fe80::/64", "[fe80::1%lo]:1"));
	assert_true(holds("fe80::1", "[fe80::1%lo]:1"));
	assert_true(holds("fe80::%lo/64", "[fe80::1%lo]:1"));
	assert_false(holds("fe80::2%lo", "[fe80::1%lo]:1"));
	assert_int_equal(link_prefix_parse("fe80::1%lo", &prefix), 0);
	assert_int_equal(link_address_parse("[fe80::1]:1", &elsewhere), 0);
	link_address_set_scope(&elsewhere, prefix.scope + 1);
	assert_false(link_prefix_holds(&prefix, &elsewhere));
}

static void
doubtful_prefix_is_refused(void **state)
{
	static const char *const texts[] = { "",
					     "host",
					     "198.18.0.1/24",
					     "198.18.0.0/33",
					     "198.18.0.0/",
					     "198.18.0.0/-1",
					     "198.18.0.0/24x",
					     "::/129",
					     "198.18.0",
					     "198.18.0.1:7400" };
	struct link_prefix prefix;

	(void)state;
	for (size_t i = 0; i < sizeof(texts) / sizeof(*texts); i++)
		assert_int_equal(link_prefix_parse(texts[i], &prefix), -EINVAL);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(prefix_holds_its_own_addresses_and_family),
		cmocka_unit_test(link_local_prefix_holds_any_scope_unless_it_names_one),
		cmocka_unit_test(doubtful_prefix_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
