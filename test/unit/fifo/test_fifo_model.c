/* Every call of the FIFO, in random order on one thread, against a plain queue. */
#include <errno.h>

#include "test/support/seeded.h"
#include "test/unit/fifo/fifo_pattern.h"

#define SEGMENTS_MAX 64
#define SEGMENT_BYTES_MAX 128
#define LENGTH_MAX (SEGMENTS_MAX * SEGMENT_BYTES_MAX + 1)
#define BURST 8
#define STEPS 600

struct entry {
	enum {
		CLAIMED,
		READY,
		CANCELLED
	} state;
	uint64_t number;
	size_t length;
	size_t segments;
	struct weft_fifo_claim claim;
};

struct trial {
	struct random *random;
	struct weft_fifo *fifo;
	struct weft_fifo_options options;
	size_t segment_count;
	size_t segment_bytes;
	size_t longest;
	struct entry queue[SEGMENTS_MAX];
	unsigned count;
	uint64_t next_number;
};

static uint8_t buffers[BURST][LENGTH_MAX];

static size_t
segments_for(const struct trial *trial, size_t length)
{
	return length ? (length + trial->segment_bytes - 1) / trial->segment_bytes : 1;
}

static size_t
used_segments(const struct trial *trial)
{
	size_t used = 0;

	for (unsigned i = 0; i < trial->count; i++)
		used += trial->queue[i].segments;
	return used;
}

static bool
only_producer_is_busy(const struct trial *trial)
{
	return !trial->options.many_producers && trial->count &&
	       trial->queue[trial->count - 1].state == CLAIMED;
}

static int
model_append(struct trial *trial, struct entry entry)
{
	entry.segments = segments_for(trial, entry.length);
	if (only_producer_is_busy(trial))
		return -EBUSY;
	if (entry.segments > trial->segment_count)
		return -EMSGSIZE;
	if (entry.segments > trial->segment_count - used_segments(trial))
		return -EAGAIN;
	trial->queue[trial->count++] = entry;
	return 0;
}

static void
model_drop(struct trial *trial, unsigned count)
{
	trial->count -= count;
	memmove(trial->queue, trial->queue + count, trial->count * sizeof(trial->queue[0]));
}

/* The queue positions of the payloads that the consumer can see. */
static unsigned
model_visible(const struct trial *trial, unsigned positions[SEGMENTS_MAX], unsigned capacity)
{
	unsigned count = 0;

	for (unsigned i = 0; i < trial->count && trial->queue[i].state != CLAIMED; i++)
		if (trial->queue[i].state == READY && count < capacity)
			positions[count++] = i;
	return count;
}

static void
model_drop_cancelled(struct trial *trial)
{
	while (trial->count && trial->queue[0].state == CANCELLED)
		model_drop(trial, 1);
}

static size_t
pick_length(struct trial *trial)
{
	if (random_percent(trial->random, 5))
		return trial->segment_count * trial->segment_bytes + random_below(trial->random, 2);
	return random_size(trial->random, trial->longest);
}

static void
put(struct trial *trial)
{
	struct weft_fifo_payload payloads[BURST];
	unsigned count = random_below(trial->random, BURST + 1);
	int accepted = 0;
	int error = 0;

	for (unsigned i = 0; i < count; i++) {
		struct entry entry = { READY, trial->next_number++, pick_length(trial) };
		size_t cut = random_percent(trial->random, 50)
				     ? entry.length
				     : random_below(trial->random, entry.length + 1);

		payloads[i] = pattern_payload(buffers[i], entry.number, entry.length, cut);
		if (!error)
			error = model_append(trial, entry);
		accepted += !error;
	}
	assert_int_equal(weft_fifo_put_burst(trial->fifo, payloads, count),
			 accepted ? accepted : error);
}

static void
claim(struct trial *trial)
{
	struct entry entry = { CLAIMED, trial->next_number++, pick_length(trial) };
	int result = weft_fifo_claim(trial->fifo, entry.length, &entry.claim);

	assert_int_equal(result, model_append(trial, entry));
	if (result == 0)
		assert_int_equal(spans_length(entry.claim.spans), entry.length);
}

static void
end_claim(struct trial *trial, struct entry *entry)
{
	uint64_t metadata[4];

	assert_int_equal(weft_fifo_commit(trial->fifo, &entry->claim, entry->length + 1, NULL),
			 -EINVAL);
	if (random_percent(trial->random, 25)) {
		weft_fifo_cancel(trial->fifo, &entry->claim);
		entry->state = CANCELLED;
		if (!trial->options.many_producers)
			trial->count--;
		return;
	}
	entry->length -= random_size(trial->random, entry->length);
	pattern_write(entry->claim.spans, metadata, entry->number, entry->length);
	assert_int_equal(weft_fifo_commit(trial->fifo, &entry->claim, entry->length, metadata), 0);
	entry->state = READY;
	if (!trial->options.many_producers)
		entry->segments = segments_for(trial, entry->length);
}

