/* The FIFO's set-up and limits, and its use between threads. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "support/error.h"
#include "test/support/seeded.h"
#include "test/unit/fifo/fifo_pattern.h"

#define OPTIONS(...) \
	(&(struct weft_fifo_options){ .size = sizeof(struct weft_fifo_options), __VA_ARGS__ })

#define PRODUCERS_MAX 4
#define PAYLOADS_EACH 10000
#define LENGTH_MAX 300
#define BURST 16

static struct weft_fifo *
create(const struct weft_fifo_options *options)
{
	struct weft_fifo *fifo = NULL;

	assert_int_equal(weft_fifo_create(options, &fifo), 0);
	return fifo;
}

static void
check_refused(const struct weft_fifo_options *options, int error, const char *cause)
{
	struct weft_fifo *fifo = NULL;

	assert_int_equal(weft_fifo_create(options, &fifo), error);
	assert_null(fifo);
	assert_non_null(strstr(error_last(), cause));
}

static void
bad_options_are_refused_by_name(void **state)
{
	static uint8_t region[4096];
	int64_t needed_bytes = weft_fifo_region_bytes(OPTIONS(.segment_count = 8));

	(void)state;
	assert_in_range(needed_bytes, 8 * 64, sizeof(region));
	check_refused(
		OPTIONS(.segment_count = 8, .region = region, .region_bytes = needed_bytes - 1),
		-EINVAL, "need a region");
	check_refused(OPTIONS(.segment_count = (1u << 28) + 1), -EINVAL, "at most 268435456");
	check_refused(OPTIONS(.segment_bytes = UINT32_MAX), -EINVAL, "at most 1 GiB");
	check_refused(OPTIONS(.alignment = 48), -EINVAL, "power of two");
	check_refused(OPTIONS(.alignment = 1u << 31), -EINVAL, "power of two");
	check_refused(OPTIONS(.on_node = true, .node = 100000), -EINVAL, "no NUMA node 100000");
	check_refused(OPTIONS(.on_node = true, .region = region), -EINVAL, "not both");
	check_refused(OPTIONS(.segment_count = 1u << 28, .segment_bytes = 1u << 30), -ENOMEM,
		      "cannot map");
	check_refused(&(struct weft_fifo_options){ 0 }, -EINVAL, "size");
	assert_int_equal(weft_fifo_region_bytes(OPTIONS(.alignment = 3)), -EINVAL);
}

static void
the_default_holds_one_mebibyte(void **state)
{
	struct weft_fifo *fifo = create(NULL);

	(void)state;
	assert_int_equal(weft_fifo_payload_limit(fifo), 1 << 20);
	assert_int_equal(weft_fifo_used_bytes(fifo), 0);
	weft_fifo_destroy(fifo);
}

static void
lengths_whose_sum_wraps_are_too_long(void **state)
{
	struct weft_fifo *fifo = create(NULL);
	struct weft_fifo_payload payload = { .spans = { { state, SIZE_MAX }, { state, 2 } } };
	struct weft_fifo_claim claim;

	assert_int_equal(weft_fifo_put_burst(fifo, &payload, 1), -EMSGSIZE);
	assert_int_equal(weft_fifo_claim(fifo, (size_t)UINT32_MAX + 2, &claim), -EMSGSIZE);
	weft_fifo_destroy(fifo);
}

static void
a_short_read_lands_in_place_across_the_wrap(void **state)
{
	struct weft_fifo *fifo = create(
		OPTIONS(.segment_count = 4, .segment_bytes = 4, .alignment = 4, .on_node = true));
	struct weft_fifo_payload payload = { .spans = { { "twelve bytes", 12 } } };
	const uint64_t zeroes[4] = { 0 };
	struct weft_fifo_claim claim;
	char text[16] = "";
	int ends[2];

	(void)state;
	assert_int_equal(weft_fifo_put_burst(fifo, &payload, 1), 1);
	assert_int_equal(weft_fifo_release(fifo, 1), 0);
	assert_int_equal(pipe(ends), 0);
	assert_int_equal(write(ends[1], "wrapped", 7), 7);

	assert_int_equal(weft_fifo_claim(fifo, 16, &claim), 0);
	assert_int_equal(readv(ends[0], claim.spans, 2), 7);
	assert_int_equal(weft_fifo_commit(fifo, &claim, 7, NULL), 0);
	assert_int_equal(weft_fifo_used_bytes(fifo), 8);

	assert_int_equal(weft_fifo_peek_burst(fifo, &payload, 1), 1);
	assert_int_equal(payload.spans[1].iov_len, 3);
	assert_memory_equal(payload.metadata, zeroes, sizeof(zeroes));
	assert_int_equal(writev(ends[1], payload.spans, 2), 7);
	assert_int_equal(read(ends[0], text, sizeof(text)), 7);
	assert_string_equal(text, "wrapped");
	close(ends[0]);
	close(ends[1]);
	weft_fifo_destroy(fifo);
}

static void
order_holds_when_the_rings_counters_wrap(void **state)
{
	const size_t length = 700001;
	struct weft_fifo *fifo =
		create(OPTIONS(.segment_count = 1u << 21, .segment_bytes = 1, .alignment = 1));
	struct weft_fifo_payload oldest;
	struct weft_fifo_claim claim;

	(void)state;
	for (uint64_t number = 0; number < UINT32_MAX / length + 10; number++) {
		uint64_t metadata[4] = { number };

		assert_int_equal(weft_fifo_claim(fifo, length, &claim), 0);
		assert_int_equal(weft_fifo_commit(fifo, &claim, length, metadata), 0);
		if (number == 0)
			continue;
		assert_int_equal(weft_fifo_claim(fifo, length, &claim), -EAGAIN);
		assert_int_equal(weft_fifo_used_bytes(fifo), 2 * length);
		assert_int_equal(weft_fifo_peek_burst(fifo, &oldest, 1), 1);
		assert_int_equal(oldest.metadata[0], number - 1);
		assert_int_equal(weft_fifo_release(fifo, 1), 0);
	}
	weft_fifo_destroy(fifo);
}

/* Threads. A payload's number is its producer's index times PAYLOADS_EACH, plus its place. */

