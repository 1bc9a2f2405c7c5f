/* From messages and clock readings to the figures that are printed. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include <jansson.h>

#include "app/perf/report/outcome.h"
#include "app/perf/report/report.h"

static uint64_t clock_ns;
static unsigned clock_readings;

uint64_t
weft_now_ns(void)
{
	clock_readings++;
	return clock_ns;
}

static void
percentile_of_any_value_is_within_half_a_percent(void **state)
{
	(void)state;
	for (uint64_t value = 0; value < UINT64_MAX / 16 * 15; value += value / 37 + 1) {
		struct histogram histogram = { 0 };

		histogram_record(&histogram, value);
		assert_in_range(histogram_percentile(&histogram, 0.5), value - value / 200,
				value + value / 200);
	}
}

static void
percentiles_follow_rank(void **state)
{
	(void)state;
	struct histogram histogram = { 0 };

	assert_int_equal(histogram_percentile(&histogram, 0.5), 0);
	for (unsigned i = 0; i < 998; i++)
		histogram_record(&histogram, i < 500 ? 10 : i < 990 ? 20 : 30);
	histogram_record(&histogram, 40);
	histogram_record(&histogram, UINT64_MAX);
	assert_int_equal(histogram_percentile(&histogram, 0.5), 10);
	assert_int_equal(histogram_percentile(&histogram, 0.99), 20);
	assert_int_equal(histogram_percentile(&histogram, 0.999), 40);
	assert_true(histogram_percentile(&histogram, 1) > UINT64_MAX / 200 * 199);
}

static void
deliver(struct message_sequence *sequence, struct traffic *traffic, uint32_t position)
{
	sequence_received(sequence, traffic, traffic_inbox(traffic, 0),
			  payload_at(&traffic->payload, position), traffic->payload.size_bytes,
			  true);
}

static void
each_reply_is_timed_from_its_own_request(void **state)
{
	(void)state;
	struct settings settings = {
		.mode = MODE_RPC, .size_bytes = 8, .window = 2, .endpoints = 1
	};
	struct traffic traffic;
	struct message_sequence sequence;

	assert_true(traffic_init(&traffic, &settings, ROLE_CLIENT));
	sequence_init(&sequence, &traffic, 0, 2);
	sequence_start(&sequence, 100);
	sequence_sent(&sequence, &traffic, 2);

	clock_readings = 0;
	clock_ns = 110;
	traffic_begin_burst(&traffic);
	deliver(&sequence, &traffic, 0);
	assert_int_equal(sequence.due, 1);
	sequence_sent(&sequence, &traffic, 1);

	clock_ns = 150;
	traffic_begin_burst(&traffic);
	deliver(&sequence, &traffic, 1);
	deliver(&sequence, &traffic, 2);

	assert_int_equal(sequence.due, 2);
	assert_int_equal(clock_readings, 2);
	assert_int_equal(histogram_percentile(&traffic.round_trips_ns, 0.3), 10);
	assert_int_equal(histogram_percentile(&traffic.round_trips_ns, 0.6), 40);
	assert_int_equal(histogram_percentile(&traffic.round_trips_ns, 1), 50);
	traffic_free(&traffic);
}

static void
stream_counts_messages_that_are_swapped_or_on_the_wrong_endpoint(void **state)
{
	(void)state;
	struct settings settings = { .mode = MODE_STREAM, .size_bytes = 64, .endpoints = 2 };
	struct traffic traffic;
	struct message_sequence sequences[2];

	assert_true(traffic_init(&traffic, &settings, ROLE_SERVER));
	sequence_init(&sequences[0], &traffic, 0, 0);
	sequence_init(&sequences[1], &traffic, 1, 0);
	clock_readings = 0;
	for (uint32_t position = 0; position < PAYLOAD_POSITIONS; position++)
		deliver(&sequences[0], &traffic, position);
	deliver(&sequences[0], &traffic, 0);
	assert_int_equal(traffic.tally.wrong, 0);

	deliver(&sequences[0], &traffic, 2);
	deliver(&sequences[0], &traffic, 1);
	assert_int_equal(traffic.tally.wrong, 2);
	deliver(&sequences[1], &traffic, 0);
	assert_int_equal(traffic.tally.wrong, 3);
	assert_int_equal(traffic.tally.received, PAYLOAD_POSITIONS + 4);
	assert_int_equal(clock_readings, 0);
	traffic_free(&traffic);
}

static void
add_slice(struct results *results, enum slice_kind kind, uint64_t messages, uint64_t round_trip_ns)
{
	struct histogram histogram = { 0 };

	histogram_record(&histogram, round_trip_ns);
	results_add(results, kind,
		    &(struct slice){ .counted = { { messages, messages * 125000 } },
				     .elapsed_ns = SECOND_NS,
				     .round_trips_ns = &histogram });
}

/* The pairs' ratios are 2, 0.5 and 3 by rate, and 1.5, 4 and 1.25 by round trip. */
static struct figures
summarize_three_rounds(enum mode mode, enum slice_kind kind)
{
	struct settings settings = { .mode = mode, .size_bytes = 125000, .raw = true };
	struct results *results = results_create(&settings, 5);
	struct figures figures;

	add_slice(results, SLICE_HEADLINE, 200, 30);
	add_slice(results, SLICE_RAW, 100, 20);
	add_slice(results, SLICE_HEADLINE, 1000, 40);
	add_slice(results, SLICE_RAW, 2000, 10);
	add_slice(results, SLICE_HEADLINE, 900, 100);
	add_slice(results, SLICE_RAW, 300, 80);
	results_summarize(results, kind, &figures);
	free(results);
	return figures;
}

