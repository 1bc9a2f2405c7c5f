/* What users type or save, and what clients send. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "app/perf/carriers/pace.h"
#include "app/perf/carriers/payload.h"
#include "app/perf/control/request.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

static struct error_text error;

static bool
read_mix(struct mix *mix, const char *text)
{
	int fd = memfd_create("mix", 0);
	char path[32];

	assert_int_equal(write(fd, text, strlen(text)), strlen(text));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

	bool ok = mix_read(mix, path, &error);

	close(fd);
	return ok;
}

static void
sweep_lists_sizes_and_doubles_through_ranges(void **state)
{
	(void)state;
	const uint32_t expected[] = { 9000, 0, 1, 2, 3, 512, 1024, 1500 };
	struct sweep sweep;

	assert_true(sweep_parse(&sweep, "9kB, 0:3,512:1500", &error));
	assert_int_equal(sweep.count, COUNT(expected));
	assert_memory_equal(sweep.sizes_bytes, expected, sizeof(expected));

	const char *const bad[] = { "", "64,", "64:", "2:1", "1:2:3", "0:1GiB,0:1GiB,1" };

	for (size_t i = 0; i < COUNT(bad); i++)
		assert_false(sweep_parse(&sweep, bad[i], &error));
}

static void
ambiguous_value_is_refused_with_how_to_write_it(void **state)
{
	(void)state;
	const char *const cases[][3] = {
		{ "size", "1,000", "no thousands separator" },
		{ "size", "1,500", "no thousands separator" },
		{ "size", "64,9,000", "no thousands separator" },
		{ "size", "64:1,048,576", "no thousands separator" },
		{ "size", "1K", "write 1KiB or 1kB" },
		{ "rate", "100M", "write 100Mbit" },
	};
	const char *const lists[] = { "64B,512B", "64, 512", "64,512,1024", "64,128,256,512" };
	struct settings settings;

	settings_init(&settings);
	for (size_t i = 0; i < COUNT(cases); i++) {
		assert_false(settings_set(&settings, cases[i][0], cases[i][1], &error));
		assert_non_null(strstr(error.text, cases[i][2]));
	}
	for (size_t i = 0; i < COUNT(lists); i++) {
		assert_true(settings_set(&settings, "size", lists[i], &error));
		assert_int_equal(settings.sweep.sizes_bytes[0], 64);
	}
}

static void
mix_is_the_same_however_it_was_saved(void **state)
{
	(void)state;
	const char *const forms[] = {
		"\xef\xbb\xbfSize,Weight\r\n64,3\r\n1024,1\r\n",
		"# two sizes\n\n  64\t75%  # short\n1 KiB 25%\n9000 0",
		"64B; 0.75\n1KiB; 0.25\n\n",
		"\"size\",\"weight\"\n\"64\",\"3\"\n\"1024\",\"1\"\n",
		"64;0,75\n1024;0,25\n;\n",
		"64,\"0,75\"\n1024,\"0,25\"\n",
		"bytes,count\r64,300\r1024,100\r",
		"64,300\n1024,100",
	};
	struct mix clean = { 0 };

	assert_true(read_mix(&clean, "64 3\n1024 1\n"));
	assert_float_equal(mix_mean_bytes(&clean), 304, 0.05);
	for (size_t i = 0; i < COUNT(forms); i++) {
		struct mix mix = { 0 };

		assert_true(read_mix(&mix, forms[i]));
		assert_memory_equal(&mix, &clean, sizeof(mix));
	}
}

static void
bad_mix_is_refused_with_its_line(void **state)
{
	(void)state;
	const char *const cases[][2] = {
		{ "64 1\nlarge 1\n", ":2: expected whole bytes" },
		{ "64 -1\n", ":1: expected a weight" },
		{ "64,0,5\n", ":1: expected a weight" },
		{ "64 1\r\n65 1\r66 x1\r", ":3: expected whole bytes" },
		{ "1,500\n", "'1,500' is ambiguous" },
		{ "size\n1,500\n", "'1,500' is ambiguous" },
		{ "1,500\n9,000\n", ":2: '9,000' is ambiguous" },
		{ "1,500;7\n", ":1: '1,500;7' is ambiguous" },
		{ "\"1,500\",7\n", "no thousands separator" },
		{ "9.000;7\n", "no thousands separator" },
		{ "64;1,500\n", "no thousands separator" },
		{ "64\n1,500\n", ":2: expected a weight on every line" },
		{ "count,bytes\n7,64\n", ":1: expected the sizes in the first column" },
		{ "size (KiB),count\n7,64\n", ":1: expected the unit after each size" },
		{ "64 1e999\n", ":1: expected a weight" },
		{ "2GiB\n", ":1: expected whole bytes" },
		{ "# nothing\n64 0\n", "a weight above 0" },
	};
	char many[2 * (MIX_MAX + 1) + 1] = "";
	struct mix mix;

	for (size_t i = 0; i < COUNT(cases); i++) {
		assert_false(read_mix(&mix, cases[i][0]));
		assert_non_null(strstr(error.text, cases[i][1]));
	}
	for (size_t i = 0; i + 1 < sizeof(many); i++)
		many[i] = "1\n"[i % 2];
	assert_false(read_mix(&mix, many));
	assert_non_null(strstr(error.text, ":1025: expected at most 1024"));
	assert_false(mix_read(&mix, "/dev/zero", &error));
}

static void
any_hundred_messages_are_near_the_mix_and_no_size_is_left_out(void **state)
{
	(void)state;
	struct mix mix;
	unsigned rare = 0;

	assert_true(read_mix(&mix, "64 7\n1500 3\n9000 1e-9\n"));

	uint32_t *sizes = mix_sizes(&mix);

	for (uint32_t first = 0; first + 100 <= PAYLOAD_POSITIONS; first += 100) {
		unsigned small = 0;

		for (uint32_t i = first; i < first + 100; i++)
			small += sizes[i] == 64;
		assert_in_range(small, 67, 73);
	}
	for (uint32_t i = 0; i < PAYLOAD_POSITIONS; i++)
		rare += sizes[i] == 9000;
	assert_int_equal(rare, 1);
	free(sizes);
}

static void
address_keeps_what_is_left_out(void **state)
{
	(void)state;
	const char *const cases[][2] = {
		{ "a", "a:7" },		  { "a:9", "a:9" },	{ "9", "old:9" },
		{ ":9", "old:9" },	  { "::1", "[::1]:7" }, { "[::1]", "[::1]:7" },
		{ "[::1]:9", "[::1]:9" }, { "", NULL },		{ "a:", NULL },
		{ "a:65536", NULL },	  { "a:-1", NULL },	{ "[::1", NULL },
		{ "[::1]9", NULL },
	};

	for (size_t i = 0; i < COUNT(cases); i++) {
		struct address address = { "old", 7 };

		assert_int_equal(address_parse(&address, cases[i][0], &error), cases[i][1] != NULL);
		if (cases[i][1])
			assert_string_equal(address_format(address.host, address.port).text,
					    cases[i][1]);
	}
}

static size_t
encode_example(uint64_t *words)
{
	static const char *const values[][2] = {
		{ "mode", "rpc" },    { "send", "buffered" }, { "priority", "high" },
		{ "endpoints", "5" }, { "burst", "7" },	      { "rate", "1234.5" },
		{ "loss", "99%" },    { "time", "2" },
	};
	struct settings settings;

	settings_init(&settings);
	settings.direction = TO_CLIENT;
	for (size_t i = 0; i < COUNT(values); i++)
		assert_true(settings_set(&settings, values[i][0], values[i][1], &error));
	assert_true(read_mix(&settings.mix, "10 1\n30 1\n"));
	assert_true(settings_complete(&settings, &error));
	return request_encode(&settings, words);
}

static void
listener_reads_the_test_that_the_client_chose(void **state)
{
	(void)state;
	uint64_t words[REQUEST_WORDS_MAX];
	uint64_t again[REQUEST_WORDS_MAX];
	size_t count = encode_example(words);
	struct settings test;

	assert_true(request_decode(&test, words, count, &error));
	assert_int_equal(test.direction, TO_CLIENT);
	assert_int_equal(test.size_bytes, 30);
	assert_int_equal(test.window, 32);
	assert_float_equal(test.rate, 1234.5, 1e-6);
	assert_float_equal(test.loss, 0.99, 1e-6);
	assert_int_equal(request_encode(&test, again), count);
	assert_memory_equal(again, words, count * sizeof(*words));
}

static void
listener_refuses_a_request_beyond_any_limit(void **state)
{
	(void)state;
	const uint64_t faults[][2] = {
		{ REQUEST_ENDPOINTS, 0 },
		{ REQUEST_BURST, 0 },
		{ REQUEST_LCORES, 0 },
		{ REQUEST_TIME_NS, 0 },
		{ REQUEST_RATE_MILLIONTHS, 1 },
		{ REQUEST_WINDOW, IN_FLIGHT_MAX },
		{ REQUEST_DIRECTION, BOTH_WAYS },
		{ REQUEST_RAW, 1 },
		{ REQUEST_MIX, LISTENER_SIZE_MAX },
		{ REQUEST_MIX + 1, 1 },
	};
	uint64_t words[REQUEST_WORDS_MAX];
	size_t count = encode_example(words);
	struct settings test;

	for (size_t shorter = 0; shorter < count; shorter++)
		assert_int_equal(request_decode(&test, words, shorter, &error),
				 shorter == REQUEST_MIX);
	for (size_t i = 0; i < count; i++) {
		encode_example(words);
		words[i] |= UINT64_C(1) << 62;
		assert_false(request_decode(&test, words, count, &error));
	}
	for (size_t i = 0; i < COUNT(faults); i++) {
		encode_example(words);
		words[faults[i][0]] = faults[i][1];
		assert_false(request_decode(&test, words, count, &error));
	}
}

static void
rate_in_bits_follows_each_size_and_is_shared_by_the_lcores(void **state)
{
	(void)state;
	struct settings settings;
	struct settings step;

	settings_init(&settings);
	settings.lcores = 2;
	assert_true(settings_set(&settings, "size", "100,1000", &error));
	assert_true(settings_set(&settings, "rate", "8Mbit", &error));
	assert_true(settings_complete(&settings, &error));
	settings_step(&settings, 1, &step);
	assert_float_equal(step.rate, 1000, 1e-6);

	struct pace pace = pace_begin(&step, 500);

	assert_int_equal(pace_due_ns(&pace, 3), 500 + 6 * MS_NS);
	assert_int_equal(pace_count(&pace, 500), 1);
	assert_int_equal(pace_count(&pace, pace_due_ns(&pace, 3) - 1), 3);
	assert_int_equal(pace_count(&pace, pace_due_ns(&pace, 3)), 4);
	assert_int_equal(pace_count_before(&pace, SECOND_NS, pace_due_ns(&pace, 3)), 3);
	assert_int_equal(pace_span_ns(&pace, 3), 6 * MS_NS);
}

static void
raw_message_tells_its_own_position(void **state)
{
	(void)state;
	struct payload payload;

	assert_true(payload_init(&payload, 0));
	for (uint32_t position = 0; position < PAYLOAD_POSITIONS; position++)
		assert_int_equal(payload_position_of(payload_at(&payload, position)), position);
	assert_int_equal(payload_position_of("anything"), 0);
	payload_free(&payload);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sweep_lists_sizes_and_doubles_through_ranges),
		cmocka_unit_test(ambiguous_value_is_refused_with_how_to_write_it),
		cmocka_unit_test(mix_is_the_same_however_it_was_saved),
		cmocka_unit_test(bad_mix_is_refused_with_its_line),
		cmocka_unit_test(any_hundred_messages_are_near_the_mix_and_no_size_is_left_out),
		cmocka_unit_test(address_keeps_what_is_left_out),
		cmocka_unit_test(listener_reads_the_test_that_the_client_chose),
		cmocka_unit_test(listener_refuses_a_request_beyond_any_limit),
		cmocka_unit_test(rate_in_bits_follows_each_size_and_is_shared_by_the_lcores),
		cmocka_unit_test(raw_message_tells_its_own_position),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
