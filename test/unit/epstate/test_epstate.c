#include <errno.h>

#include "epstate/epstate.h"
#include "test/support/counting_allocator.h"
#include "test/support/seeded.h"

#define LIMIT_MAX 300
#define STEPS 2000

struct trial {
	struct epstate table;
	struct counting_allocator memory;
	uint32_t base;
	uint32_t limit;
	void *entries[LIMIT_MAX];
	unsigned freed_at_step[LIMIT_MAX]; /* 0 if never used */
};

/* The slot that has been free longest, or the limit if there is none. */
static uint32_t
model_choice(const struct trial *trial, bool only_holes)
{
	uint32_t best = trial->limit;

	for (uint32_t slot = 0; slot < trial->limit; slot++) {
		if (trial->entries[slot] || (only_holes && !trial->freed_at_step[slot]))
			continue;
		if (best == trial->limit || trial->freed_at_step[slot] < trial->freed_at_step[best])
			best = slot;
	}
	return best;
}

static void
add(struct trial *trial, void *entry)
{
	uint64_t refusals = trial->memory.refusals;
	uint32_t index = 42;
	int result = epstate_add(&trial->table, entry, &index);
	bool out_of_memory = trial->memory.refusals > refusals;
	uint32_t slot = model_choice(trial, out_of_memory);

	if (slot == trial->limit) {
		assert_int_equal(result, out_of_memory ? -ENOMEM : -ENOSPC);
		assert_int_equal(index, 42);
		return;
	}
	assert_int_equal(result, 0);
	assert_int_equal(index, (uint32_t)(trial->base + slot));
	trial->entries[slot] = entry;
}

static void
check_find(const struct trial *trial, uint32_t slot)
{
	assert_ptr_equal(epstate_find(&trial->table, trial->base + slot),
			 slot < trial->limit ? trial->entries[slot] : NULL);
}

static void
agrees_with_the_model_across_the_wrap_and_without_memory(struct random *random)
{
	static char entries[STEPS];
	struct trial trial = {
		.memory = counting_allocator_make(),
		.base = -(uint32_t)random_size(random, 2 * LIMIT_MAX),
		.limit = random_size(random, LIMIT_MAX),
	};
	unsigned add_percent = 10 + random_below(random, 60);
	unsigned failing_percent = random_below(random, 100);

	epstate_init(&trial.table, trial.base, trial.limit, &trial.memory.allocator);
	assert_int_equal(trial.memory.allocations, 0);
	for (unsigned step = 1; step < STEPS; step++) {
		/* Also just outside the table, on both sides. */
		uint32_t slot = random_below(random, trial.limit + 4) - 2;

		trial.memory.failing = random_percent(random, failing_percent);
		if (random_percent(random, add_percent)) {
			add(&trial, &entries[step]);
		} else {
			epstate_remove(&trial.table, trial.base + slot);
			if (slot < trial.limit && trial.entries[slot]) {
				trial.entries[slot] = NULL;
				trial.freed_at_step[slot] = step;
			}
		}
		check_find(&trial, slot);
		check_find(&trial, random_next(random));
		assert_true(trial.memory.live_bytes <= trial.limit * sizeof(struct epstate_slot));
	}
	for (uint32_t slot = 0; slot <= trial.limit; slot++)
		check_find(&trial, slot);
	epstate_destroy(&trial.table);
	assert_int_equal(trial.memory.live_bytes, 0);
}

static void
grows_to_a_large_limit_in_few_steps(void **state)
{
	const uint32_t limit = 100000;
	struct counting_allocator memory = counting_allocator_make();
	struct epstate table;
	uint32_t index;

	epstate_init(&table, UINT32_MAX - 10, limit, &memory.allocator);
	for (uint32_t i = 0; i < limit; i++)
		assert_int_equal(epstate_add(&table, state, &index), 0);
	assert_int_equal(index, limit - 12);
	assert_int_equal(table.count, limit);
	assert_int_equal(epstate_add(&table, state, &index), -ENOSPC);
	assert_in_range(memory.allocations, 1, 17);
	epstate_destroy(&table);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		seeded_test(agrees_with_the_model_across_the_wrap_and_without_memory, 300),
		cmocka_unit_test(grows_to_a_large_limit_in_few_steps),
	};

	return cmocka_run_group_tests_name("epstate", tests, NULL, NULL);
}