struct producer {
	pthread_t thread;
	struct weft_fifo *fifo;
	struct random random;
	uint64_t next;
	uint64_t end;
	atomic_bool done;
};

/* Sleeping, unlike yielding, gets the core back promptly on a loaded machine. */
static void
let_others_run(void)
{
	usleep(1);
}

static int
produce_by_copy(struct producer *producer)
{
	struct weft_fifo_payload payloads[BURST];
	uint8_t buffers[BURST][LENGTH_MAX];
	unsigned wanted = 1 + random_below(&producer->random, BURST);
	unsigned count;

	for (count = 0; count < wanted && producer->next + count < producer->end; count++) {
		size_t length = random_size(&producer->random, LENGTH_MAX);

		payloads[count] =
			pattern_payload(buffers[count], producer->next + count, length, length);
	}
	return weft_fifo_put_burst(producer->fifo, payloads, count);
}

static int
produce_in_place(struct producer *producer)
{
	size_t length = random_size(&producer->random, LENGTH_MAX);
	struct weft_fifo_claim claim;
	uint64_t metadata[4];
	int error = weft_fifo_claim(producer->fifo, LENGTH_MAX, &claim);

	if (error)
		return error;
	if (random_percent(&producer->random, 1))
		let_others_run();
	if (random_percent(&producer->random, 10)) {
		weft_fifo_cancel(producer->fifo, &claim);
		return 0;
	}
	pattern_write(claim.spans, metadata, producer->next, length);
	error = weft_fifo_commit(producer->fifo, &claim, length, metadata);
	return error ? error : 1;
}

/* Any other error ends it early, which the consumer's count shows. */
static void *
produce(void *argument)
{
	struct producer *producer = argument;

	while (producer->next < producer->end) {
		int count = random_percent(&producer->random, 50) ? produce_by_copy(producer)
								  : produce_in_place(producer);

		if (count == -EAGAIN)
			let_others_run();
		else if (count < 0)
			break;
		else
			producer->next += count;
	}
	producer->done = true;
	return NULL;
}

/* Returns how many payloads it took, and counts those that are damaged or out of order. */
static int
consume(struct weft_fifo *fifo, bool copying, uint64_t received[PRODUCERS_MAX], unsigned *faults)
{
	struct weft_fifo_payload payloads[BURST];
	uint8_t buffer[2 * LENGTH_MAX];
	int count = copying ? weft_fifo_get_burst(fifo, buffer, sizeof(buffer), payloads, BURST)
			    : weft_fifo_peek_burst(fifo, payloads, BURST);

	for (int i = 0; i < count; i++) {
		uint64_t producer = payloads[i].metadata[0] / PAYLOADS_EACH % PRODUCERS_MAX;

		*faults += !pattern_intact(&payloads[i],
					   producer * PAYLOADS_EACH + received[producer]++);
	}
	if (count < 0 || (!copying && weft_fifo_release(fifo, count)))
		++*faults;
	return count;
}

static void
check_threads(struct random *random, unsigned producer_count)
{
	struct weft_fifo *fifo = create(OPTIONS(.segment_count = 128 << random_below(random, 4),
						.many_producers = producer_count > 1));
	struct producer producers[PRODUCERS_MAX];
	uint64_t received[PRODUCERS_MAX] = { 0 };
	unsigned faults = 0;

	for (unsigned i = 0; i < producer_count; i++) {
		producers[i] = (struct producer){
			.fifo = fifo,
			.random = { random_next(random) },
			.next = i * PAYLOADS_EACH,
			.end = (i + 1) * PAYLOADS_EACH,
		};
		assert_int_equal(pthread_create(&producers[i].thread, NULL, produce, &producers[i]),
				 0);
	}
	for (unsigned done = 0; done < producer_count || weft_fifo_used_bytes(fifo);) {
		if (consume(fifo, random_percent(random, 50), received, &faults) > 0)
			continue;
		if (done < producer_count && producers[done].done)
			pthread_join(producers[done++].thread, NULL);
		else
			let_others_run();
	}
	weft_fifo_destroy(fifo);
	assert_int_equal(faults, 0);
	for (unsigned i = 0; i < producer_count; i++)
		assert_int_equal(received[i], PAYLOADS_EACH);
}

static void
one_producer_reaches_another_thread_intact_and_in_order(struct random *random)
{
	check_threads(random, 1);
}

static void
several_producers_each_keep_their_order(struct random *random)
{
	check_threads(random, 2 + random_below(random, PRODUCERS_MAX - 1));
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bad_options_are_refused_by_name),
		cmocka_unit_test(the_default_holds_one_mebibyte),
		cmocka_unit_test(lengths_whose_sum_wraps_are_too_long),
		cmocka_unit_test(a_short_read_lands_in_place_across_the_wrap),
		cmocka_unit_test(order_holds_when_the_rings_counters_wrap),
		seeded_test(one_producer_reaches_another_thread_intact_and_in_order, 4),
		seeded_test(several_producers_each_keep_their_order, 6),
	};

	return cmocka_run_group_tests_name("fifo", tests, NULL, NULL);
}
