#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "pipeline/stages/shared/pattern.h"

#define LONG_BYTES (3 * PATTERN_PERIOD + 5)

static void
equal_messages_visit_every_start_before_one_comes_again(void **state)
{
	static const uint32_t sizes[] = { 0, 64, PATTERN_PERIOD - 1, PATTERN_PERIOD, 1 << 20 };

	(void)state;
	for (size_t i = 0; i < sizeof(sizes) / sizeof(sizes[0]); i++) {
		uint32_t start = 0;
		uint32_t count = 0;

		do {
			start = pattern_next_start(start, sizes[i]);
			assert_in_range(start, 0, PATTERN_PERIOD - 1);
			assert_in_range(++count, 1, PATTERN_PERIOD);
		} while (start != 0);
		assert_int_equal(count, PATTERN_PERIOD);
	}
}

static void
one_changed_byte_is_found_wherever_it_is(void **state)
{
	static const size_t places[] = { 0, PATTERN_PERIOD - 1, PATTERN_PERIOD, LONG_BYTES - 1 };
	const uint32_t start = PATTERN_PERIOD - 1;
	uint8_t *expected = pattern_create(PATTERN_PERIOD);
	uint8_t *made = pattern_create(LONG_BYTES);

	(void)state;
	assert_int_equal(pattern_match(expected, start, made + start, LONG_BYTES), LONG_BYTES);
	for (size_t i = 0; i < sizeof(places) / sizeof(places[0]); i++) {
		made[start + places[i]] ^= 1;
		assert_int_equal(pattern_match(expected, start, made + start, LONG_BYTES),
				 places[i]);
		made[start + places[i]] ^= 1;
	}
	free(made);
	free(expected);
}

static void
no_other_window_passes_for_the_first(void **state)
{
	uint8_t *pattern = pattern_create(PATTERN_PERIOD);

	(void)state;
	for (uint32_t start = 1; start < PATTERN_PERIOD; start++)
		assert_in_range(pattern_match(pattern, 0, pattern + start, 4), 0, 3);
	free(pattern);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(equal_messages_visit_every_start_before_one_comes_again),
		cmocka_unit_test(one_changed_byte_is_found_wherever_it_is),
		cmocka_unit_test(no_other_window_passes_for_the_first),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
