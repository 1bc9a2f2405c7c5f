#include "engine/deadlines.h"

#include "test/support/counting_allocator.h"
#include "test/support/seeded.h"

#define TIMERS 700

static uint64_t
least_of(const uint64_t *model, uint32_t count)
{
	uint64_t least_ns = NEVER;

	for (uint32_t i = 0; i < count; i++)
		least_ns = MIN(least_ns, model[i]);
	return least_ns;
}

static void
timers_fire_once_and_on_time_while_the_tree_grows(struct random *random)
{
	struct counting_allocator memory = counting_allocator_make();
	uint64_t now_ns = random_size(random, UINT64_C(1) << 62);
	struct deadlines deadlines = { 0 };
	uint64_t model[TIMERS];
	uint32_t count = 0;

	for (unsigned step = 0; step < 2000; step++) {
		if (count < TIMERS && (!count || random_percent(random, 40)))
			model[count++] = NEVER;
		assert_int_equal(deadlines_reserve(&deadlines, count, &memory.allocator), 0);

		uint32_t timer = random_below(random, count);

		model[timer] =
			random_percent(random, 20)
				? NEVER
				: now_ns - MIN(now_ns, 500) + random_size(random, 4000 * SECOND_NS);
		deadlines_set(&deadlines, timer, model[timer]);
		assert_true(deadlines_bound_ns(&deadlines) <= least_of(model, count));
		if (random_percent(random, 10))
			assert_int_equal(deadlines_earliest_ns(&deadlines), least_of(model, count));
		now_ns += random_size(random, random_percent(random, 2) ? 5000 * SECOND_NS : MS_NS);
		while ((timer = deadlines_find_due(&deadlines, now_ns)) != DEADLINES_NONE) {
			assert_true(timer < count && model[timer] <= now_ns);
			deadlines_set(&deadlines, timer, model[timer] = NEVER);
		}
		assert_true(least_of(model, count) > now_ns);
		assert_true(deadlines_bound_ns(&deadlines) > now_ns);
	}
	deadlines_destroy(&deadlines, &memory.allocator);
	assert_int_equal(memory.live_bytes, 0);
}

/* A worker that is behind fires only some timers, and those are soon due again. */
static void
no_overdue_timer_is_starved(struct random *random)
{
	struct counting_allocator memory = counting_allocator_make();
	struct deadlines deadlines = { 0 };

	assert_int_equal(deadlines_reserve(&deadlines, TIMERS, &memory.allocator), 0);
	for (uint32_t timer = 0; timer < TIMERS; timer++)
		deadlines_set(&deadlines, timer, random_below(random, SECOND_NS));
	for (uint64_t now_ns = SECOND_NS; now_ns < SECOND_NS + 2 * TIMERS; now_ns++)
		deadlines_set(&deadlines, deadlines_find_due(&deadlines, now_ns), now_ns);
	assert_true(deadlines_earliest_ns(&deadlines) >= SECOND_NS);
	deadlines_destroy(&deadlines, &memory.allocator);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		seeded_test(timers_fire_once_and_on_time_while_the_tree_grows, 100),
		seeded_test(no_overdue_timer_is_starved, 10),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
