/* The controller alone, through its interface. The simulator tests it on whole paths. */
#include "test/support/seeded.h"
#include "transport/path/congestion.h"

#define PACKET_BYTES 1400
#define INITIAL_BYTES (16 * PACKET_BYTES)
#define LIMIT_BYTES (1024 * PACKET_BYTES)
#define SHORT_RTT_NS (50 * US_NS)
#define LONG_RTT_NS (10 * MS_NS)

struct sender {
	struct congestion congestion;
	uint64_t now_ns;
	uint32_t next_number;
	uint32_t base_rtt_ns;
};

/* What befalls one round of packets. */
struct round {
	uint32_t queue_ns;
	uint32_t host_wait_ns;
	uint32_t lost_percent;
	uint32_t sent_bytes; /* or 0 for all that the controller allows */
	uint8_t marks;
	uint8_t beat;
};

#define RUN_ROUND(sender, ...) run_round(sender, (struct round){ __VA_ARGS__ })

static struct sender
new_sender(uint32_t base_rtt_ns, bool high_priority)
{
	/* The packet numbers wrap in the third round. */
	struct sender sender = { .now_ns = SECOND_NS,
				 .next_number = UINT32_MAX - 50,
				 .base_rtt_ns = base_rtt_ns };
	const struct congestion_setup setup = {
		.now_ns = sender.now_ns,
		.next_number = sender.next_number,
		.base_rtt_ns = base_rtt_ns,
		.packet_bytes = PACKET_BYTES,
		.high_priority = high_priority,
	};

	congestion_init(&sender.congestion, &setup);
	return sender;
}

static uint32_t
cwnd_of(const struct sender *sender)
{
	return congestion_cwnd_bytes(&sender->congestion);
}

/* Sends a flight and takes one ack for all of it. Returns the new cwnd. */
static uint32_t
run_round(struct sender *sender, struct round round)
{
	struct congestion *congestion = &sender->congestion;
	uint32_t bytes = round.sent_bytes ? round.sent_bytes : congestion_usable_bytes(congestion);
	uint32_t lost_bytes = bytes * round.lost_percent / 100;
	uint32_t rtt_ns = sender->base_rtt_ns + round.queue_ns + round.host_wait_ns;

	congestion_on_send(congestion, bytes, bytes, sender->now_ns);
	sender->next_number += howmany(bytes, PACKET_BYTES);
	sender->now_ns += rtt_ns;

	const struct congestion_sample sample = {
		.now_ns = sender->now_ns,
		.echo = sender->next_number - 1,
		.next_number = sender->next_number,
		.rtt_ns = rtt_ns,
		.host_wait_ns = round.host_wait_ns,
		.acked_bytes = bytes - lost_bytes,
		.packet_bytes = PACKET_BYTES,
		.cwnd_limit_bytes = LIMIT_BYTES,
		.marks = round.marks,
		.beat = round.beat,
	};

	congestion_on_loss(congestion, lost_bytes);
	congestion_on_ack(congestion, &sample);
	return cwnd_of(sender);
}

/* A sender on a short path whose slow start a queue has ended, at a cwnd of 128 packets. */
static struct sender
steady_sender(bool high_priority)
{
	struct sender sender = new_sender(SHORT_RTT_NS, high_priority);

	for (unsigned i = 0; i < 4; i++)
		RUN_ROUND(&sender, 0);
	assert_int_equal(RUN_ROUND(&sender, .queue_ns = MS_NS), 128 * PACKET_BYTES);
	return sender;
}

static void
new_controller_allows_sixteen_packets_at_once(void **state __rte_unused)
{
	struct sender sender = new_sender(SHORT_RTT_NS, false);

	assert_false(congestion_is_paced(&sender.congestion));
	assert_true(congestion_allows(&sender.congestion, INITIAL_BYTES - 1, sender.now_ns));
	assert_false(congestion_allows(&sender.congestion, INITIAL_BYTES, sender.now_ns));
}

static void
slow_start_doubles_the_cwnd_up_to_the_limit(void **state __rte_unused)
{
	struct sender sender = new_sender(SHORT_RTT_NS, false);

	for (unsigned i = 1; i <= 10; i++)
		assert_int_equal(RUN_ROUND(&sender, 0), MIN(INITIAL_BYTES << i, LIMIT_BYTES));
}

static void
cwnd_that_is_not_used_does_not_grow(void **state __rte_unused)
{
	struct sender sender = new_sender(SHORT_RTT_NS, false);

	for (unsigned i = 0; i < 10; i++)
		assert_int_equal(RUN_ROUND(&sender, .sent_bytes = PACKET_BYTES), INITIAL_BYTES);
}

static void
queue_cuts_the_cwnd_enough_to_empty_it_but_at_most_by_half(void **state __rte_unused)
{
	struct sender sender = steady_sender(false);
	uint32_t before = cwnd_of(&sender);
	uint32_t after = RUN_ROUND(&sender, .queue_ns = SHORT_RTT_NS * 7 / 10);

	assert_in_range(after, before / 2 + 1, before * 10 / 17);
	assert_int_equal(RUN_ROUND(&sender, .queue_ns = SECOND_NS), after / 2);
}

