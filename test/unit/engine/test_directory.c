#include "engine/directory.h"
#include "test/support/counting_allocator.h"
#include "test/support/seeded.h"

#define ENTRIES 300
#define HASHES 97

static void
finds_exactly_what_is_listed_even_when_it_cannot_grow(struct random *random)
{
	struct counting_allocator memory = counting_allocator_make();
	struct directory_entry entries[ENTRIES] = { 0 };
	unsigned model[HASHES] = { 0 };
	struct directory directory;

	assert_int_equal(directory_init(&directory, &memory.allocator), 0);
	for (unsigned step = 0; step < 2000; step++) {
		struct directory_entry *entry = &entries[random_below(random, ENTRIES)];
		uint32_t hash = random_below(random, HASHES);
		unsigned found = 0;

		memory.failing = random_percent(random, 50);
		if (entry->listed)
			model[entry->hash]--;
		directory_remove(&directory, entry);
		if (random_percent(random, 70)) {
			directory_add(&directory, entry, hash);
			model[hash]++;
		}
		for (entry = NULL; (entry = directory_next(&directory, entry, hash)); found++)
			assert_true(entry->listed && entry->hash == hash);
		assert_int_equal(found, model[hash]);
	}
	directory_destroy(&directory);
	assert_int_equal(memory.live_bytes, 0);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		seeded_test(finds_exactly_what_is_listed_even_when_it_cannot_grow, 100),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
