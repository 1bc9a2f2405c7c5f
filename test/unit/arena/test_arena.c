#include <errno.h>

#include <weft.h>

#include "arena/arena.h"
#include "test/support/seeded.h"

#define MESSAGES_MAX 256
#define STEPS 2000
#define MARGIN_BYTES 32
#define UNTOUCHED 0xee

struct message {
	uint8_t *bytes;
	size_t length;
	uint8_t fill;
};

/* The model is the list of live messages, oldest first. */
struct trial {
	struct arena arena;
	uint8_t *block;
	uint8_t *region;
	size_t region_bytes;
	struct message messages[MESSAGES_MAX];
	unsigned count;
	size_t live_bytes;
	uint8_t last_fill;
};

static bool
all_are(const uint8_t *bytes, size_t length, uint8_t value)
{
	return bytes[0] == value && !memcmp(bytes, bytes + 1, length - 1);
}

static void
start(struct trial *trial, struct random *random, size_t region_bytes)
{
	size_t before = MARGIN_BYTES + random_below(random, 64);
	size_t block_bytes = before + region_bytes + MARGIN_BYTES;

	*trial = (struct trial){ .block = test_malloc(block_bytes), .region_bytes = region_bytes };
	memset(trial->block, UNTOUCHED, block_bytes);
	trial->region = trial->block + before;
	assert_int_equal(arena_attach(&trial->arena, trial->region, region_bytes), 0);
}

static void
check_used_bytes(const struct trial *trial)
{
	assert_in_range(trial->arena.used_bytes, trial->live_bytes,
			trial->live_bytes + trial->count * WEFT_ARENA_OVERHEAD);
}

static bool
allocate(struct trial *trial, size_t length)
{
	uint8_t *bytes = arena_allocate(&trial->arena, length);

	if (bytes) {
		assert_int_equal((uintptr_t)bytes % 16, 0);
		assert_true(bytes >= trial->region);
		assert_true(bytes + length <= trial->region + trial->region_bytes);
		memset(bytes, ++trial->last_fill, length);
		trial->messages[trial->count++] =
			(struct message){ bytes, length, trial->last_fill };
		trial->live_bytes += length;
	}
	check_used_bytes(trial);
	return bytes;
}

static void
release(struct trial *trial, unsigned index)
{
	struct message *message = &trial->messages[index];

	assert_true(all_are(message->bytes, message->length, message->fill));
	arena_free(&trial->arena, message->bytes);
	trial->live_bytes -= message->length;
	trial->count--;
	memmove(message, message + 1, (trial->count - index) * sizeof(*message));
	check_used_bytes(trial);
}

/* Everything must have merged again, and nothing outside the region been written. */
static void
finish(struct trial *trial, struct random *random)
{
	void *region;
	size_t bytes;

	while (trial->count)
		release(trial, random_below(random, trial->count));
	assert_true(allocate(trial, trial->region_bytes - WEFT_ARENA_OVERHEAD));
	release(trial, 0);
	assert_int_equal(arena_detach(&trial->arena, &region, &bytes), 0);
	assert_ptr_equal(region, trial->region);
	assert_int_equal(bytes, trial->region_bytes);
	assert_true(all_are(trial->block, trial->region - trial->block, UNTOUCHED));
	assert_true(all_are(trial->region + trial->region_bytes, MARGIN_BYTES, UNTOUCHED));
	test_free(trial->block);
}

