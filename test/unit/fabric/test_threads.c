/* FI_THREAD_SAFE. Threads count their faults, as cmocka can fail only on the main one. */
#include <pthread.h>
#include <stdatomic.h>

#include "node.h"

#define PAIRS 3
#define ROUNDS 60

static atomic_uint faults, awake;

/* Any thread may read any other's completion, so each is handed over through its context. */
static void
await(struct node *node, atomic_bool *done)
{
	for (uint64_t since_ms = now_ms(); !*done && !faults;) {
		struct fi_cq_tagged_entry entry;
		ssize_t result = fi_cq_sread(node->cq, &entry, 1, NULL, 1);

		if (result == 1)
			*(atomic_bool *)entry.op_context = true;
		else if (result != -FI_EAGAIN || now_ms() - since_ms > PATIENCE_MS)
			faults++;
	}
	*done = false;
}

struct talker {
	pthread_t thread;
	struct node *node;
	uint64_t tag;
	const char *bytes;
	char *target;
	atomic_bool sent, received;
};

static void *
talk(void *argument)
{
	struct talker *talker = argument;
	struct node *node = talker->node;

	for (size_t i = 0; i < ROUNDS && !faults; i++) {
		size_t length = i % 10 ? 1 + 50 * i : ANNOUNCED_BYTES;
		fi_addr_t own;
		ssize_t result;

		faults += fi_av_insert(node->av, node->name.bytes, 1, &own, 0, NULL) != 1;
		faults += receive_with(node, talker->target, length, talker->tag, &talker->received,
				       0) != 0;
		do
			result = send_with(node, talker->bytes + i, length, talker->tag,
					   &talker->sent, 0);
		while (result == -FI_EAGAIN);
		faults += result != 0;
		await(node, &talker->sent);
		await(node, &talker->received);
		faults += memcmp(talker->target, talker->bytes + i, length) != 0;
		faults += fi_av_remove(node->av, &own, 1, 0) != 0;
	}
	return NULL;
}

static void
threads_share_an_endpoint_its_queue_and_its_vector(void **state UNUSED)
{
	static struct talker talkers[2 * PAIRS];
	const char *bytes = pattern(2 * EAGER_BYTES);

	open_pair((struct node_options){ .counts = true });
	for (size_t i = 0; i < COUNT_OF(talkers); i++) {
		talkers[i] = (struct talker){ .node = i % 2 ? a : b,
					      .tag = i / 2,
					      .bytes = bytes + i / 2 * KIB,
					      .target = blank(ANNOUNCED_BYTES) };
		OK(pthread_create(&talkers[i].thread, NULL, talk, &talkers[i]));
	}

	int waited = fi_cntr_wait(a->received, PAIRS * ROUNDS, PATIENCE_MS);

	for (size_t i = 0; i < COUNT_OF(talkers); i++)
		OK(pthread_join(talkers[i].thread, NULL));
	OK(waited);
	OK(faults);
	assert_int_equal(fi_cntr_read(b->sent), PAIRS * ROUNDS);
}

static void *
read_for_ever(void *result)
{
	struct fi_cq_tagged_entry entry;

	*(ssize_t *)result = fi_cq_sread(a->cq, &entry, 1, NULL, -1);
	awake++;
	return NULL;
}

static void *
wait_for_ever(void *result)
{
	*(ssize_t *)result = fi_cntr_wait(a->sent, 1, -1);
	awake++;
	return NULL;
}

static int
signal_queue(void)
{
	return fi_cq_signal(a->cq);
}

static int
count_error(void)
{
	return fi_cntr_adderr(a->sent, 1);
}

/* Nothing shows when a thread has begun to wait, so it is woken until it returns. */
static void
wake_sleepers(void *(*sleeper)(void *result), int (*wake)(void), ssize_t expected)
{
	pthread_t threads[3];
	ssize_t results[COUNT_OF(threads)];

	awake = 0;
	node_open(a, (struct node_options){ .counts = true });
	for (size_t i = 0; i < COUNT_OF(threads); i++)
		OK(pthread_create(&threads[i], NULL, sleeper, &results[i]));
	for (uint64_t since_ms = now_ms(); awake < COUNT_OF(threads); keep_waiting(since_ms)) {
		usleep(5000);
		OK(wake());
	}
	for (size_t i = 0; i < COUNT_OF(threads); i++) {
		OK(pthread_join(threads[i], NULL));
		assert_int_equal(results[i], expected);
	}
}

static void
a_signal_ends_blocking_reads(void **state UNUSED)
{
	wake_sleepers(read_for_ever, signal_queue, -FI_EAGAIN);
}

static void
an_error_ends_waits_on_a_counter(void **state UNUSED)
{
	wake_sleepers(wait_for_ever, count_error, -FI_EAVAIL);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(threads_share_an_endpoint_its_queue_and_its_vector),
		TEST(a_signal_ends_blocking_reads),
		TEST(an_error_ends_waits_on_a_counter),
	};

	return RUN(tests);
}
