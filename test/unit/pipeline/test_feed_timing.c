#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "pipeline/stages/tap/feed_timing.h"

#define RECORDED_START_NS (1700000000 * SECOND_NS)
#define START_NS (5 * SECOND_NS)
#define HOUR_NS (3600 * SECOND_NS)
#define GAP_NS (10 * MS_NS)

static void
a_backlog_leaves_at_twice_its_pace_and_a_live_feed_at_once(void **state)
{
	struct catch_up catch_up = { 0 };
	uint64_t now_ns = START_NS + 30 * GAP_NS;

	(void)state;
	for (uint64_t i = 0; i < 200; i++) {
		uint64_t arrival_ns = START_NS + i * GAP_NS;

		now_ns = MAX(now_ns, arrival_ns);
		now_ns = MAX(now_ns, catch_up_advance(&catch_up, RECORDED_START_NS + i * GAP_NS, 2,
						      now_ns));
		if (i > 0)
			assert_int_equal(now_ns, MAX(arrival_ns, START_NS + (60 + i) * GAP_NS / 2 -
									 CATCH_UP_SLACK_NS));
	}
}

static void
a_clock_that_is_set_holds_a_feed_for_a_second_at_most(void **state)
{
	struct catch_up catch_up = { 0 };

	(void)state;
	catch_up_advance(&catch_up, RECORDED_START_NS, 2, START_NS);
	assert_in_range(catch_up_advance(&catch_up, RECORDED_START_NS - HOUR_NS, 2, START_NS), 0,
			START_NS);
	assert_in_range(catch_up_advance(&catch_up, RECORDED_START_NS, 2, START_NS), START_NS,
			START_NS + SECOND_NS);
}

/* Returns how far the estimate strays from the true least transit time, after the first second. */
static int64_t
worst_error_ns(int64_t drift_ppm, int64_t step_ns, uint64_t duration_ns)
{
	struct transit transit = { 0 };
	int64_t worst_ns = 0;
	uint64_t now_ns = 0;
	unsigned seed = 1;

	for (uint64_t sent_ns = 0; sent_ns < duration_ns; sent_ns += GAP_NS) {
		int64_t off_ns = (int64_t)(sent_ns / 1000000) * drift_ppm +
				 (sent_ns >= duration_ns / 2 ? step_ns : 0);
		/* The first waits for the connect. Most later ones queue for up to 5 ms. */
		uint64_t wait_ns = sent_ns == 0 ? 500 * MS_NS : rand_r(&seed) % 10 * 5 * MS_NS / 9;

		now_ns = MAX(now_ns, START_NS + sent_ns + wait_ns);
		transit_sample(&transit, RECORDED_START_NS + sent_ns + (uint64_t)off_ns, now_ns);

		int64_t error_ns =
			(int64_t)(transit_arrival_ns(&transit, transit.clock.elapsed_ns) -
				  START_NS - sent_ns);

		if (sent_ns > SECOND_NS)
			worst_ns = MAX(worst_ns, llabs(error_ns));
	}
	return worst_ns;
}

static void
the_transit_time_follows_a_drifting_clock_for_a_day(void **state)
{
	(void)state;
	for (int64_t drift_ppm = -300; drift_ppm <= 300; drift_ppm += 300)
		assert_in_range(worst_error_ns(drift_ppm, 0, 24 * HOUR_NS), 0, MS_NS);
}

static void
a_clock_that_is_set_moves_the_transit_time_by_a_gap_at_most(void **state)
{
	(void)state;
	assert_in_range(worst_error_ns(0, HOUR_NS, HOUR_NS), 0, GAP_NS);
	assert_in_range(worst_error_ns(0, -(int64_t)HOUR_NS, HOUR_NS), 0, GAP_NS);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_backlog_leaves_at_twice_its_pace_and_a_live_feed_at_once),
		cmocka_unit_test(a_clock_that_is_set_holds_a_feed_for_a_second_at_most),
		cmocka_unit_test(the_transit_time_follows_a_drifting_clock_for_a_day),
		cmocka_unit_test(a_clock_that_is_set_moves_the_transit_time_by_a_gap_at_most),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
