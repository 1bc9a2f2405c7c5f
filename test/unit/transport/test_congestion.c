/* The controller alone, on a path reduced to a formula. The simulator tests it on whole paths. */
#include "test/support/seeded.h"
#include "transport/path/congestion.h"

#define PACKET_BYTES 1400
#define INITIAL_BYTES (16 * PACKET_BYTES)
#define LIMIT_BYTES (4096 * PACKET_BYTES)
#define BDP_BYTES (400 * PACKET_BYTES)
#define SHORT_RTT_NS (50 * US_NS)
#define LONG_RTT_NS (10 * MS_NS)

/* A round takes `rtt_ns`, or as long as the bottleneck needs for all that is in flight. */
struct sender {
	struct congestion congestion;
	uint64_t now_ns;
	uint32_t next_number;
	uint32_t flight_bytes;
	double rtt_ns;
	double bytes_per_ns;
	double others_bytes; /* that other flows keep in flight */
	double noise; /* the share that is lost at any rate */
	bool is_policed; /* what exceeds the rate is dropped, and never queued */
	uint32_t host_wait_ns;
	uint32_t offered_bytes; /* or 0 for all that the controller allows */
	uint8_t marks;
	uint8_t beat;
	double sent_bytes;
	double delivered_bytes;
};

static struct sender
new_sender(double rtt_ns, bool high_priority)
{
	/* The packet numbers wrap in the third round. */
	struct sender sender = { .now_ns = SECOND_NS,
				 .next_number = UINT32_MAX - 50,
				 .flight_bytes = PACKET_BYTES,
				 .rtt_ns = rtt_ns,
				 .bytes_per_ns = BDP_BYTES / rtt_ns };
	const struct congestion_setup setup = {
		.now_ns = sender.now_ns,
		.next_number = sender.next_number,
		.packet_bytes = PACKET_BYTES,
		.high_priority = high_priority,
	};

	congestion_init(&sender.congestion, &setup);
	return sender;
}

static uint32_t
cwnd_of(const struct sender *sender)
{
	return congestion_report(&sender->congestion).cwnd_bytes;
}

static enum congestion_state
state_of(const struct sender *sender)
{
	return congestion_report(&sender->congestion).state;
}

/* Sends a flight, and takes one ack for all of the flight before it. Returns the new cwnd. */
static uint32_t
run_round(struct sender *sender)
{
	uint32_t bytes = sender->flight_bytes;
	double passed = bytes * (1 - sender->noise);

	if (sender->is_policed)
		passed = MIN(passed, sender->bytes_per_ns * sender->rtt_ns);

	double rtt_ns =
		MAX(sender->rtt_ns, (passed + sender->others_bytes) / sender->bytes_per_ns) +
		sender->host_wait_ns;

	sender->flight_bytes = sender->offered_bytes ? sender->offered_bytes : cwnd_of(sender);
	congestion_on_send(&sender->congestion, sender->flight_bytes, sender->flight_bytes,
			   sender->now_ns);
	congestion_on_loss(&sender->congestion, bytes - (uint32_t)passed, sender->next_number - 1);
	sender->next_number += howmany(sender->flight_bytes, PACKET_BYTES);
	sender->now_ns += (uint64_t)rtt_ns;
	sender->sent_bytes += bytes;
	sender->delivered_bytes += passed;

	/* After a cut, the packet that ends the round has already met the shorter queue. */
	double cut_bytes = MAX(0, passed - sender->flight_bytes * (1 - sender->noise));
	const struct congestion_sample sample = {
		.now_ns = sender->now_ns,
		.echo = sender->next_number - 1,
		.next_number = sender->next_number,
		.rtt_ns = (uint32_t)MAX(rtt_ns - cut_bytes / sender->bytes_per_ns,
					sender->rtt_ns + sender->host_wait_ns),
		.host_wait_ns = sender->host_wait_ns,
		.acked_bytes = (uint32_t)passed,
		.packet_bytes = PACKET_BYTES,
		.cwnd_limit_bytes = LIMIT_BYTES,
		.marks = sender->marks,
		.beat = sender->beat,
	};

	congestion_on_ack(&sender->congestion, &sample);
	return cwnd_of(sender);
}

