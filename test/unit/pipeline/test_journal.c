#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "pipeline/journal.h"

#define CAPACITY 300

/* A message's length and bytes follow from its number. */
static uint32_t
length_of(uint64_t number)
{
	return (uint32_t)(number * 2654435761u >> 7) % (number % 5 ? 40 : CAPACITY - 3);
}

static void
messages_come_back_in_order_through_wraps_and_rewinds(void **state)
{
	struct message shown[8];
	struct journal journal;
	char bytes[CAPACITY];
	unsigned seed = 1;

	(void)state;
	assert_int_equal(journal_init(&journal, CAPACITY), 0);
	while (journal.end.number < 200000) {
		uint32_t length = length_of(journal.end.number);
		bool was_empty = journal.oldest.number == journal.end.number;
		unsigned choice = (unsigned)rand_r(&seed) % 16;

		memset(bytes, (int)(journal.end.number & 0xff), length);
		if (choice < 8)
			assert_true(journal_append(&journal,
						   &(struct message){ bytes, length, 0, length }) ||
				    !was_empty);

		size_t used_bytes = 0;

		for (uint64_t number = journal.oldest.number; number < journal.end.number; number++)
			used_bytes += sizeof(uint32_t) + length_of(number);
		assert_int_equal(journal_used_bytes(&journal), used_bytes);

		unsigned count = journal_peek(&journal, shown, COUNT_OF(shown));

		assert_int_equal(count,
				 MIN(COUNT_OF(shown), journal.end.number - journal.cursor.number));
		for (unsigned i = 0; i < count; i++) {
			memset(bytes, (int)((journal.cursor.number + i) & 0xff), sizeof(bytes));
			assert_int_equal(shown[i].length, length_of(journal.cursor.number + i));
			assert_memory_equal(shown[i].data, bytes, shown[i].length);
		}
		if (choice % 3 == 0)
			journal_advance(&journal, (unsigned)rand_r(&seed) % (count + 1));
		if (choice > 11)
			journal_forget(&journal, journal.oldest.number + choice % 4);
		if (choice == 10)
			journal_rewind(&journal);
	}
	journal_destroy(&journal);
}

int
main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		messages_come_back_in_order_through_wraps_and_rewinds) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
