#include "engine/wheel.h"
#include "test/support/seeded.h"

#define TIMERS 64
#define TICK_NS (1u << WHEEL_TICK_BITS)

static void
timers_fire_once_never_early_and_within_a_tick(struct random *random)
{
	uint64_t now_ns = random_size(random, UINT64_C(1) << 62);
	struct timer timers[TIMERS];
	uint64_t model[TIMERS];
	struct wheel wheel;

	wheel_init(&wheel, now_ns);
	for (unsigned i = 0; i < TIMERS; i++)
		model[i] = timers[i].deadline_ns = NEVER;
	for (unsigned step = 0; step < 2000; step++) {
		unsigned chosen = random_below(random, TIMERS);

		if (random_percent(random, 20)) {
			wheel_cancel(&timers[chosen]);
			model[chosen] = NEVER;
		} else {
			model[chosen] =
				now_ns - MIN(now_ns, 500) + random_size(random, 4000 * SECOND_NS);
			wheel_arm(&wheel, &timers[chosen], model[chosen]);
		}
		now_ns += random_size(random, random_percent(random, 2) ? 5000 * SECOND_NS : MS_NS);
		for (struct timer *timer;
		     now_ns >= wheel.next_ns && (timer = wheel_expire(&wheel, now_ns));) {
			assert_true(model[timer - timers] <= now_ns);
			model[timer - timers] = NEVER;
		}
		for (unsigned i = 0; i < TIMERS; i++)
			assert_true(model[i] == NEVER || model[i] + TICK_NS > now_ns);
	}
}

static void
distant_timer_wakes_the_wheel_once_a_level_at_most(void **state __rte_unused)
{
	struct timer timer = { .deadline_ns = NEVER };
	unsigned wakes = 1;
	struct wheel wheel;

	wheel_init(&wheel, 12345);
	wheel_arm(&wheel, &timer, 3600 * SECOND_NS);
	for (uint64_t now_ns = 20000; !wheel_expire(&wheel, now_ns); now_ns = wheel.next_ns)
		wakes++;
	assert_in_range(wakes, 2, WHEEL_LEVELS);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		seeded_test(timers_fire_once_never_early_and_within_a_tick, 200),
		cmocka_unit_test(distant_timer_wakes_the_wheel_once_a_level_at_most),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