/* Returns the percentage of the bottleneck that the rounds delivered. */
static unsigned
run_rounds(struct sender *sender, unsigned count)
{
	uint64_t start_ns = sender->now_ns;

	sender->sent_bytes = sender->delivered_bytes = 0;
	for (unsigned i = 0; i < count; i++)
		run_round(sender);
	return (unsigned)(100 * sender->delivered_bytes / (double)(sender->now_ns - start_ns) /
			  sender->bytes_per_ns);
}

static struct sender
steady_sender(double rtt_ns)
{
	struct sender sender = new_sender(rtt_ns, false);

	run_rounds(&sender, 50);
	assert_int_equal(state_of(&sender), CONGESTION_STEADY);
	return sender;
}

static void
new_controller_allows_sixteen_packets_at_once(void **state __rte_unused)
{
	struct sender sender = new_sender(SHORT_RTT_NS, false);

	assert_int_equal(congestion_burst_bytes(&sender.congestion, 0, sender.now_ns),
			 INITIAL_BYTES);
	assert_true(congestion_allows(&sender.congestion, INITIAL_BYTES - 1, sender.now_ns));
	assert_false(congestion_allows(&sender.congestion, INITIAL_BYTES, sender.now_ns));
}

static void
start_doubles_the_cwnd_up_to_the_limit(void **state __rte_unused)
{
	struct sender sender = new_sender(SHORT_RTT_NS, false);

	sender.bytes_per_ns *= 100;
	for (unsigned i = 1; i <= 10; i++)
		assert_int_equal(run_round(&sender), MIN(INITIAL_BYTES << i, LIMIT_BYTES));
}

static void
cwnd_that_is_not_used_does_not_grow(void **state __rte_unused)
{
	struct sender sender = new_sender(SHORT_RTT_NS, false);

	sender.offered_bytes = 4 * PACKET_BYTES;
	run_rounds(&sender, 20);
	assert_int_equal(cwnd_of(&sender), INITIAL_BYTES);
}

static void
loss_ends_a_start_whose_cwnd_is_far_from_used(void **state __rte_unused)
{
	struct sender sender = new_sender(LONG_RTT_NS, false);

	sender.offered_bytes = 100 * PACKET_BYTES;
	run_rounds(&sender, 20);
	assert_int_equal(state_of(&sender), CONGESTION_STARTING);
	sender.noise = 0.2;
	run_round(&sender);
	assert_int_equal(state_of(&sender), CONGESTION_STEADY);
}

static void
round_that_jitter_lengthens_does_not_end_the_start(void **state __rte_unused)
{
	struct sender sender = new_sender(LONG_RTT_NS, false);

	run_rounds(&sender, 3);
	for (unsigned late = 0; late < 2; late++)
		congestion_on_ack(
			&sender.congestion,
			&(struct congestion_sample){ .rtt_ns = LONG_RTT_NS + late * 7 * MS_NS,
						     .packet_bytes = PACKET_BYTES });
	sender.now_ns += 7 * MS_NS;
	sender.noise = 0.03;
	run_round(&sender);
	assert_int_equal(state_of(&sender), CONGESTION_STARTING);
}

static void
start_that_a_burst_of_loss_ends_soon_fills_the_path(void **state __rte_unused)
{
	struct sender sender = new_sender(LONG_RTT_NS, false);

	run_round(&sender);
	sender.noise = 0.8;
	run_round(&sender);
	assert_true(cwnd_of(&sender) < INITIAL_BYTES / 2);
	sender.noise = 0;
	run_rounds(&sender, 26);
	assert_true(run_rounds(&sender, 4) >= 90);
}

