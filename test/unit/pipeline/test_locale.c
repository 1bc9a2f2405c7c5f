/* A program that runs pipelines may have set any locale. $LOCPATH has one named "comma". */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <locale.h>

#include "pipeline/config/option.h"

static uint64_t
parse_duration(json_t *json)
{
	const struct option_spec spec = { "timeout", OPTION_DURATION };
	uint64_t value = OPTION_UNSET;
	struct error_text problem;

	option_parse(&spec, json, (struct json_path){ "" }, &value, &problem);
	json_decref(json);
	return value;
}

static void
a_decimal_comma_in_the_host_program_changes_no_number(void **state)
{
	(void)state;
	assert_non_null(setlocale(LC_NUMERIC, "comma"));
	assert_string_equal(localeconv()->decimal_point, ",");
	assert_int_equal(parse_duration(json_string("1.5s")), 1500 * MS_NS);
	assert_int_equal(parse_duration(json_real(0.25)), 250 * MS_NS);
	assert_int_equal(parse_duration(json_string("1,5s")), OPTION_UNSET);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_decimal_comma_in_the_host_program_changes_no_number),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
