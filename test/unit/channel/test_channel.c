#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "channel/channel.h"
#include "test/support/seeded.h"

#define RECORDS 30000

static struct channel near, far;
static int memfd;

static int
set_up(void **state __rte_unused)
{
	memfd = channel_create(&near);
	return channel_attach(&far, memfd);
}

static int
tear_down(void **state __rte_unused)
{
	channel_destroy(&near);
	channel_destroy(&far);
	return close(memfd);
}

/* Mostly short. A record is full of one byte, so old ones hold every tag wherever headers go. */
static uint32_t
length_of(uint32_t number)
{
	uint32_t mixed = number * 2654435761u >> 8;

	return mixed % (mixed % 7 ? 300 : CHANNEL_RECORD_MAX_BYTES + 1);
}

static bool
write_numbered(struct channel *channel, uint32_t number)
{
	static _Thread_local uint8_t bytes[CHANNEL_RECORD_MAX_BYTES];
	uint8_t *at = channel_reserve(channel, length_of(number));

	if (!at)
		return false;
	channel_copy(at, memset(bytes, (uint8_t)number, length_of(number)), length_of(number));
	channel_commit(channel, length_of(number), (uint8_t)(number >> 8));
	return true;
}

static void
expect_numbered(const struct channel_record *record, uint32_t number)
{
	assert_int_equal(record->length, length_of(number));
	assert_int_equal(record->label, (uint8_t)(number >> 8));
	if (!record->length)
		return;
	assert_int_equal(record->data[0], (uint8_t)number);
	assert_int_equal(memcmp(record->data, record->data + 1, record->length - 1), 0);
}

static void
old_bytes_never_pass_for_a_record(void **state __rte_unused)
{
	struct channel_record record = { 0 };

	for (uint32_t number = 0; number < RECORDS; number++) {
		assert_true(write_numbered(&near, number));
		assert_true(channel_read(&far, &record));
		expect_numbered(&record, number);
		assert_false(channel_read(&far, &record));
		channel_release(&far, 0);
	}
	assert_false(far.is_broken);
}

static void
kept_record_stays_while_the_ring_goes_round_it(void **state __rte_unused)
{
	struct channel_record kept = { 0 }, record;
	uint32_t written = 0, read = 0;

	while (length_of(written) < 4000)
		read = ++written;
	assert_true(write_numbered(&near, written++) && channel_read(&far, &kept));

	uint32_t kept_number = read++, kept_blocks = 1u << far.reader.block;

	while (written < RECORDS) {
		while (write_numbered(&near, written))
			written++;
		assert_true(written > read);
		while (channel_read(&far, &record))
			expect_numbered(&record, read++);
		channel_release(&far, kept_blocks);
	}
	expect_numbered(&kept, kept_number);
}

static void *
write_all(void *unused __rte_unused)
{
	for (uint32_t number = 0; number < RECORDS; number++)
		while (!write_numbered(&near, number))
			sched_yield();
	return NULL;
}

/* Both threads use one mapping, or ThreadSanitizer would not see that they share it. */
static void
records_cross_threads_in_order(void **state __rte_unused)
{
	struct channel reader = { .reader = near.writer };
	struct channel_record record = { 0 };
	pthread_t writer;

	reader.reader.flips = 0;
	assert_int_equal(pthread_create(&writer, NULL, write_all, NULL), 0);
	for (uint32_t number = 0; number < RECORDS; number++) {
		for (channel_release(&reader, 0); !channel_read(&reader, &record); sched_yield())
			channel_release(&reader, 0);
		expect_numbered(&record, number);
	}
	pthread_join(writer, NULL);
}

static uint64_t
resident_pages(void)
{
	struct stat file;

	assert_int_equal(fstat(memfd, &file), 0);
	return file.st_blocks * 512 / sysconf(_SC_PAGESIZE);
}

static void
drain(struct channel *channel)
{
	struct channel_record record = { 0 };

	while (channel_read(channel, &record))
		continue;
	channel_release(channel, 0);
}

static void
idle_channel_shrinks_to_a_page_and_keepalives_leave_it_so(void **state __rte_unused)
{
	struct channel *ends[] = { &near, &far };

	for (unsigned end = 0; end < 2; end++)
		for (uint32_t number = 0; write_numbered(ends[end], number);)
			number++;
	assert_true(resident_pages() > 16);
	for (unsigned second = 0; second < 100; second++) {
		for (unsigned end = 0; end < 2; end++) {
			drain(ends[!end]);
			channel_trim(ends[end]);
			for (unsigned i = 0; i < 4; i++) {
				assert_non_null(channel_reserve(ends[end], 72));
				channel_commit(ends[end], 72, 0);
			}
		}
		if (second >= 3)
			assert_int_equal(resident_pages(), 1);
	}
}

static void
writer_wakes_an_armed_reader_once(void **state __rte_unused)
{
	assert_true(channel_arm(&far) && write_numbered(&near, 1));
	assert_true(channel_must_wake(&near));
	assert_false(channel_must_wake(&near));
	assert_false(channel_arm(&far));
	channel_disarm(&far);
	assert_false(channel_must_wake(&near));
}

static void
memory_that_could_shrink_is_refused(void **state __rte_unused)
{
	int unsealed = memfd_create("test", 0);
	struct channel channel;
	struct stat file;

	assert_true(fstat(memfd, &file) == 0 && ftruncate(unsealed, file.st_size) == 0);
	assert_int_equal(channel_attach(&channel, unsealed), -EPROTO);
	assert_int_equal(ftruncate(memfd, 0), -1);
	close(unsealed);
}

static void
jump_to_its_own_block_breaks_the_channel(void **state __rte_unused)
{
	struct channel_record record = { 0 };

	*(channel_header *)near.writer.at = near.writer.tag | (uint32_t)CHANNEL_JUMP << 16;
	assert_false(channel_read(&far, &record));
	assert_true(far.is_broken);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(old_bytes_never_pass_for_a_record),
		TEST(kept_record_stays_while_the_ring_goes_round_it),
		TEST(records_cross_threads_in_order),
		TEST(idle_channel_shrinks_to_a_page_and_keepalives_leave_it_so),
		TEST(writer_wakes_an_armed_reader_once),
		TEST(memory_that_could_shrink_is_refused),
		TEST(jump_to_its_own_block_breaks_the_channel),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
