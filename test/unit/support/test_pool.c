#include <sys/param.h>

#include <rte_common.h>

#include "support/pool.h"
#include "support/units.h"
#include "test/support/counting_allocator.h"
#include "test/support/seeded.h"

static void
block_is_at_most_a_quarter_larger_than_asked(struct random *random)
{
	size_t bytes = random_size(random, UINT64_C(1) << 32);
	unsigned size_class = pool_class(bytes);

	assert_true(size_class < POOL_CLASSES);
	assert_in_range(pool_class_bytes(size_class), bytes, MAX(64, bytes + bytes / 4));
	assert_int_equal(pool_class(pool_class_bytes(size_class)), size_class);
}

static void
repeated_sizes_stop_reaching_the_allocator(void **state __rte_unused)
{
	struct counting_allocator memory = counting_allocator_make();
	struct pool pool;

	pool_init(&pool, &memory.allocator, 64 * MIB);
	for (unsigned round = 0; round < 10; round++) {
		void *small = pool_allocate(&pool, 100);
		void *large = pool_allocate(&pool, 100000);

		pool_release(&pool, small, 100);
		pool_release(&pool, large, 100000);
	}
	assert_int_equal(memory.allocations, 2);
	pool_drain(&pool);
	assert_int_equal(memory.live_bytes, 0);
}

static void
changing_sizes_do_not_pile_up_spare_blocks(void **state __rte_unused)
{
	struct counting_allocator memory = counting_allocator_make();
	struct pool pool;

	pool_init(&pool, &memory.allocator, 64 * MIB);
	for (size_t bytes = MIB; bytes <= 32 * MIB; bytes += MIB) {
		pool_release(&pool, pool_allocate(&pool, bytes), bytes);
		assert_true(memory.live_bytes <= 96 * MIB);
	}
	pool_drain(&pool);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		seeded_test(block_is_at_most_a_quarter_larger_than_asked, 100000),
		cmocka_unit_test(repeated_sizes_stop_reaching_the_allocator),
		cmocka_unit_test(changing_sizes_do_not_pile_up_spare_blocks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