static void
own_queue_stays_short_and_the_report_describes_the_path(void **state __rte_unused)
{
	struct sender sender = steady_sender(LONG_RTT_NS);

	for (unsigned i = 0; i < 200; i++)
		assert_in_range(run_round(&sender), 0.9 * BDP_BYTES, 1.1 * BDP_BYTES);

	struct congestion_report report = congestion_report(&sender.congestion);
	double bits_per_second = 8.0 * SECOND_NS * sender.bytes_per_ns;

	assert_int_equal(report.base_rtt_ns, LONG_RTT_NS);
	assert_in_range(report.bits_per_second, 0.95 * bits_per_second, 1.01 * bits_per_second);
}

/* On one host the RTT can be all waiting, and its least value next to nothing. */
static void
waiting_for_a_host_is_not_a_queue(void **state __rte_unused)
{
	struct sender sender = steady_sender(SHORT_RTT_NS);

	sender.rtt_ns = 1;
	sender.bytes_per_ns = LIMIT_BYTES;
	run_round(&sender);
	sender.host_wait_ns = MS_NS;
	run_rounds(&sender, 50);
	assert_int_equal(cwnd_of(&sender), LIMIT_BYTES);
}

static void
more_ecn_marks_cut_deeper(void **state __rte_unused)
{
	struct sender few = steady_sender(SHORT_RTT_NS), many = few;
	uint32_t before = cwnd_of(&few);

	few.marks = 20;
	many.marks = 200;
	run_rounds(&few, 8);
	run_rounds(&many, 8);
	assert_in_range(cwnd_of(&few), cwnd_of(&many) * 3 / 2, before - 1);
}

static void
loss_that_slowing_down_does_not_cure_is_tolerated(void **state __rte_unused)
{
	struct sender sender = steady_sender(LONG_RTT_NS);

	sender.noise = 0.2;
	run_rounds(&sender, 300);
	assert_in_range(run_rounds(&sender, 100), 85, 100);
}

static void
loss_that_slowing_down_cures_is_avoided(void **state __rte_unused)
{
	struct sender sender = new_sender(LONG_RTT_NS, false);

	sender.is_policed = true;
	run_rounds(&sender, 50);
	assert_in_range(run_rounds(&sender, 500), 85, 100);
	assert_true(sender.delivered_bytes > 0.97 * sender.sent_bytes);
}

static void
noise_that_has_passed_is_no_longer_tolerated(void **state __rte_unused)
{
	struct sender sender = steady_sender(LONG_RTT_NS);

	sender.noise = 0.25;
	run_rounds(&sender, 300);
	sender.noise = 0;
	run_rounds(&sender, 50);
	sender.is_policed = true;
	run_rounds(&sender, 30);
	assert_true(sender.delivered_bytes > 0.9 * sender.sent_bytes);
	run_rounds(&sender, 100);
	assert_true(sender.delivered_bytes > 0.97 * sender.sent_bytes);
}

static void
heavy_loss_without_a_visible_queue_starts_probes(void **state __rte_unused)
{
	struct sender sender = steady_sender(LONG_RTT_NS);

	sender.noise = 0.15;
	run_rounds(&sender, 12);
	assert_int_equal(state_of(&sender), CONGESTION_COMPETING);
}

/* A shaper passes a burst at once, and then makes the next round wait. */
static void
reported_rate_is_not_that_of_the_quickest_rounds(void **state __rte_unused)
{
	struct sender sender = steady_sender(SHORT_RTT_NS);
	uint64_t start_ns = sender.now_ns;

	sender.offered_bytes = 8 * PACKET_BYTES;
	for (unsigned i = 0; i < 100; i++) {
		sender.host_wait_ns = i % 2 ? 0 : 10 * MS_NS;
		run_round(&sender);
	}

	double bits_per_second =
		8.0 * SECOND_NS * 100 * sender.offered_bytes / (double)(sender.now_ns - start_ns);

	assert_in_range(congestion_report(&sender.congestion).bits_per_second,
			0.7 * bits_per_second, 1.3 * bits_per_second);
}

static void
losses_from_before_a_cut_do_not_cut_again(void **state __rte_unused)
{
	struct sender sender = steady_sender(LONG_RTT_NS);
	uint32_t old_number = sender.next_number;

	sender.noise = 0.6;
	while (run_round(&sender) > 0.6 * BDP_BYTES)
		continue;
	sender.noise = 0;

	uint32_t cwnd_bytes = cwnd_of(&sender);

	for (unsigned i = 0; i < 10; i++) {
		congestion_on_loss(&sender.congestion, cwnd_bytes, old_number);
		assert_true(run_round(&sender) >= cwnd_bytes);
	}
}