static void
ratio_is_the_median_over_pairs_of_slices(void **state)
{
	(void)state;
	assert_float_equal(summarize_three_rounds(MODE_STREAM, SLICE_RAW).headline_ratio, 2, 1e-6);
	assert_float_equal(summarize_three_rounds(MODE_RPC, SLICE_RAW).headline_ratio, 2, 1e-6);
	assert_float_equal(summarize_three_rounds(MODE_PINGPONG, SLICE_RAW).headline_ratio, 1.5,
			   1e-6);
}

static void
figures_cover_every_slice_of_their_kind(void **state)
{
	(void)state;
	struct figures figures = summarize_three_rounds(MODE_RPC, SLICE_HEADLINE);

	assert_float_equal(figures_rate(&figures).msgs_per_s, 700, 1e-3);
	assert_float_equal(figures_rate(&figures).gbit_per_s, 0.7, 1e-6);
	assert_int_equal(figures.rtt_p50_ns, 40);
	assert_int_equal(figures.rtt_p999_ns, 100);
}

static void
errors_include_messages_that_never_arrived(void **state)
{
	(void)state;
	struct settings settings = { .mode = MODE_RPC, .raw = true, .format = FORMAT_JSON };
	struct end_record records[ROLES] = { 0 };
	FILE *file = tmpfile();
	int errors;
	int raw_errors;

	records[ROLE_CLIENT].tallies[SLICE_HEADLINE] = (struct tally){ 100, 90, .wrong = 1 };
	records[ROLE_SERVER].tallies[SLICE_HEADLINE] = (struct tally){ 97, 97, .wrong = 20 };
	records[ROLE_CLIENT].tallies[SLICE_RAW].sent = 5;
	assert_int_equal(outcome_all_errors(&settings, records), 3 + 7 + 1 + 20 + 5);

	assert_true(report_print(file, &settings, records, 1));
	rewind(file);

	json_t *report = json_loadf(file, 0, NULL);

	assert_int_equal(
		json_unpack(report, "{si s{si}}", "errors", &errors, "raw", "errors", &raw_errors),
		0);
	assert_int_equal(errors, 31);
	assert_int_equal(raw_errors, 5);
	json_decref(report);
	fclose(file);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(percentile_of_any_value_is_within_half_a_percent),
		cmocka_unit_test(percentiles_follow_rank),
		cmocka_unit_test(each_reply_is_timed_from_its_own_request),
		cmocka_unit_test(stream_counts_messages_that_are_swapped_or_on_the_wrong_endpoint),
		cmocka_unit_test(ratio_is_the_median_over_pairs_of_slices),
		cmocka_unit_test(figures_cover_every_slice_of_their_kind),
		cmocka_unit_test(errors_include_messages_that_never_arrived),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
