#include <errno.h>

#include "test/support/counting_allocator.h"
#include "test/support/seeded.h"
#include "window/window.h"

#define STEPS 1500

/* The model counts from the first number in 64 bits, so it knows nothing of wrapping. */
struct trial {
	struct window window;
	struct counting_allocator memory;
	uint32_t first;
	uint64_t next;
	uint64_t end;
	bool held[4 * WINDOW_SPAN];
};

static struct trial trial;

static void
start(uint32_t first)
{
	memset(&trial, 0, sizeof(trial));
	trial.memory = counting_allocator_make();
	trial.first = first;
	window_init(&trial.window, first);
}

static void *
item_for(uint64_t number)
{
	return &trial.held[number];
}

static enum window_verdict
model_verdict(int64_t ahead)
{
	if (ahead >= WINDOW_SPAN)
		return WINDOW_OUTSIDE;
	if (ahead < 0 || trial.held[trial.next + ahead])
		return WINDOW_DUPLICATE;
	return ahead == 0 ? WINDOW_NEXT : WINDOW_EARLY;
}

static void
pass_next(void)
{
	window_advance(&trial.window);
	for (trial.next++; trial.held[trial.next]; trial.next++)
		assert_ptr_equal(window_pop(&trial.window), item_for(trial.next));
	assert_null(window_pop(&trial.window));
}

static void
hold(uint64_t number)
{
	uint64_t refusals = trial.memory.refusals;
	int result = window_store(&trial.window, trial.first + number, item_for(number),
				  &trial.memory.allocator);

	assert_int_equal(result, trial.memory.refusals > refusals ? -ENOMEM : 0);
	trial.held[number] = result == 0;
	if (result == 0 && number >= trial.end)
		trial.end = number + 1;
}

static void
arrive(int64_t ahead)
{
	enum window_verdict verdict = model_verdict(ahead);

	assert_int_equal(window_classify(&trial.window, trial.first + trial.next + ahead), verdict);
	if (verdict == WINDOW_NEXT)
		pass_next();
	else if (verdict == WINDOW_EARLY)
		hold(trial.next + ahead);
}

static void
check_ranges(unsigned capacity)
{
	static struct window_range ranges[WINDOW_SPAN / 2];
	unsigned count = window_ranges(&trial.window, 0, ranges, capacity);
	unsigned expected = 0;

	for (uint64_t number = trial.next; number < trial.end && expected < capacity; number++) {
		if (!trial.held[number])
			continue;
		assert_true(expected < count);
		assert_int_equal(ranges[expected].start, number - trial.next);
		while (trial.held[number])
			number++;
		assert_int_equal(ranges[expected++].end, number - trial.next);
	}
	assert_int_equal(count, expected);
}

static void
check_highest_ranges(unsigned count)
{
	uint64_t from = trial.end > trial.next ? trial.end : trial.next;

	for (unsigned found = 0; found < count && from > trial.next; found++) {
		while (from > trial.next && !trial.held[from - 1])
			from--;
		while (from > trial.next && trial.held[from - 1])
			from--;
	}
	assert_int_equal(window_highest_ranges(&trial.window, count), from - trial.next);
}

static void
evict(void)
{
	if (trial.end <= trial.next) {
		assert_null(window_evict(&trial.window));
		return;
	}
	assert_ptr_equal(window_evict(&trial.window), item_for(trial.end - 1));
	trial.held[trial.end - 1] = false;
	while (trial.end > trial.next && !trial.held[trial.end - 1])
		trial.end--;
}

static void
take_down(void)
{
	while (trial.end > trial.next)
		evict();
	assert_null(window_evict(&trial.window));
	window_trim(&trial.window, &trial.memory.allocator);
	assert_int_equal(trial.memory.live_bytes, 0);
}

static void
compare_with_the_model(struct random *random, uint64_t spread)
{
	start(-(uint32_t)random_size(random, 2 * STEPS));
	for (unsigned step = 0; step < STEPS && trial.next < 2 * WINDOW_SPAN; step++) {
		unsigned action = random_below(random, 100);
		int64_t ahead = (int64_t)random_below(random, spread) - (int64_t)spread / 8;

		trial.memory.failing = random_percent(random, 30);
		if (action < 25)
			arrive(0);
		else if (action < 80)
			arrive(ahead);
		else if (action < 85)
			for (unsigned run = random_size(random, 200); run > 0; run--)
				arrive(ahead++);
		else if (action < 90)
			evict();
		else if (action < 93)
			window_trim(&trial.window, &trial.memory.allocator);
		else if (action < 96)
			check_highest_ranges(random_size(random, 200));
		else
			check_ranges(random_size(random, WINDOW_SPAN / 2));
	}
	take_down();
}

static void
agrees_with_the_model_across_the_wrap_and_without_memory(struct random *random)
{
	compare_with_the_model(random, 2 + random_size(random, 65536));
}

/* The model's time grows with the spread, so few seeds use the whole span. */
static void
agrees_with_the_model_over_the_whole_span(struct random *random)
{
	compare_with_the_model(random, WINDOW_SPAN + random_below(random, WINDOW_SPAN));
}

static void
in_order_traffic_allocates_nothing(void **state)
{
	(void)state;
	start(UINT32_MAX - 500);
	for (unsigned i = 0; i < 1000; i++)
		arrive(0);
	assert_int_equal(trial.window.next, 499);
	assert_int_equal(trial.memory.allocations, 0);
}

static void
tells_old_from_far_ahead_at_the_limits(void **state)
{
	(void)state;
	start(UINT32_MAX);
	arrive(INT32_MIN);
	arrive(-1);
	arrive(WINDOW_SPAN - 1);
	arrive(WINDOW_SPAN - 1);
	arrive(WINDOW_SPAN);
	arrive(INT32_MAX);
	take_down();
}

static void
a_full_window_is_released_in_order(void **state)
{
	(void)state;
	start(UINT32_MAX - 12345);
	for (unsigned ahead = 1; ahead < WINDOW_SPAN; ahead += 2)
		arrive(ahead);
	check_ranges(WINDOW_SPAN / 2);
	for (unsigned ahead = 2; ahead < WINDOW_SPAN; ahead += 2)
		arrive(ahead);
	check_ranges(WINDOW_SPAN / 2);
	check_highest_ranges(1);
	check_highest_ranges(2);
	arrive(0);
	assert_int_equal(trial.next, WINDOW_SPAN);
	take_down();
}

static void
a_next_number_that_waits_to_be_popped_is_a_duplicate(void **state)
{
	(void)state;
	start(7);
	arrive(1);
	window_advance(&trial.window);
	trial.next++;
	assert_int_equal(window_classify(&trial.window, 8), WINDOW_DUPLICATE);
	check_ranges(1);
	take_down();
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		seeded_test(agrees_with_the_model_across_the_wrap_and_without_memory, 200),
		seeded_test(agrees_with_the_model_over_the_whole_span, 4),
		cmocka_unit_test(in_order_traffic_allocates_nothing),
		cmocka_unit_test(tells_old_from_far_ahead_at_the_limits),
		cmocka_unit_test(a_full_window_is_released_in_order),
		cmocka_unit_test(a_next_number_that_waits_to_be_popped_is_a_duplicate),
	};

	return cmocka_run_group_tests_name("window", tests, NULL, NULL);
}