static void
flow_competes_for_a_third_of_a_queue_that_others_keep(void **state __rte_unused)
{
	struct sender sender = steady_sender(LONG_RTT_NS);

	sender.others_bytes = 2 * BDP_BYTES;
	run_rounds(&sender, 300);
	assert_int_equal(state_of(&sender), CONGESTION_COMPETING);
	assert_in_range(run_rounds(&sender, 120), 30, 40);

	sender.others_bytes = 0;
	run_rounds(&sender, 100);
	assert_int_equal(state_of(&sender), CONGESTION_STEADY);
	assert_in_range(cwnd_of(&sender), 0.9 * BDP_BYTES, 1.1 * BDP_BYTES);
}

static void
base_rtt_falls_at_once_and_rises_when_cuts_do_not_restore_it(void **state __rte_unused)
{
	struct sender sender = steady_sender(LONG_RTT_NS);

	sender.rtt_ns = 2 * LONG_RTT_NS;
	run_rounds(&sender, 80);
	assert_int_equal(congestion_report(&sender.congestion).base_rtt_ns, 2 * LONG_RTT_NS);
	assert_int_equal(state_of(&sender), CONGESTION_STEADY);
	assert_in_range(run_rounds(&sender, 50), 95, 100);

	sender.rtt_ns = LONG_RTT_NS;
	sender.offered_bytes = PACKET_BYTES;
	run_rounds(&sender, 2);
	assert_int_equal(congestion_report(&sender.congestion).base_rtt_ns, LONG_RTT_NS);
}

static uint32_t
first_step_bytes(bool high_priority)
{
	struct sender sender = new_sender(SHORT_RTT_NS, high_priority);

	sender.marks = 1;

	uint32_t cwnd_bytes = run_round(&sender);

	sender.marks = 0;
	return run_round(&sender) - cwnd_bytes;
}

static void
high_priority_grows_faster(void **state __rte_unused)
{
	assert_in_range(first_step_bytes(true), 2 * first_step_bytes(false),
			3 * first_step_bytes(false));
}

static void
only_a_long_path_is_paced_and_catches_up_a_little(void **state __rte_unused)
{
	struct sender near = steady_sender(SHORT_RTT_NS), far = steady_sender(LONG_RTT_NS);
	uint64_t later_ns = far.now_ns + SECOND_NS;

	assert_int_equal(congestion_burst_bytes(&near.congestion, 0, near.now_ns), cwnd_of(&near));
	assert_in_range(congestion_burst_bytes(&far.congestion, 0, later_ns), BDP_BYTES / 40,
			BDP_BYTES / 24);
	congestion_on_send(&far.congestion, cwnd_of(&far), cwnd_of(&far), later_ns);
	assert_in_range(congestion_next_send_ns(&far.congestion) - later_ns, 0.9 * LONG_RTT_NS,
			1.1 * LONG_RTT_NS);
}

static void
short_path_between_busy_hosts_is_not_paced(void **state __rte_unused)
{
	struct sender sender = new_sender(SHORT_RTT_NS, false);

	sender.host_wait_ns = 10 * MS_NS;
	run_rounds(&sender, 3);
	assert_int_equal(congestion_burst_bytes(&sender.congestion, 0, sender.now_ns),
			 cwnd_of(&sender));
}

static void
receivers_beat_starts_a_pause_that_leaves_the_cwnd_alone(void **state __rte_unused)
{
	struct sender sender = steady_sender(SHORT_RTT_NS);
	uint32_t cwnd_bytes = cwnd_of(&sender);

	sender.beat = 1;
	assert_int_equal(run_round(&sender), cwnd_bytes);
	assert_false(congestion_allows(&sender.congestion, 0, sender.now_ns + SHORT_RTT_NS));
	assert_true(congestion_allows(&sender.congestion, 0, sender.now_ns + 4 * SHORT_RTT_NS));
}