static void
end_some_claims(struct trial *trial)
{
	for (unsigned i = 0; i < trial->count; i++)
		if (trial->queue[i].state == CLAIMED && random_percent(trial->random, 60))
			end_claim(trial, &trial->queue[i]);
}

static void
peek(struct trial *trial)
{
	struct weft_fifo_payload payloads[BURST];
	unsigned positions[SEGMENTS_MAX];
	unsigned capacity = 1 + random_below(trial->random, BURST);
	unsigned count = model_visible(trial, positions, capacity);

	assert_int_equal(weft_fifo_peek_burst(trial->fifo, payloads, capacity), count);
	for (unsigned i = 0; i < count; i++) {
		assert_true(pattern_intact(&payloads[i], trial->queue[positions[i]].number));
		assert_int_equal(
			(uintptr_t)payloads[i].spans[0].iov_base % trial->options.alignment, 0);
	}
	if (count == 0)
		model_drop_cancelled(trial);
}

static void
release(struct trial *trial)
{
	unsigned positions[SEGMENTS_MAX];
	unsigned count = random_size(trial->random, BURST);
	bool enough = model_visible(trial, positions, count) == count;

	assert_int_equal(weft_fifo_release(trial->fifo, count), enough ? 0 : -EINVAL);
	if (enough && count)
		model_drop(trial, positions[count - 1] + 1);
}

static void
get(struct trial *trial)
{
	struct weft_fifo_payload payloads[BURST];
	unsigned positions[SEGMENTS_MAX];
	unsigned visible = model_visible(trial, positions, BURST);
	size_t buffer_bytes = pick_length(trial);
	int result = weft_fifo_get_burst(trial->fifo, buffers[0], buffer_bytes, payloads, BURST);
	size_t offset = 0;
	int count;

	for (count = 0; count < (int)visible; count++) {
		const struct entry *entry = &trial->queue[positions[count]];

		if (offset + entry->length > buffer_bytes)
			break;
		assert_true(count < result);
		assert_ptr_equal(payloads[count].spans[0].iov_base, buffers[0] + offset);
		assert_int_equal(payloads[count].spans[0].iov_len, entry->length);
		assert_true(pattern_intact(&payloads[count], entry->number));
		offset += entry->length;
	}
	assert_int_equal(result, visible && !count ? -EMSGSIZE : count);
	if (count)
		model_drop(trial, positions[count - 1] + 1);
	else if (!visible)
		model_drop_cancelled(trial);
}

static void
agrees_with_the_model_in_a_region_of_any_alignment(struct random *random)
{
	static void (*const actions[])(struct trial *) = {
		put, put, claim, end_some_claims, end_some_claims, peek, release, get,
	};
	struct trial trial = { .random = random, .segment_count = 1 };
	struct weft_fifo_options *options = &trial.options;

	options->size = sizeof(*options);
	options->segment_count = 1 + random_size(random, SEGMENTS_MAX - 1);
	options->segment_bytes = 1 + random_size(random, SEGMENT_BYTES_MAX - 1);
	options->alignment = 1u << random_below(random, 8);
	options->many_producers = random_percent(random, 50);
	options->region_bytes = weft_fifo_region_bytes(options);
	while (trial.segment_count < options->segment_count)
		trial.segment_count *= 2;
	while (trial.segment_bytes < options->segment_bytes)
		trial.segment_bytes += options->alignment;
	trial.longest = random_size(random, trial.segment_count * trial.segment_bytes);

	/* test_free() checks that nothing was written past the block. */
	size_t misalignment = random_below(random, 256);
	uint8_t *block = test_malloc(misalignment + options->region_bytes);

	options->region = block + misalignment;
	assert_int_equal(weft_fifo_create(options, &trial.fifo), 0);
	assert_int_equal(weft_fifo_payload_limit(trial.fifo),
			 trial.segment_count * trial.segment_bytes);
	for (unsigned step = 0; step < STEPS; step++) {
		actions[random_below(random, sizeof(actions) / sizeof(actions[0]))](&trial);
		if (!only_producer_is_busy(&trial))
			assert_int_equal(weft_fifo_used_bytes(trial.fifo),
					 used_segments(&trial) * trial.segment_bytes);
	}
	weft_fifo_destroy(trial.fifo);
	test_free(block);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		seeded_test(agrees_with_the_model_in_a_region_of_any_alignment, 400),
	};

	return cmocka_run_group_tests_name("fifo model", tests, NULL, NULL);
}