static void
waiting_for_a_host_is_not_a_queue(void **state __rte_unused)
{
	struct sender sender = new_sender(SHORT_RTT_NS, false);

	assert_int_equal(RUN_ROUND(&sender, .host_wait_ns = MS_NS), 2 * INITIAL_BYTES);
}

static void
more_ecn_marks_cut_deeper(void **state __rte_unused)
{
	struct sender few = steady_sender(false), many = few;
	uint32_t before = cwnd_of(&few);

	assert_true(RUN_ROUND(&few, .marks = 8) < before);
	assert_true(RUN_ROUND(&many, .marks = 128) < cwnd_of(&few));
}

static void
light_loss_is_noise_and_heavy_loss_cuts_by_half_its_share(void **state __rte_unused)
{
	struct sender light = steady_sender(false), heavy = light;
	uint32_t before = cwnd_of(&light);

	assert_true(RUN_ROUND(&light, .lost_percent = 10) > before);
	assert_int_equal(RUN_ROUND(&heavy, .lost_percent = 50), before / 4 * 3);
}

static void
high_priority_grows_faster(void **state __rte_unused)
{
	struct sender low = steady_sender(false), high = steady_sender(true);

	assert_true(RUN_ROUND(&high, 0) > RUN_ROUND(&low, 0));
}

static void
long_path_spreads_the_cwnd_over_most_of_an_rtt(void **state __rte_unused)
{
	struct sender sender = new_sender(LONG_RTT_NS, false);
	struct congestion *congestion = &sender.congestion;
	uint32_t cwnd_bytes = RUN_ROUND(&sender, 0);

	congestion_on_send(congestion, cwnd_bytes, cwnd_bytes, sender.now_ns);

	uint64_t next_ns = congestion_next_send_ns(congestion);

	assert_in_range(next_ns - sender.now_ns, LONG_RTT_NS * 3 / 4, LONG_RTT_NS);
	assert_false(congestion_allows(congestion, 0, next_ns - 1));
	assert_true(congestion_allows(congestion, 0, next_ns));
}

static void
receivers_beat_starts_a_dip_that_leaves_the_cwnd_alone(void **state __rte_unused)
{
	struct sender sender = steady_sender(false);
	uint32_t before = cwnd_of(&sender);

	assert_int_equal(RUN_ROUND(&sender, .beat = 1), before);
	assert_int_equal(congestion_usable_bytes(&sender.congestion), before / 4);
	for (unsigned i = 0; i < 2; i++)
		RUN_ROUND(&sender, .beat = 1);
	assert_int_equal(congestion_usable_bytes(&sender.congestion), before);
}

static void
lasting_loss_without_a_queue_is_paced_unless_the_receiver_refused(void **state __rte_unused)
{
	struct sender policed = steady_sender(false), refused = policed;

	for (unsigned i = 0; i < 12; i++) {
		RUN_ROUND(&policed, .lost_percent = 10);
		congestion_on_refusal(&refused.congestion);
		RUN_ROUND(&refused, .lost_percent = 10);
	}
	assert_true(congestion_is_paced(&policed.congestion));
	assert_false(congestion_is_paced(&refused.congestion));
}

static void
base_rtt_falls_at_once_and_rises_only_after_a_long_crawl(void **state __rte_unused)
{
	struct sender sender = new_sender(SHORT_RTT_NS, false);

	sender.base_rtt_ns = SHORT_RTT_NS / 2;
	RUN_ROUND(&sender, 0);
	assert_int_equal(congestion_base_rtt_ns(&sender.congestion), SHORT_RTT_NS / 2);
	sender.base_rtt_ns = LONG_RTT_NS;
	for (unsigned i = 0; i < 300; i++) {
		RUN_ROUND(&sender, .sent_bytes = PACKET_BYTES);
		if (i < 256)
			assert_int_equal(congestion_base_rtt_ns(&sender.congestion),
					 SHORT_RTT_NS / 2);
	}
	assert_int_equal(congestion_base_rtt_ns(&sender.congestion), LONG_RTT_NS);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(new_controller_allows_sixteen_packets_at_once),
		cmocka_unit_test(slow_start_doubles_the_cwnd_up_to_the_limit),
		cmocka_unit_test(cwnd_that_is_not_used_does_not_grow),
		cmocka_unit_test(queue_cuts_the_cwnd_enough_to_empty_it_but_at_most_by_half),
		cmocka_unit_test(waiting_for_a_host_is_not_a_queue),
		cmocka_unit_test(more_ecn_marks_cut_deeper),
		cmocka_unit_test(light_loss_is_noise_and_heavy_loss_cuts_by_half_its_share),
		cmocka_unit_test(high_priority_grows_faster),
		cmocka_unit_test(long_path_spreads_the_cwnd_over_most_of_an_rtt),
		cmocka_unit_test(receivers_beat_starts_a_dip_that_leaves_the_cwnd_alone),
		cmocka_unit_test(lasting_loss_without_a_queue_is_paced_unless_the_receiver_refused),
		cmocka_unit_test(base_rtt_falls_at_once_and_rises_only_after_a_long_crawl),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
