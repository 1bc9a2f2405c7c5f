/* SACK ranges from a window to the wire and back, against a plain list of what is held. */
#include "test/support/counting_allocator.h"
#include "test/support/seeded.h"
#include "transport/wire/sack.h"

#define HELD_RANGES_MAX 600

static struct trial {
	struct receive_flow flow;
	struct counting_allocator memory;
	struct window_range held[HELD_RANGES_MAX];
	unsigned count;
} trial;

static void
start(uint32_t next)
{
	trial = (struct trial){ .flow.sack_from = next, .memory = counting_allocator_make() };
	window_init(&trial.flow.window, next);
}

static void
hold(uint32_t from, uint32_t to)
{
	struct window *window = &trial.flow.window;

	trial.held[trial.count++] = (struct window_range){ from, to };
	for (uint32_t offset = from; offset < to; offset++)
		if (window_store(window, window->next + offset, &trial, &trial.memory.allocator))
			fail();
}

static void
take_down(void)
{
	while (window_evict(&trial.flow.window))
		continue;
	window_trim(&trial.flow.window, &trial.memory.allocator);
	assert_int_equal(trial.memory.live_bytes, 0);
}

/* Mostly short, and otherwise at or next to a length that needs one more bridge. */
static uint32_t
random_step(struct random *random, unsigned long_percent)
{
	if (!random_percent(random, long_percent))
		return 1 + random_below(random, 70);
	return (1 + random_below(random, 2)) * SACK_STEP_MAX - 1 + random_below(random, 3);
}

static void
hold_at_random(struct random *random)
{
	unsigned wanted = 1 + random_below(random, HELD_RANGES_MAX);
	unsigned long_percent = random_size(random, 20);

	start(-(uint32_t)random_size(random, WINDOW_SPAN));
	for (uint32_t end = 0; trial.count < wanted;) {
		uint32_t from = end + random_step(random, long_percent);

		end = from + random_step(random, long_percent);
		if (end > WINDOW_SPAN)
			break;
		hold(from, end);
	}
}

static void
check_offset(const struct sack *sack, uint32_t offset, bool is_held)
{
	assert_int_equal(sack_covers(sack, offset), is_held && sack_speaks_of(sack, offset));
}

/* Writes the next ack, checks that all it says is true, and returns its ranges on the wire. */
static unsigned
exchange(struct sack *sack)
{
	uint8_t bytes[1 + WIRE_RANGES_MAX * WIRE_RANGE_BYTES];
	size_t length = sack_write(&trial.flow, bytes + 1) - (bytes + 1);
	struct wire_ack ack = { .range_count = bytes[0] & WIRE_RANGES_MAX,
				.skips_ranges = bytes[0] & WIRE_RANGES_SKIP,
				.ranges = bytes + 1 };
	unsigned spoken_of = 0;

	assert_int_equal(length, ack.range_count * WIRE_RANGE_BYTES);
	assert_true(length <= sack_most_bytes(&trial.flow.window));
	assert_true(sack_read(sack, &ack));
	for (unsigned i = 0; i < trial.count; i++) {
		struct window_range held = trial.held[i];

		check_offset(sack, held.start - 1, false);
		check_offset(sack, held.start, true);
		check_offset(sack, held.end - 1, true);
		check_offset(sack, held.end, false);
		if (!sack_speaks_of(sack, held.start))
			continue;
		assert_true(spoken_of < sack->count);
		assert_int_equal(sack->ranges[spoken_of].start, held.start);
		assert_int_equal(sack->ranges[spoken_of++].end, MIN(held.end, sack->end));
	}
	assert_int_equal(sack->count, spoken_of);
	return ack.range_count;
}

static void
acks_tell_the_truth_and_together_speak_of_every_offset(struct random *random)
{
	uint32_t known_to = 0;
	struct sack sack;

	hold_at_random(random);
	/* Every other ack sweeps, and gets at least 100 ranges further. */
	for (unsigned i = 0; i < 2 * (trial.count / 100 + 1); i++) {
		exchange(&sack);
		if (sack.start <= known_to)
			known_to = MAX(known_to, sack.end);
	}
	assert_int_equal(known_to, WINDOW_SPAN);
	take_down();
}

static void
no_two_acks_in_a_row_leave_out_the_highest_range(struct random *random)
{
	bool was_left_out = false;
	struct sack sack;

	hold_at_random(random);
	for (unsigned i = 0; i < 20; i++) {
		exchange(&sack);

		bool is_left_out = sack.end != WINDOW_SPAN;

		assert_false(was_left_out && is_left_out);
		was_left_out = is_left_out;
	}
	take_down();
}