static void
rounds_end_although_every_ack_brings_a_new_beat(void **state __rte_unused)
{
	struct sender sender = steady_sender(SHORT_RTT_NS);
	uint32_t cwnd_bytes = cwnd_of(&sender);

	sender.bytes_per_ns *= 2;
	for (sender.beat = 1; sender.beat < 20; sender.beat++)
		run_round(&sender);
	assert_true(cwnd_of(&sender) > cwnd_bytes * 1.1);
}

static void
flow_that_sends_little_is_not_paused(void **state __rte_unused)
{
	struct sender sender = steady_sender(SHORT_RTT_NS);

	sender.offered_bytes = PACKET_BYTES;
	sender.beat = 1;
	run_round(&sender);
	assert_true(congestion_allows(&sender.congestion, 0, sender.now_ns));
}

static void
longer_rtt_during_a_trickle_does_not_end_the_start(void **state __rte_unused)
{
	struct sender sender = new_sender(LONG_RTT_NS, false);

	sender.offered_bytes = PACKET_BYTES;
	run_rounds(&sender, 5);
	sender.rtt_ns = 1.5 * LONG_RTT_NS;
	run_rounds(&sender, 5);
	sender.offered_bytes = 0;
	run_rounds(&sender, 4);
	assert_int_equal(cwnd_of(&sender), 16 * INITIAL_BYTES);
}

static void
flow_that_falls_to_a_trickle_stops_competing(void **state __rte_unused)
{
	struct sender sender = steady_sender(LONG_RTT_NS);

	sender.others_bytes = 2 * BDP_BYTES;
	run_rounds(&sender, 100);
	assert_int_equal(state_of(&sender), CONGESTION_COMPETING);
	sender.offered_bytes = PACKET_BYTES;
	run_rounds(&sender, 2);
	assert_int_equal(state_of(&sender), CONGESTION_STEADY);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(new_controller_allows_sixteen_packets_at_once),
		cmocka_unit_test(start_doubles_the_cwnd_up_to_the_limit),
		cmocka_unit_test(cwnd_that_is_not_used_does_not_grow),
		cmocka_unit_test(loss_ends_a_start_whose_cwnd_is_far_from_used),
		cmocka_unit_test(round_that_jitter_lengthens_does_not_end_the_start),
		cmocka_unit_test(start_that_a_burst_of_loss_ends_soon_fills_the_path),
		cmocka_unit_test(own_queue_stays_short_and_the_report_describes_the_path),
		cmocka_unit_test(waiting_for_a_host_is_not_a_queue),
		cmocka_unit_test(more_ecn_marks_cut_deeper),
		cmocka_unit_test(loss_that_slowing_down_does_not_cure_is_tolerated),
		cmocka_unit_test(loss_that_slowing_down_cures_is_avoided),
		cmocka_unit_test(noise_that_has_passed_is_no_longer_tolerated),
		cmocka_unit_test(heavy_loss_without_a_visible_queue_starts_probes),
		cmocka_unit_test(reported_rate_is_not_that_of_the_quickest_rounds),
		cmocka_unit_test(losses_from_before_a_cut_do_not_cut_again),
		cmocka_unit_test(flow_competes_for_a_third_of_a_queue_that_others_keep),
		cmocka_unit_test(base_rtt_falls_at_once_and_rises_when_cuts_do_not_restore_it),
		cmocka_unit_test(high_priority_grows_faster),
		cmocka_unit_test(only_a_long_path_is_paced_and_catches_up_a_little),
		cmocka_unit_test(short_path_between_busy_hosts_is_not_paced),
		cmocka_unit_test(receivers_beat_starts_a_pause_that_leaves_the_cwnd_alone),
		cmocka_unit_test(rounds_end_although_every_ack_brings_a_new_beat),
		cmocka_unit_test(flow_that_sends_little_is_not_paused),
		cmocka_unit_test(longer_rtt_during_a_trickle_does_not_end_the_start),
		cmocka_unit_test(flow_that_falls_to_a_trickle_stops_competing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
