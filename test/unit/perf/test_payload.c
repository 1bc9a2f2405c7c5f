/* The check of a message finds what a faulty transport could do to it. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "app/perf/carriers/payload.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* The shortest run of wrong bytes that must be found anywhere in any message. */
#define FRAGMENT_BYTES (PAYLOAD_STRIDE_BYTES + 8)

static const uint32_t sizes[] = { 1,   7,   8,	  15,	16,   17,   64,	  255,
				  256, 257, 1400, 2048, 2049, 4099, 65536 };
static const uint32_t positions[] = { 0, 1, 63, 1000, PAYLOAD_POSITIONS - 1 };

/* One message, in a buffer of exactly its size, so that ASan sees a check that reads past it. */
struct sample {
	struct payload payload;
	uint32_t position;
	uint32_t size;
	uint8_t *data;
};

static void
restore(struct sample *sample)
{
	memcpy(sample->data, payload_at(&sample->payload, sample->position), sample->size);
}

static bool
passes(const struct sample *sample)
{
	const struct payload *payload = &sample->payload;
	bool in_place = payload_matches(payload, sample->position, sample->data, sample->size);

	/* Only short messages are checked in another way when they are copied. */
	if (sample->size > PAYLOAD_WHOLE_BYTES)
		return in_place;

	uint8_t *inbox = calloc(1, sample->size);

	assert_int_equal(
		payload_copy_matches(payload, sample->position, inbox, sample->data, sample->size),
		in_place);
	assert_memory_equal(inbox, sample->data, sample->size);
	free(inbox);
	return in_place;
}

static void
assert_caught(struct sample *sample, const char *fault, uint32_t offset)
{
	if (passes(sample))
		fail_msg("missed %s at byte %u of %u, position %u", fault, offset, sample->size,
			 sample->position);
	restore(sample);
}

static void
for_each_sample(uint32_t min_size, void (*test)(struct sample *sample))
{
	for (size_t i = 0; i < COUNT(sizes); i++) {
		if (sizes[i] < min_size)
			continue;

		struct sample sample = { .size = sizes[i], .data = malloc(sizes[i]) };

		assert_true(payload_init(&sample.payload, sample.size));
		for (size_t j = 0; j < COUNT(positions); j++) {
			sample.position = positions[j];
			restore(&sample);
			assert_true(passes(&sample));
			test(&sample);
		}
		free(sample.data);
		payload_free(&sample.payload);
	}
}

static const uint8_t *
earlier_message(const struct sample *sample, uint32_t age)
{
	uint32_t back = PAYLOAD_POSITIONS - age % PAYLOAD_POSITIONS;

	return payload_at(&sample->payload, (sample->position + back) % PAYLOAD_POSITIONS);
}

static void
try_wrong_lengths(struct sample *sample)
{
	const void *right = payload_at(&sample->payload, sample->position);

	assert_false(payload_matches(&sample->payload, sample->position, right, 0));
	assert_false(payload_matches(&sample->payload, sample->position, right, sample->size - 1));
	assert_false(payload_matches(&sample->payload, sample->position, right, sample->size + 1));
	assert_false(payload_copy_matches(&sample->payload, sample->position, sample->data, right,
					  sample->size + 1));
}

static void
wrong_length_is_caught(void **state)
{
	(void)state;
	for_each_sample(1, try_wrong_lengths);
}

static void
try_other_messages(struct sample *sample)
{
	/* One byte can only tell 256 messages apart. */
	uint32_t oldest = sample->size == 1 ? 128 : 1u << 20;

	for (uint32_t age = 1; age <= oldest; age *= 2) {
		memcpy(sample->data, earlier_message(sample, age), sample->size);
		assert_caught(sample, "a repeated message", 0);
	}
	memcpy(sample->data, payload_at(&sample->payload, payload_advance(sample->position, 1)),
	       sample->size);
	assert_caught(sample, "a skipped message", 0);
}

static void
message_out_of_sequence_is_caught(void **state)
{
	(void)state;
	for_each_sample(1, try_other_messages);
}

static void
try_stale_fragments(struct sample *sample)
{
	for (uint32_t at = 0; at + FRAGMENT_BYTES <= sample->size; at += 13) {
		memcpy(sample->data + at, earlier_message(sample, 1u << at % 17) + at,
		       FRAGMENT_BYTES);
		assert_caught(sample, "a stale fragment", at);
	}
}

static void
stale_fragment_is_caught_anywhere(void **state)
{
	(void)state;
	for_each_sample(FRAGMENT_BYTES, try_stale_fragments);
}

static void
try_shifted_fragments(struct sample *sample)
{
	for (uint32_t at = 0; at + FRAGMENT_BYTES + 16 <= sample->size; at += 13) {
		uint32_t shift = 1 + at % 16;

		memmove(sample->data + at, sample->data + at + shift, FRAGMENT_BYTES);
		assert_caught(sample, "a fragment shifted down", at);
		memmove(sample->data + at + shift, sample->data + at, FRAGMENT_BYTES);
		assert_caught(sample, "a fragment shifted up", at);
	}
}

static void
shifted_fragment_is_caught_anywhere(void **state)
{
	(void)state;
	for_each_sample(FRAGMENT_BYTES, try_shifted_fragments);
}

static void
try_misplaced_fragments(struct sample *sample)
{
	const uint32_t length = 2 * PAYLOAD_STRIDE_BYTES;

	for (uint32_t to = 0; to + length <= sample->size; to += length) {
		for (uint32_t from = 0; from + length <= sample->size; from += length) {
			if (from == to)
				continue;
			memcpy(sample->data + to, sample->data + from, length);
			assert_caught(sample, "a misplaced fragment", to);
		}
	}
}

static void
misplaced_fragment_is_caught_anywhere(void **state)
{
	(void)state;
	for_each_sample(2048, try_misplaced_fragments);
}

static void
try_flipped_bits(struct sample *sample)
{
	for (uint32_t at = 0; at < sample->size; at++) {
		if (sample->size > PAYLOAD_WHOLE_BYTES && at >= 64 && at < sample->size - 64)
			continue;
		sample->data[at] ^= 1u << at % 8;
		assert_caught(sample, "a flipped bit", at);
	}
}

static void
flipped_bit_is_caught_in_short_messages_and_at_the_ends_of_long_ones(void **state)
{
	(void)state;
	for_each_sample(1, try_flipped_bits);
}

static void
recurring_fault_in_any_byte_is_caught_within_64_messages(void **state)
{
	(void)state;
	uint8_t data[4099];
	struct sample sample = { .size = sizeof(data), .data = data };

	assert_true(payload_init(&sample.payload, sample.size));
	for (uint32_t at = 0; at < sample.size; at++) {
		unsigned caught = 0;

		for (sample.position = 100; sample.position < 164; sample.position++) {
			restore(&sample);
			data[at] ^= 1;
			caught += !passes(&sample);
		}
		assert_int_not_equal(caught, 0);
	}
	payload_free(&sample.payload);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(wrong_length_is_caught),
		cmocka_unit_test(message_out_of_sequence_is_caught),
		cmocka_unit_test(stale_fragment_is_caught_anywhere),
		cmocka_unit_test(shifted_fragment_is_caught_anywhere),
		cmocka_unit_test(misplaced_fragment_is_caught_anywhere),
		cmocka_unit_test(
			flipped_bit_is_caught_in_short_messages_and_at_the_ends_of_long_ones),
		cmocka_unit_test(recurring_fault_in_any_byte_is_caught_within_64_messages),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
