#include <errno.h>

#include "support/sized.h"
#include "support/util.h"
#include "test/support/seeded.h"

struct older {
	size_t size;
	uint64_t first;
};

struct newer {
	size_t size;
	uint64_t first;
	uint64_t second;
};

static void
older_caller_gets_defaults_and_is_not_overrun(void **state __rte_unused)
{
	struct older theirs = { sizeof(theirs), 7 };
	struct newer ours = { 1, 1, 1 };

	assert_int_equal(options_read(&ours, sizeof(ours), &theirs), 0);
	assert_true(ours.first == 7 && ours.second == 0);
	ours = (struct newer){ 0, 8, 9 };
	assert_int_equal(options_write(&theirs, &ours, sizeof(ours)), 0);
	assert_true(theirs.size == sizeof(theirs) && theirs.first == 8);
}

static void
newer_caller_is_refused_only_for_a_member_that_it_uses(void **state __rte_unused)
{
	struct newer theirs = { sizeof(theirs), 7, 0 };
	struct older ours;

	assert_int_equal(options_read(&ours, sizeof(ours), &theirs), 0);
	theirs.second = 1;
	assert_int_equal(options_read(&ours, sizeof(ours), &theirs), -EINVAL);
}

static void
unset_size_is_refused(void **state __rte_unused)
{
	struct older theirs = { 0, 7 };
	struct older ours;

	assert_int_equal(options_read(&ours, sizeof(ours), &theirs), -EINVAL);
	assert_int_equal(options_write(&theirs, &ours, sizeof(ours)), -EINVAL);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(older_caller_gets_defaults_and_is_not_overrun),
		cmocka_unit_test(newer_caller_is_refused_only_for_a_member_that_it_uses),
		cmocka_unit_test(unset_size_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