static int
by_address(const void *left, const void *right)
{
	const struct message *a = left;
	const struct message *b = right;

	return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static size_t
largest_gap_bytes(const struct trial *trial)
{
	struct message sorted[MESSAGES_MAX + 1];
	const uint8_t *gap = trial->region;
	size_t largest = 0;

	memcpy(sorted, trial->messages, trial->count * sizeof(sorted[0]));
	sorted[trial->count] = (struct message){ trial->region + trial->region_bytes };
	qsort(sorted, trial->count, sizeof(sorted[0]), by_address);
	for (unsigned i = 0; i <= trial->count; i++) {
		assert_true(sorted[i].bytes >= gap);
		if ((size_t)(sorted[i].bytes - gap) > largest)
			largest = sorted[i].bytes - gap;
		gap = sorted[i].bytes + sorted[i].length;
	}
	return largest;
}

static void
keeps_messages_apart_and_refuses_only_without_a_gap(struct random *random)
{
	struct trial trial;
	size_t region_bytes = 100 + random_size(random, 200000);
	size_t longest = random_size(random, region_bytes);
	unsigned in_order_percent = 50 * random_below(random, 3);

	start(&trial, random, region_bytes);
	for (unsigned step = 0; step < STEPS; step++) {
		size_t length = 1 + random_size(random, longest);

		if (trial.count < MESSAGES_MAX && random_percent(random, 55)) {
			/* A gap also holds the overhead of the messages beside it. */
			if (!allocate(&trial, length))
				assert_true(largest_gap_bytes(&trial) <
					    length + length / 8 + 2 * WEFT_ARENA_OVERHEAD);
		} else if (trial.count) {
			bool in_order = random_percent(random, in_order_percent);

			release(&trial, in_order ? 0 : random_below(random, trial.count));
		}
	}
	finish(&trial, random);
}

static void
lengths_plus_overhead_always_fit_an_empty_arena(struct random *random)
{
	struct trial trial;
	size_t lengths[40];
	unsigned count = 1 + random_size(random, 39);
	size_t region_bytes = 0;

	for (unsigned i = 0; i < count; i++) {
		lengths[i] = 1 + random_size(random, 10000);
		region_bytes += lengths[i] + WEFT_ARENA_OVERHEAD;
	}
	start(&trial, random, region_bytes);
	for (unsigned round = 0; round < 3; round++) {
		while (trial.count)
			release(&trial, random_below(random, trial.count));
		for (unsigned i = 0; i < count; i++)
			assert_true(allocate(&trial, lengths[(i + round) % count]));
	}
	finish(&trial, random);
}

static void
a_steady_stream_goes_round_the_region(struct random *random)
{
	struct trial trial;
	size_t length = 1 + random_size(random, 2000);
	unsigned depth = 1 + random_size(random, 100);

	start(&trial, random, depth * (length + WEFT_ARENA_OVERHEAD));
	for (unsigned step = 0; step < 10 * depth; step++) {
		if (trial.count == depth)
			release(&trial, 0);
		assert_true(allocate(&trial, length));
	}
	finish(&trial, random);
}

static void
a_region_is_refused_or_holds_one_byte(void **state)
{
	static uint8_t block[256];
	struct arena arena = { 0 };
	void *region;
	size_t region_bytes;

	(void)state;
	assert_int_equal(arena_attach(&arena, NULL, 4096), -EINVAL);
	assert_int_equal(arena_attach(&arena, block, SIZE_MAX), -EINVAL);
	for (size_t offset = 0; offset < 32; offset++) {
		for (size_t bytes = 0; bytes <= 1 + WEFT_ARENA_OVERHEAD; bytes++) {
			int result = arena_attach(&arena, block + offset, bytes);

			if (result == -EINVAL && bytes <= WEFT_ARENA_OVERHEAD)
				continue;
			assert_int_equal(result, 0);

			uint8_t *message = arena_allocate(&arena, 1);

			assert_in_range((uintptr_t)message, (uintptr_t)block + offset,
					(uintptr_t)block + offset + bytes - 1);
			arena_free(&arena, message);
			assert_int_equal(arena_detach(&arena, &region, &region_bytes), 0);
		}
	}
}

static void
calls_out_of_turn_are_refused_and_change_nothing(void **state)
{
	static uint8_t blocks[2][1024];
	struct arena arena = { 0 };
	void *region;
	size_t bytes;

	(void)state;
	assert_null(arena_allocate(&arena, 1));
	assert_int_equal(arena_detach(&arena, &region, &bytes), -ENOENT);
	assert_int_equal(arena_attach(&arena, blocks[0], sizeof(blocks[0])), 0);
	assert_int_equal(arena_attach(&arena, blocks[1], sizeof(blocks[1])), -EBUSY);
	assert_null(arena_allocate(&arena, sizeof(blocks[0])));
	assert_null(arena_allocate(&arena, SIZE_MAX));

	void *message = arena_allocate(&arena, 900);

	assert_non_null(message);
	assert_int_equal(arena_detach(&arena, &region, &bytes), -EBUSY);
	arena_free(&arena, message);
	assert_int_equal(arena_detach(&arena, &region, &bytes), 0);
	assert_ptr_equal(region, blocks[0]);
	assert_null(arena_allocate(&arena, 1));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		seeded_test(keeps_messages_apart_and_refuses_only_without_a_gap, 200),
		seeded_test(lengths_plus_overhead_always_fit_an_empty_arena, 2000),
		seeded_test(a_steady_stream_goes_round_the_region, 300),
		cmocka_unit_test(a_region_is_refused_or_holds_one_byte),
		cmocka_unit_test(calls_out_of_turn_are_refused_and_change_nothing),
	};

	return cmocka_run_group_tests_name("arena", tests, NULL, NULL);
}
