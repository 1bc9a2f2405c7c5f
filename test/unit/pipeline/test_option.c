#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "pipeline/stage.h"

#define REFUSED OPTION_UNSET

static void
numbers_read_as_they_are_meant_or_not_at_all(void **state)
{
	static const struct {
		enum option_type type;
		const char *json;
		uint64_t value;
	} cases[] = {
		{ OPTION_COUNT, "1e3", 1000 },
		{ OPTION_COUNT, "1000.0", 1000 },
		{ OPTION_COUNT, "\" 010 \"", 10 },
		{ OPTION_COUNT, "9223372036854775807", INT64_MAX },
		{ OPTION_COUNT, "1e19", REFUSED },
		{ OPTION_COUNT, "\"1e99999\"", REFUSED },
		{ OPTION_COUNT, "0.5", REFUSED },
		{ OPTION_COUNT, "\"0x10\"", REFUSED },
		{ OPTION_COUNT, "\"nan\"", REFUSED },
		{ OPTION_COUNT, "\"\"", REFUSED },
		{ OPTION_COUNT, "\"1 000\"", REFUSED },
		{ OPTION_COUNT, "\"1KiB\"", REFUSED },
		{ OPTION_COUNT, "true", REFUSED },
		{ OPTION_SIZE, "\"64MiB\"", 64 * MIB },
		{ OPTION_SIZE, "\"0.1 kB\"", 100 },
		{ OPTION_SIZE, "\"0.1KiB\"", REFUSED },
		{ OPTION_SIZE, "\"1Mb\"", REFUSED },
		{ OPTION_DURATION, "0.3", 300 * MS_NS },
		{ OPTION_DURATION, "\"20µs\"", 20 * US_NS },
		{ OPTION_DURATION, "\"2min\"", 120 * SECOND_NS },
		{ OPTION_DURATION, "\"2m\"", REFUSED },
		{ OPTION_DURATION, "\"-1s\"", REFUSED },
	};

	(void)state;
	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		struct option_spec spec = { "key", cases[i].type };
		json_t *json = json_loads(cases[i].json, JSON_DECODE_ANY, NULL);
		struct error_text problem;
		uint64_t value = 0;

		assert_non_null(json);
		if (option_parse(&spec, json, (struct json_path){ "key" }, &value, &problem))
			value = REFUSED;
		json_decref(json);
		if (value != cases[i].value)
			fail_msg("%s was read as %ju", cases[i].json, (uintmax_t)value);
	}
}

static void
every_stage_key_has_help_and_a_default_that_parses(void **state)
{
	(void)state;
	for (const struct stage_type *const *type = stage_types; *type; type++) {
		void *values = calloc(1, (*type)->options_bytes + 1);
		json_t *json = json_object();
		struct error_text problem;

		for (const struct option_spec *spec = (*type)->options; spec->name; spec++) {
			assert_non_null(spec->help);
			assert_in_range(spec - (*type)->options, 0, OPTIONS_MAX - 1);
			if (spec->required)
				json_object_set_new(
					json, spec->name,
					json_pack(spec->type >= OPTION_OUTPUT_FIFOS ? "[s]" : "s",
						  "1"));
		}

		int result = options_parse((*type)->options, json, NULL, (struct json_path){ "" },
					   values, &problem);

		json_decref(json);
		free(values);
		if (result)
			fail_msg("%s: %s", (*type)->name, problem.text);
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(numbers_read_as_they_are_meant_or_not_at_all),
		cmocka_unit_test(every_stage_key_has_help_and_a_default_that_parses),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
