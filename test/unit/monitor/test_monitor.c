/* Pages of counters, read by one thread while another polls. */
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>

#include <cmocka.h>

#include "monitor/page.h"

#define ENDPOINTS 5000

static struct weft_worker *worker;
static struct weft_link *loopback;
static atomic_bool polling;

static int
set_up(void **state)
{
	(void)state;
	return weft_link_open(&(struct weft_link_options){ sizeof(struct weft_link_options),
							   "socket", "127.0.0.1" },
			      &loopback) ||
	       weft_worker_create(NULL, &worker);
}

static int
tear_down(void **state)
{
	(void)state;
	weft_worker_destroy(worker);

	int error = weft_link_close(loopback);
	struct page *page = page_read(TOPIC_STATS, 0, 1);

	error |= (int)page->count;
	free(page);
	return error;
}

/* It sleeps without limit, so it has to be woken. */
static void *
keep_polling(void *unused)
{
	while (atomic_load(&polling)) {
		weft_poll(worker, NULL, 0);
		weft_wait(worker, UINT64_MAX);
	}
	return unused;
}

static void
pages_give_each_endpoint_once_across_holes(void **state)
{
	struct weft_endpoint *endpoint;
	unsigned count = 0, last_id = 0;
	uint64_t cursor = 0;
	pthread_t thread;

	(void)state;
	for (unsigned i = 0; i < 3 * ENDPOINTS; i++) {
		assert_int_equal(
			weft_endpoint_create(worker, loopback, "127.0.0.1:9", NULL, &endpoint), 0);
		if (i / (ENDPOINTS / 2) % 5)
			weft_endpoint_free(endpoint);
	}
	weft_poll(worker, NULL, 0);
	atomic_store(&polling, true);
	assert_int_equal(pthread_create(&thread, NULL, keep_polling, NULL), 0);
	do {
		struct page *page = page_read(TOPIC_ENDPOINTS, cursor, 100);

		/* On a loaded machine the worker may be late. */
		if (page->count && !page->rows[page->count - 1].port) {
			free(page);
			continue;
		}
		for (const struct row *row = page->rows; row < page->rows + page->count; row++) {
			assert_true(count++ == 0 || row->id > last_id);
			assert_string_equal(row->name, "127.0.0.1:9");
			last_id = row->id;
		}
		cursor = page->next;
		free(page);
	} while (cursor || !count);
	atomic_store(&polling, false);
	weft_wake(worker);
	pthread_join(thread, NULL);
	assert_int_equal(count, ENDPOINTS);
}

static unsigned
read_nothing(const void *context, struct weft_counter *counters, unsigned capacity)
{
	(void)context, (void)counters, (void)capacity;
	fail();
	return 0;
}

static void
worker_that_does_not_poll_is_silent_and_its_link_is_not(void **state)
{
	(void)state;
	assert_int_equal(weft_worker_publish(worker, "cache", "x", read_nothing, NULL), 0);
	assert_int_equal(weft_worker_publish(worker, "cache", "x", read_nothing, NULL), 0);

	struct page *page = page_read(TOPIC_STATS, 0, 10);

	assert_int_equal(page->count, 4);
	assert_true(!page->rows[0].state && page->rows[0].counter_count && !page->next);
	assert_string_equal(page->rows[1].state, "silent");
	assert_string_equal(page->rows[3].name, "x#2");
	free(page);
	weft_poll(worker, NULL, 0);
}

static void
names_that_cannot_be_shown_are_refused(void **state)
{
	char long_name[WEFT_NAME_MAX + 2] = "";
	const char *const cases[][2] = { { "Cache", "x" },
					 { "", "x" },
					 { "worker", "x" },
					 { "cache", "\xff" },
					 { "cache", long_name } };

	(void)state;
	memset(long_name, 'x', WEFT_NAME_MAX + 1);
	for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
		assert_int_equal(
			weft_worker_publish(worker, cases[i][0], cases[i][1], read_nothing, NULL),
			-EINVAL);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(pages_give_each_endpoint_once_across_holes, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(
			worker_that_does_not_poll_is_silent_and_its_link_is_not, set_up, tear_down),
		cmocka_unit_test_setup_teardown(names_that_cannot_be_shown_are_refused, set_up,
						tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
