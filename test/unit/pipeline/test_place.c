/* Placing pipelines on made-up machines. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "pipeline/plan/plan.h"

#include <cmocka.h>

#define SEND(link) "{'type': 'send', 'link': '" link "', 'to': '198.18.0.9:1'}"
#define GENERATE "{'type': 'generate'}"
#define SENDER(link) "{'stages': [" GENERATE ", " SEND(link) "]}"
#define SENDER_ON(lcore, link) "{'lcore': " lcore ", 'stages': [" GENERATE ", " SEND(link) "]}"
#define LINKLESS "{'stages': [" GENERATE ", {'type': 'discard'}]}"
#define FIFO(type, name) "{'type': '" type "', 'fifo': '" name "'}"
#define INTO_FIFO "{'stages': [" GENERATE "," FIFO("enqueue", "f") "]}"
#define BETWEEN_FIFOS \
	"{'stages': [" FIFO("dequeue", "f") "," SEND("a") "," FIFO("enqueue", "g") "]}"
#define OUT_OF_FIFO "{'stages': [" FIFO("dequeue", "g") ", {'type': 'discard'}]}"

static unsigned warning_count;
static struct error_text last_warning;
static struct catalogue *catalogue;

static void
note_warning(void *context, const char *line)
{
	(void)context;
	warning_count++;
	error_text_set(&last_warning, "%s", line);
}

/* The link "a" is on node 1, and "b" on node 0. Single quotes stand for double ones. */
static struct plan *
load(const char *pipelines)
{
	char text[2048], path[32];
	struct error_text problem;
	int file = memfd_create("plan", 0);
	int length = snprintf(text, sizeof(text),
			      "{'links': {"
			      "'a': {'driver': 'ring', 'peer': 'b', 'address': '198.18.0.1/24'},"
			      "'b': {'driver': 'ring', 'peer': 'a', 'address': '198.18.0.2/24'}},"
			      "'pipelines': [%s]}",
			      pipelines);

	for (char *quote = text; (quote = strchr(quote, '\''));)
		*quote = '"';
	assert_int_equal(write(file, text, (size_t)length), length);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);

	catalogue = catalogue_create(NULL, &problem);

	struct plan *plan = plan_load(catalogue, path, NULL, 0, &problem);

	close(file);
	if (!plan) {
		fail_msg("%s", problem.text);
		return NULL;
	}
	plan->links[0].node = 1;
	plan->links[1].node = 0;
	return plan;
}

/* Frees the plan. `expected` has a digit for each pipeline's lcore. */
static void
assert_placed(struct plan *plan, struct lcore_slot *slots, unsigned slot_count,
	      const char *expected, unsigned warnings)
{
	char actual[PLAN_PIPELINES_MAX + 1] = "";
	struct error_text problem;

	warning_count = 0;
	assert_int_equal(plan_place(plan, slots, slot_count, &problem), 0);
	plan_warn_of_remote_links(plan, slots, slot_count, note_warning, NULL);
	for (unsigned i = 0; i < plan->pipeline_count; i++)
		actual[i] = (char)('0' + plan->pipelines[i].lcore);
	plan_free(plan);
	free(catalogue);
	assert_string_equal(actual, expected);
	assert_int_equal(warning_count, warnings);
}

static void
unplaced_pipelines_go_to_their_links_nodes_and_others_fill_the_gaps(void **state)
{
	struct lcore_slot slots[] = { { 0, 0 }, { 1, 0 }, { 2, 1 } };

	(void)state;
	assert_placed(load(LINKLESS "," SENDER("a") "," SENDER("b")), slots, 3, "120", 0);
}

static void
pipelines_that_reach_a_link_through_fifos_follow_it(void **state)
{
	struct lcore_slot slots[] = { { 0, 0 }, { 1, 1 }, { 2, 1 } };

	(void)state;
	assert_placed(load(INTO_FIFO "," BETWEEN_FIFOS "," OUT_OF_FIFO), slots, 3, "121", 0);
}

static void
movable_lcores_are_given_the_nodes_of_their_pipelines(void **state)
{
	struct lcore_slot slots[] = { { 0, -1, true }, { 1, -1, true }, { 5, -1, true } };

	(void)state;
	assert_placed(load(SENDER_ON("5", "a") "," SENDER("b")), slots, 3, "50", 0);
	assert_int_equal(slots[0].node, 0);
	assert_int_equal(slots[1].node, -1);
	assert_int_equal(slots[2].node, 1);
}

static void
a_remote_lcore_is_kept_and_draws_a_warning(void **state)
{
	struct lcore_slot slots[] = { { 0, 0 }, { 1, 1 } };

	(void)state;
	assert_placed(load(SENDER_ON("[0, 1]", "a")), slots, 2, "01", 1);
	assert_non_null(strstr(last_warning.text,
			       "lcore 0 is on NUMA node 0, but the link \"a\" is on node 1"));
}

static void
an_lcore_that_spans_nodes_is_preferred_to_a_remote_one(void **state)
{
	struct lcore_slot slots[] = { { 0, 0 }, { 1, -1 } };

	(void)state;
	assert_placed(load(SENDER("a")), slots, 2, "1", 0);
	assert_placed(load(SENDER("a")), slots, 1, "0", 1);
}

static void
a_link_has_a_worker_for_each_lcore_that_the_file_puts_it_on(void **state)
{
	struct lcore_slot slots[] = { { 0, 1 }, { 2, 1 }, { 3, 1 }, { 4, 0 }, { 5, 0 } };
	struct plan *plan = load(SENDER("a") "," SENDER_ON("[2, 3]", "a") "," SENDER_ON(
		"3", "a") "," SENDER("b") "," SENDER("b"));

	(void)state;
	assert_int_equal(plan->links[0].options.workers, 2);
	assert_int_equal(plan->links[1].options.workers, 1);
	assert_placed(plan, slots, 5, "223344", 0);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			unplaced_pipelines_go_to_their_links_nodes_and_others_fill_the_gaps),
		cmocka_unit_test(pipelines_that_reach_a_link_through_fifos_follow_it),
		cmocka_unit_test(movable_lcores_are_given_the_nodes_of_their_pipelines),
		cmocka_unit_test(a_remote_lcore_is_kept_and_draws_a_warning),
		cmocka_unit_test(an_lcore_that_spans_nodes_is_preferred_to_a_remote_one),
		cmocka_unit_test(a_link_has_a_worker_for_each_lcore_that_the_file_puts_it_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
