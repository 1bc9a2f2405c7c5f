#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "pipeline/file/splitter.h"

/* Each message that comes out, and a '|' after it. */
static void
assert_cut(enum file_format format, const char *input, size_t length, const char *expected)
{
	for (size_t chunk_bytes = 1; chunk_bytes <= length; chunk_bytes++) {
		struct splitter splitter = { format, 6 };
		struct message messages[BATCH_MAX];
		struct error_text problem;
		char out[256] = "";
		char *at = out;
		int count = 0;

		for (size_t start = 0; start < length && count >= 0; start += chunk_bytes) {
			struct iovec chunk = { (void *)(input + start),
					       MIN(chunk_bytes, length - start) };

			while (chunk.iov_len &&
			       (count = splitter_split(&splitter, &chunk, messages, &problem)) >= 0)
				for (int i = 0; i < count; i++)
					at = stpcpy(
						mempcpy(at, messages[i].data, messages[i].length),
						"|");
		}
		if (count >= 0 && (count = splitter_finish(&splitter, messages, &problem)) > 0)
			at = stpcpy(mempcpy(at, messages->data, messages->length), "|");
		if (count < 0)
			stpcpy(at, problem.text);
		assert_string_equal(out, expected);
		splitter_destroy(&splitter);
	}
}

#define ASSERT_CUT(format, input, expected) assert_cut(format, input, sizeof(input) - 1, expected)

static void
lines_do_not_depend_on_where_chunks_end(void **state)
{
	(void)state;
	ASSERT_CUT(FORMAT_LINES, "one\n\nfive!\nx\nlast!!", "one\n|\n|five!\n|x\n|last!!|");
	ASSERT_CUT(FORMAT_LINES, "a\nsix!!!\n", "a\n|line 2 is longer than the limit of 6B");
}

static void
records_do_not_depend_on_where_chunks_end(void **state)
{
	(void)state;
	ASSERT_CUT(FORMAT_RECORDS, "\3\0\0\0one\0\0\0\0\6\0\0\0six!!!\0\0\0\0", "one||six!!!||");
	ASSERT_CUT(FORMAT_RECORDS, "\1\0\0\0a\7\0\0\0",
		   "a|record 2 is longer than the limit of 6B");
	ASSERT_CUT(FORMAT_RECORDS, "\1\0\0\0a\1\0", "a|it ends within record 2");
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lines_do_not_depend_on_where_chunks_end),
		cmocka_unit_test(records_do_not_depend_on_where_chunks_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
