/* What particular drivers of DPDK's do, each on a mock NIC that has that habit. */
#include <semaphore.h>

#include <rte_alarm.h>

#include <weft_eal.h>

#include "test/unit/drivers/ethdev/pair.h"

static void
expect_lone_frame(void)
{
	struct link_datagram datagrams[LINK_BURST];

	send_datagram();
	mock_pump();
	assert_int_equal(queues[1]->ops->receive(queues[1], LINK_BANK_POLL, datagrams, 0), 1);
}

static void
i40e_shows_a_lone_frame_before_and_after_a_sleep(void **state __rte_unused)
{
	claim_queues((struct mock_features){ .driver = "net_i40e",
					     .interrupts = true,
					     .holds_frames = MOCK_HOLDS_UNLESS_ARMED });
	expect_lone_frame();
	queues[1]->ops->prepare_sleep(queues[1], 0);
	expect_lone_frame();
	release_queues();
}

static void
iavf_shows_a_lone_frame_to_a_worker_that_has_never_slept(void **state __rte_unused)
{
	claim_queues((struct mock_features){ .interrupts = true,
					     .holds_frames = MOCK_HOLDS_UNTIL_DISABLED });
	expect_lone_frame();
	assert_true(far->conf.intr_conf.rxq);
	release_queues();
}

static void
sleep_until_a_frame(void)
{
	struct link_datagram datagrams[LINK_BURST];

	assert_true(queues[1]->ops->prepare_sleep(queues[1], 0) > 0);
	assert_false(is_readable(queues[1]->descriptor, 0));
	send_datagram();
	mock_pump();
	assert_true(is_readable(queues[1]->descriptor, 0));
	assert_int_equal(queues[1]->ops->receive(queues[1], LINK_BANK_POLL, datagrams, 0), 1);
}

static void
mlx5_wakes_a_worker_after_a_timer_has(void **state __rte_unused)
{
	claim_queues((struct mock_features){ .interrupts = true, .queues_events = true });
	for (unsigned round = 0; round < 3; round++) {
		assert_true(queues[1]->ops->prepare_sleep(queues[1], 0) > 0);
		poll_queues();
		expect_lone_frame();
		sleep_until_a_frame();
	}
	release_queues();
}

static void
mlx5_is_trusted_after_its_first_interrupt(void **state __rte_unused)
{
	claim_queues((struct mock_features){ .interrupts = true, .queues_events = true });
	sleep_until_a_frame();
	sleep_until_a_frame();
	assert_false(queues[1]->must_poll);
	release_queues();
}

static void
ena_is_not_asked_for_the_ipv6_checksums_that_it_refuses(void **state __rte_unused)
{
	for (unsigned ipv6 = 0; ipv6 < 2; ipv6++) {
		begin((struct mock_features){ .checksums = true, .refuses_ipv6_checksums = true },
		      (struct weft_link_options){ 0 }, ipv6);
		transfer(100);
		assert_int_equal(near->offloaded == 0, ipv6);
		assert_int_equal(near->refused, ipv6);
		end();
	}
}

static void
a_checksum_that_is_refused_later_is_finished_in_software(void **state __rte_unused)
{
	begin((struct mock_features){ .checksums = true }, (struct weft_link_options){ 0 }, true);
	near->features.refuses_ipv6_checksums = true;
	transfer(100);
	assert_true(near->refused >= 100);
	assert_int_equal(counter(links[1], LINK_DROP_UDP_CHECKSUM), 0);
	end();
}

static void
bnxt_carries_jumbo_frames_without_scatter(void **state __rte_unused)
{
	begin((struct mock_features){ .scatter = MOCK_SCATTER_EMPTIES_POOL },
	      (struct weft_link_options){ .mtu = 9000 }, false);
	transfer(200);
	assert_int_equal(far->conf.rxmode.offloads, 0);
	end();
}

/* The link reports an unanswered neighbour about once a second. */
#define CONNECT_TIMEOUT_NS (2 * SECOND_NS)

static void
connect_hastily(void)
{
	const struct weft_endpoint_options options = { sizeof(options),
						       .timeout_ns = HOST_TIMEOUT_NS,
						       .connect_timeout_ns = CONNECT_TIMEOUT_NS };

	weft_endpoint_free(sender.endpoint);
	assert_int_equal(weft_endpoint_create(sender.worker, links[0], "198.18.0.2:7400", &options,
					      &sender.endpoint),
			 0);
	sender.quota = 1;
}