static void
the_longest_gap_and_the_longest_range_take_sixteen_bridges(void **state)
{
	struct sack sack;

	(void)state;
	for (unsigned is_gap = 0; is_gap < 2; is_gap++) {
		start(UINT32_MAX);
		hold(is_gap ? WINDOW_SPAN - 1 : 1, WINDOW_SPAN);
		assert_int_equal(exchange(&sack), 17);
		assert_false(sack_is_partial(&sack));
		take_down();
	}
}

static void
an_ack_may_fill_up_at_any_point_of_a_bridge(void **state)
{
	struct sack sack;

	(void)state;
	for (uint32_t before = WIRE_RANGES_MAX - 6; before <= WIRE_RANGES_MAX; before++) {
		start(0);
		for (uint32_t i = 0; i < before; i++)
			hold(2 * i + 1, 2 * i + 2);
		hold(150000, 300000);
		assert_int_equal(exchange(&sack), MIN(before + 5, WIRE_RANGES_MAX));
		exchange(&sack);
		assert_true(sack_covers(&sack, 299999));
		take_down();
	}
}

static void
the_sweep_starts_again_once_the_cumulative_ack_has_passed_it(void **state)
{
	struct sack sack;

	(void)state;
	start(5);
	hold(3, 4);
	trial.flow.sack_from = UINT32_MAX;
	exchange(&sack);
	assert_false(sack_is_partial(&sack));
	take_down();
}

static void
equal_offsets_are_refused_unless_they_are_a_bridge(void **state)
{
	static const struct {
		bool is_valid;
		uint8_t count;
		struct window_range ranges[2];
	} cases[] = {
		{ false, 0 },
		{ false, 1, { { 0, 2 } } },
		{ false, 1, { { 2, 2 } } },
		{ false, 2, { { 1, 2 }, { 2, 3 } } },
		{ false, 1, { { 0xffff, 0xffff } } },
		{ false, 2, { { 0xfffe, 0xfffe }, { 1, 2 } } },
		{ false, 2, { { 0xffff, 0xffff }, { 0xffff, 2 } } },
		{ true, 2, { { 0xffff, 0xffff }, { 1, 2 } } },
		{ true, 2, { { 1, 0 }, { 0, 2 } } },
	};

	(void)state;
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
		uint8_t bytes[2 * WIRE_RANGE_BYTES];
		struct wire_ack ack = { .range_count = cases[i].count,
					.skips_ranges = true,
					.ranges = bytes };
		struct sack sack;

		wire_write_range(wire_write_range(bytes, cases[i].ranges[0]), cases[i].ranges[1]);
		assert_int_equal(sack_read(&sack, &ack), cases[i].is_valid);
	}
}

static void
any_ranges_that_are_accepted_rise_and_do_not_touch(struct random *random)
{
	uint8_t bytes[WIRE_RANGES_MAX * WIRE_RANGE_BYTES];
	struct wire_ack ack = { .range_count = 1 + random_below(random, WIRE_RANGES_MAX),
				.ranges = bytes };
	uint16_t offset = 0, step = 0;
	uint32_t end = 0;
	struct sack sack;

	for (size_t i = 0; i < sizeof(bytes); i += sizeof(offset)) {
		if (step == SACK_STEP_MAX && random_percent(random, 70))
			step = 0;
		else
			step = random_percent(random, 30) ? SACK_STEP_MAX
							  : random_below(random, 300);
		offset += step;
		store16(bytes + i, offset);
	}
	if (!sack_read(&sack, &ack))
		return;
	assert_in_range(sack.count, 1, ack.range_count);
	for (unsigned i = 0; i < sack.count; end = sack.ranges[i++].end)
		assert_true(end < sack.ranges[i].start &&
			    sack.ranges[i].start < sack.ranges[i].end);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		seeded_test(acks_tell_the_truth_and_together_speak_of_every_offset, 200),
		seeded_test(no_two_acks_in_a_row_leave_out_the_highest_range, 50),
		cmocka_unit_test(the_longest_gap_and_the_longest_range_take_sixteen_bridges),
		cmocka_unit_test(an_ack_may_fill_up_at_any_point_of_a_bridge),
		cmocka_unit_test(the_sweep_starts_again_once_the_cumulative_ack_has_passed_it),
		cmocka_unit_test(equal_offsets_are_refused_unless_they_are_a_bridge),
		seeded_test(any_ranges_that_are_accepted_rise_and_do_not_touch, 2000),
	};

	return cmocka_run_group_tests_name("sack", tests, NULL, NULL);
}
