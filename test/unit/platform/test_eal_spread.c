/* Spreading lcores over the CPUs of made-up machines. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "platform/eal/lcores_spread.h"

#define LCORES_MAX 8
#define CPUS_MAX 32

static cpu_set_t
cpus_of(uint32_t mask)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	for (unsigned cpu = 0; cpu < CPUS_MAX; cpu++)
		if (mask >> cpu & 1)
			CPU_SET(cpu, &cpus);
	return cpus;
}

static struct topology
two_nodes(uint32_t first, uint32_t second)
{
	return (struct topology){ cpus_of(first | second), { cpus_of(first), cpus_of(second) } };
}

static void
assert_spread(struct topology topology, unsigned count, const int *wanted, const uint32_t *masks)
{
	cpu_set_t shares[LCORES_MAX];

	lcores_spread(&topology, wanted, count, shares);
	for (unsigned i = 0; i < count; i++) {
		cpu_set_t expected = cpus_of(masks[i]);

		if (!CPU_EQUAL(&shares[i], &expected))
			fail_msg("lcore %u is not on the CPUs %#x", i, masks[i]);
	}
}

static void
lcores_that_want_no_node_share_all_the_cpus(void **state)
{
	(void)state;
	assert_spread(two_nodes(0x0f, 0xf0), 1, (int[]){ -1 }, (uint32_t[]){ 0xff });
	assert_spread(two_nodes(0x1, 0x4), 3, (int[]){ -1, -1, -1 }, (uint32_t[]){ 1, 4, 1 });
}

static void
lcores_share_the_node_that_they_want_and_the_rest_go_where_there_is_room(void **state)
{
	(void)state;
	assert_spread(two_nodes(0x55, 0xaa), 3, (int[]){ 1, -1, 1 },
		      (uint32_t[]){ 0x0a, 0x55, 0xa0 });
}

static void
a_full_node_overflows_only_while_another_has_a_cpu_to_spare(void **state)
{
	(void)state;
	assert_spread(two_nodes(0x1, 0x6), 5, (int[]){ 1, 1, 1, 1, 1 },
		      (uint32_t[]){ 2, 4, 1, 2, 4 });
}

static void
a_node_that_the_process_may_not_use_is_no_constraint(void **state)
{
	(void)state;
	assert_spread(two_nodes(0xf, 0), 2, (int[]){ 1, 5000 }, (uint32_t[]){ 0x3, 0xc });
}

static void
cpus_have_a_node_only_if_they_are_all_on_it(void **state)
{
	struct topology topology = two_nodes(0x0f, 0xf0);
	cpu_set_t inside = cpus_of(0x30), across = cpus_of(0x18);

	(void)state;
	assert_int_equal(topology_node_of(&topology, &inside), 1);
	assert_int_equal(topology_node_of(&topology, &across), -1);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lcores_that_want_no_node_share_all_the_cpus),
		cmocka_unit_test(
			lcores_share_the_node_that_they_want_and_the_rest_go_where_there_is_room),
		cmocka_unit_test(a_full_node_overflows_only_while_another_has_a_cpu_to_spare),
		cmocka_unit_test(a_node_that_the_process_may_not_use_is_no_constraint),
		cmocka_unit_test(cpus_have_a_node_only_if_they_are_all_on_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