static void
outlast_the_timeout(void)
{
	uint64_t until_ns = weft_now_ns() + CONNECT_TIMEOUT_NS + SECOND_NS / 4;

	repeat_until(weft_now_ns() > until_ns, (step(), weft_wait(sender.worker, MS_NS)));
	assert_int_equal(sender.failure, 0);
}

static void
a_connect_waits_for_the_link_and_then_for_spanning_tree(void **state __rte_unused)
{
	begin((struct mock_features){ .is_on_pci = true, .negotiates = true },
	      (struct weft_link_options){ 0 }, false);
	connect_hastily();
	outlast_the_timeout();
	assert_int_equal(weft_link_status(links[0]), -EINPROGRESS);
	near->link_down = false;
	run_until(weft_link_status(links[0]) == 0);
	outlast_the_timeout();
	far->link_down = false;
	transfer(50);
	end();
}

/* ice and i40e wait for the link as they start. */
static void
a_connect_waits_for_spanning_tree_on_a_link_that_is_up_at_once(void **state __rte_unused)
{
	static const struct rte_ether_hdr bpdu = { { { 0x01, 0x80, 0xc2 } }, { { 0x02 } } };

	begin((struct mock_features){ .is_on_pci = true }, (struct weft_link_options){ 0 }, false);
	far->link_down = true;

	struct rte_mbuf *frame = rte_pktmbuf_alloc(near->pool);

	memcpy(memset(rte_pktmbuf_append(frame, RTE_ETHER_MIN_LEN), 0, RTE_ETHER_MIN_LEN), &bpdu,
	       sizeof(bpdu));
	assert_int_equal(rte_ring_enqueue(near->receive[0].ring, frame), 0);
	connect_hastily();
	outlast_the_timeout();
	assert_int_equal(counter(links[0], LINK_PACKETS_RECEIVED), 1);
	far->link_down = false;
	transfer(50);
	end();
}

static void
a_link_that_has_gone_down_is_named_by_a_connect(void **state __rte_unused)
{
	struct weft_endpoint_info info = { sizeof(info) };

	begin_plainly();
	near->link_down = true;
	run_until(weft_link_status(links[0]) == -ENETDOWN);
	connect_hastily();
	repeat_until(sender.failure, (step(), weft_wait(sender.worker, MS_NS)));
	weft_endpoint_info(sender.endpoint, &info);
	assert_non_null(strstr(info.reason, "Network is down"));
	end();
}

static sem_t answer;
static bool was_answered;

static void
give_answer(void *unused __rte_unused)
{
	sem_post(&answer);
}

static int
ask_the_interrupt_thread(uint16_t port_id __rte_unused, enum rte_eth_event_type event __rte_unused,
			 void *context __rte_unused, void *result __rte_unused)
{
	const struct timespec limit = { time(NULL) + 10 };

	was_answered =
		rte_eal_alarm_set(1, give_answer, NULL) == 0 && sem_timedwait(&answer, &limit) == 0;
	return 0;
}

/* It ends the EAL, so it comes last. */
static void
iavf_has_the_interrupt_thread_while_it_closes(void **state __rte_unused)
{
	uint16_t port_id;

	sem_init(&answer, 0, 0);
	assert_int_equal(rte_dev_probe("net_null0"), 0);
	assert_int_equal(rte_eth_dev_get_port_by_name("net_null0", &port_id), 0);
	rte_eth_dev_callback_register(port_id, RTE_ETH_EVENT_DESTROY, ask_the_interrupt_thread,
				      NULL);
	weft_eal_stop();
	assert_true(was_answered);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(i40e_shows_a_lone_frame_before_and_after_a_sleep),
		cmocka_unit_test(iavf_shows_a_lone_frame_to_a_worker_that_has_never_slept),
		cmocka_unit_test(mlx5_wakes_a_worker_after_a_timer_has),
		cmocka_unit_test(mlx5_is_trusted_after_its_first_interrupt),
		cmocka_unit_test(ena_is_not_asked_for_the_ipv6_checksums_that_it_refuses),
		cmocka_unit_test(a_checksum_that_is_refused_later_is_finished_in_software),
		cmocka_unit_test(bnxt_carries_jumbo_frames_without_scatter),
		cmocka_unit_test(a_connect_waits_for_the_link_and_then_for_spanning_tree),
		cmocka_unit_test(a_connect_waits_for_spanning_tree_on_a_link_that_is_up_at_once),
		cmocka_unit_test(a_link_that_has_gone_down_is_named_by_a_connect),
		cmocka_unit_test(iavf_has_the_interrupt_thread_while_it_closes),
	};

	return cmocka_run_group_tests(tests, mock_start_eal, NULL);
}
