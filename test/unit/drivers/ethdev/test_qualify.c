/* weft-perf --qualify on a mock NIC with one fault at a time. A thread is the cable and the
 * listener. */
#include <pthread.h>
#include <unistd.h>

#include "app/perf/qualify/checks.h"
#include "app/perf/qualify/qualify.h"
#include "app/perf/qualify/responder.h"
#include "test/unit/drivers/ethdev/host.h"

static struct mock_nic *const card = &mock_nics[0];
static struct responder responder;
static struct settings settings;
static atomic_bool stopping;
static pthread_t thread;

static void *
listen_and_pump(void *unused)
{
	struct weft_event events[64];

	while (!stopping) {
		int count = weft_poll(responder.worker, events, RTE_DIM(events));

		for (int i = 0; i < count; i++)
			responder_handle(&responder, &events[i]);
		responder_answer(&responder);
		mock_pump();
		if (count == 0)
			usleep(1);
	}
	responder_clear(&responder);
	weft_worker_destroy(responder.worker);
	return unused;
}

static void
begin(struct mock_features features, struct mock_faults faults)
{
	mock_create(features);
	card->faults = faults;
	card->landing_queue = MOCK_BY_PORTS;
	mock_nics[1].features = (struct mock_features){ .queues = card->features.queues };
	responder = (struct responder){ open_side((struct weft_link_options){ 0 }, 1) };
	assert_int_equal(weft_worker_create(NULL, &responder.worker), 0);
	assert_int_equal(weft_listen(responder.worker, responder.link, HOST_PORT, NULL), HOST_PORT);
	settings = (struct settings){ .listener = { "198.18.0.2", HOST_PORT },
				      .device = card->name,
				      .address = "198.18.0.1/24",
				      .lcores = card->features.queues,
				      .time_ns = SECOND_NS };
	stopping = false;
	assert_int_equal(pthread_create(&thread, NULL, listen_and_pump, NULL), 0);
}

static int
end(void **state __rte_unused)
{
	stopping = true;
	pthread_join(thread, NULL);
	assert_int_equal(weft_link_close(responder.link), 0);
	mock_destroy();
	return 0;
}

static void
expect(check *run, enum verdict verdict, const char *cause)
{
	static struct client client;
	struct finding finding = { 0 };

	client_init(&client, &settings, settings.lcores);
	assert_true(client_open(&client, settings.lcores, true));
	run(&client, &finding);
	client_close(&client);
	snapshot_free(&finding.before);
	snapshot_free(&finding.after);
	if (finding.verdict != verdict || !strstr(finding.cause.text, cause))
		fail_msg("verdict %d: %s: %s", finding.verdict, finding.figures.text,
			 finding.cause.text);
}

/* Returns the names and causes of the checks that have failed. */
static struct error_text
run_all(void)
{
	json_t *report = qualify_run(&settings, NULL), *checks = json_object_get(report, "checks");
	struct error_text failures = { "" };

	assert_int_equal(json_array_size(checks), 9);
	for (size_t i = 0; i < json_array_size(checks); i++) {
		const char *name, *verdict, *cause;

		if (json_unpack(json_array_get(checks, i), "{s:s, s:s, s:s}", "check", &name,
				"verdict", &verdict, "cause", &cause) == 0 &&
		    strcmp(verdict, "FAIL") == 0)
			error_text_append(&failures, "[%s: %s]", name, cause);
	}
	json_decref(report);
	return failures;
}

static void
a_sound_card_fails_nothing(void **state __rte_unused)
{
	begin((struct mock_features){ .queues = 4, .checksums = true, .interrupts = true },
	      (struct mock_faults){ 0 });
	assert_string_equal(run_all().text, "");
	assert_true(card->offloaded > 0);
}

static void
wrong_checksums_are_laid_on_the_offload_and_the_rest_runs_without_it(void **state __rte_unused)
{
	begin((struct mock_features){ .checksums = true },
	      (struct mock_faults){ .wrong_checksums = true });
	assert_string_equal(run_all().text,
			    "[offloads on: this card's checksum offload is at fault: "
			    "in a pipeline file, give the link \"offloads\": false]");
}

static void
a_cable_that_drops_the_longest_frames_is_caught(void **state __rte_unused)
{
	begin((struct mock_features){ 0 }, (struct mock_faults){ .longest_frame_bytes = 1510 });
	settings.time_ns = 100 * SECOND_NS;
	expect(check_sizes, VERDICT_FAIL, "has a lower MTU");
}

static void
held_frames_are_caught(void **state __rte_unused)
{
	begin((struct mock_features){ .interrupts = true, .holds_frames = MOCK_HOLDS_UNLESS_ARMED },
	      (struct mock_faults){ 0 });
	settings.time_ns = 20 * SECOND_NS;
	expect(check_lone_packets, VERDICT_WARN, "holds a frame back");
}

static void
lost_interrupts_are_caught(void **state __rte_unused)
{
	begin((struct mock_features){ .interrupts = true },
	      (struct mock_faults){ .interrupts_raised = 1 });
	expect(check_wake_up, VERDICT_FAIL, "interrupts are lost");
}

static void
a_ring_that_overflows_is_caught(void **state __rte_unused)
{
	begin((struct mock_features){ 0 }, (struct mock_faults){ .ring_entries = 8 });
	expect(check_burst, VERDICT_WARN, "overflows");
}

static void
a_card_that_hangs_under_load_is_caught(void **state __rte_unused)
{
	begin((struct mock_features){ 0 }, (struct mock_faults){ .frames_sent = 1000 });
	expect(check_stream, VERDICT_FAIL, "a transmit queue that hangs");
}

static void
a_dead_receive_queue_is_named(void **state __rte_unused)
{
	begin((struct mock_features){ .queues = 3 },
	      (struct mock_faults){ .dead_receive_queues = 1 << 2 });
	expect(check_queues, VERDICT_FAIL, "receive nothing: 2;");
}

static void
a_dead_transmit_queue_is_named(void **state __rte_unused)
{
	begin((struct mock_features){ .queues = 3 },
	      (struct mock_faults){ .dead_transmit_queues = 1 << 1 });
	expect(check_queues, VERDICT_FAIL, "send nothing: 1;");
}

static void
a_card_that_starts_only_with_one_queue_draws_a_warning(void **state __rte_unused)
{
	begin((struct mock_features){ .queues = 3, .refuses_queues = true, .is_on_pci = true },
	      (struct mock_faults){ 0 });
	expect(check_queues, VERDICT_WARN, "does not start with them");
}

#define TEST(function) cmocka_unit_test_teardown(function, end)

int
main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_sound_card_fails_nothing),
		TEST(wrong_checksums_are_laid_on_the_offload_and_the_rest_runs_without_it),
		TEST(a_cable_that_drops_the_longest_frames_is_caught),
		TEST(held_frames_are_caught),
		TEST(lost_interrupts_are_caught),
		TEST(a_ring_that_overflows_is_caught),
		TEST(a_card_that_hangs_under_load_is_caught),
		TEST(a_dead_receive_queue_is_named),
		TEST(a_dead_transmit_queue_is_named),
		TEST(a_card_that_starts_only_with_one_queue_draws_a_warning),
	};

	return cmocka_run_group_tests(tests, mock_start_eal, NULL);
}
