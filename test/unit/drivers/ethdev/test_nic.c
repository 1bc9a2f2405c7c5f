/* What any NIC may do. */
#include <unistd.h>

#include <weft_eal.h>

#include "drivers/ethdev/kind.h"
#include "test/unit/drivers/ethdev/pair.h"

static void
messages_cross_a_nic_that_pads_and_reads_and_frees_late(void **state)
{
	(void)state;
	begin_plainly();
	transfer(3000);
	assert_true(counter(links[0], LINK_PACKETS_SENT) > near->pool->size);
	assert_int_equal(counter(links[0], LINK_BUFFER_SHORTAGES), 0);
	assert_int_equal(counter(links[1], LINK_DROP_MALFORMED), 0);
	assert_int_equal(weft_link_node(links[0]), -1);
	end();
}

static void
scattered_jumbo_frames_cross(void **state)
{
	struct weft_endpoint_info info = { sizeof(info) };

	(void)state;
	begin((struct mock_features){ .scatter = MOCK_SCATTER_NEEDED },
	      (struct weft_link_options){ .mtu = 9000 }, false);
	assert_int_equal(far->conf.rxmode.mtu, 9000);
	assert_int_equal(far->conf.rxmode.offloads, RTE_ETH_RX_OFFLOAD_SCATTER);
	transfer(500);
	weft_endpoint_info(sender.endpoint, &info);
	assert_int_equal(info.packet_bytes, 9000 - 28);
	end();
}

static void
ipv6_crosses_a_nic_that_strips_vlan_tags(void **state)
{
	(void)state;
	begin((struct mock_features){ .strips_vlan = true, .checksums = true },
	      (struct weft_link_options){ .vlan = 7 }, true);
	assert_true(far->group_count >= 2);
	transfer(200);
	assert_true(near->offloaded > 0);
	end();
}

static void
checksums_are_offloaded_and_unknown_ones_verified(void **state)
{
	(void)state;
	begin((struct mock_features){ .checksums = true }, (struct weft_link_options){ 0 }, false);
	assert_int_equal(near->conf.txmode.offloads, RTE_ETH_TX_OFFLOAD_UDP_CKSUM);
	assert_true(near->conf.rxmode.offloads & RTE_ETH_RX_OFFLOAD_UDP_CKSUM);
	transfer(200);
	assert_true(near->offloaded > 200);
	assert_true(near->prepared >= near->offloaded);
	assert_int_equal(counter(links[1], LINK_DROP_UDP_CHECKSUM), 0);

	far->spoils_checksums = true;
	sender.quota++;
	run_until(counter(links[1], LINK_DROP_UDP_CHECKSUM) > 0);
	assert_int_equal(receiver.received, 200);
	far->spoils_checksums = false;
	transfer(1);
	end();
}

static void
offloads_can_be_turned_off(void **state)
{
	(void)state;
	begin((struct mock_features){ .checksums = true },
	      (struct weft_link_options){ .no_offloads = true }, true);
	transfer(100);
	assert_int_equal(near->conf.txmode.offloads | near->conf.rxmode.offloads, 0);
	assert_int_equal(near->offloaded + near->prepared, 0);
	end();
}

static void
a_link_flap_is_counted_announced_and_survived(void **state)
{
	(void)state;
	begin_plainly();
	transfer(50);
	far->link_down = true;
	sender.quota += 50;
	run_until(counter(links[1], LINK_LINK_DOWNS) == 1);
	assert_int_equal(receiver.received, 50);

	unsigned broadcasts = far->broadcasts;

	far->link_down = false;
	run_until(far->broadcasts > broadcasts);
	transfer(50);
	assert_int_equal(counter(links[0], LINK_LINK_DOWNS), 0);
	assert_int_equal(counter(links[1], LINK_LINK_DOWNS), 1);
	end();
}

static void
a_reset_that_fails_at_first_is_survived(void **state)
{
	(void)state;
	begin_plainly();
	transfer(50);
	near->resets_to_fail = 1;
	sender.quota += 500;
	mock_raise(near->port_id, RTE_ETH_EVENT_INTR_RESET);
	run_until(near->starts == 2);
	transfer(50);
	assert_int_equal(near->resets, 2);
	assert_int_equal(counter(links[0], LINK_DEVICE_RESETS), 1);
	end();
}

static void
a_device_that_repairs_itself_is_left_alone_meanwhile(void **state)
{
	(void)state;
	begin_plainly();
	transfer(50);
	mock_raise(near->port_id, RTE_ETH_EVENT_ERR_RECOVERING);
	sender.quota = UINT64_MAX;
	run_until(counter(links[0], LINK_DEVICE_FULL) > 0);
	sender.quota = sender.sent;

	uint64_t sent = counter(links[0], LINK_PACKETS_SENT);

	for (unsigned i = 0; i < 1000; i++)
		step();
	assert_int_equal(counter(links[0], LINK_PACKETS_SENT), sent);
	assert_true(near->started);
	mock_raise(near->port_id, RTE_ETH_EVENT_RECOVERY_SUCCESS);
	transfer(50);
	assert_int_equal(near->resets, 0);
	end();
}

static void
a_removed_device_is_attached_again(void **state)
{
	struct weft_link *link =
		open_side((struct weft_link_options){ .device = "net_null0,no-rx=1" }, 0);
	struct rte_eth_stats before, after;
	uint16_t port_id;

	(void)state;
	assert_int_equal(rte_eth_dev_get_port_by_name("net_null0", &port_id), 0);
	host_connect(&sender, link, "198.18.0.2:7400", &long_timeout);
	sender.quota = 1;
	repeat_until(counter(link, LINK_PACKETS_SENT) > 2, host_step(&sender));
	rte_eth_stats_get(port_id, &before);
	mock_raise(port_id, RTE_ETH_EVENT_INTR_RMV);
	repeat_until(counter(link, LINK_DEVICE_RESETS) == 1, usleep(1000));

	uint64_t sent = counter(link, LINK_PACKETS_SENT);

	/* The new device counts from zero. */
	repeat_until(counter(link, LINK_PACKETS_SENT) > sent + 2, host_step(&sender));
	rte_eth_stats_get(port_id, &after);
	assert_true(after.opackets <= counter(link, LINK_PACKETS_SENT) - before.opackets);
	weft_worker_destroy(sender.worker);
	assert_int_equal(weft_link_close(link), 0);
	assert_int_equal(rte_eth_dev_count_avail(), 0);
}

static void
a_port_that_accepts_nothing_stops_no_timer(void **state)
{
	const struct weft_endpoint_options hasty = { sizeof(hasty), .timeout_ns = 50 * MS_NS };
	struct weft_endpoint *second;

	(void)state;
	mock_create((struct mock_features){ 0 });
	near->accepts_nothing = true;
	links[0] = open_side((struct weft_link_options){ 0 }, 0);
	links[1] = open_side((struct weft_link_options){ 0 }, 1);
	host_listen(&receiver, links[1], HOST_PORT);
	host_connect(&sender, links[0], "198.18.0.2:7400", &hasty);
	sender.quota = 1000;
	run_until(sender.failure);
	assert_int_equal(sender.failure, -ETIMEDOUT);
	assert_int_equal(counter(links[0], LINK_PACKETS_SENT), 0);

	/* The same for one that has connected, with the backlog full and no slot on offer. */
	near->accepts_nothing = false;
	weft_endpoint_free(sender.endpoint);
	assert_int_equal(weft_endpoint_create(sender.worker, links[0], "198.18.0.2:7400",
					      &(struct weft_endpoint_options){
						      sizeof(hasty), .timeout_ns = 2000 * MS_NS },
					      &second),
			 0);
	sender = (struct host){ sender.worker, second, .quota = UINT64_MAX };
	run_until(receiver.received > 200);
	near->accepts_nothing = true;
	repeat_until(sender.failure, (host_step(&sender), weft_wait(sender.worker, MS_NS)));
	assert_int_equal(sender.failure, -ETIMEDOUT);
	near->accepts_nothing = false;
	end();
}

static void
interrupts_wake_a_worker_and_are_trusted_once_seen(void **state)
{
	struct link_datagram datagrams[LINK_BURST];

	(void)state;
	claim_queues((struct mock_features){ .interrupts = true });

	struct link_queue *queue = queues[1];

	for (unsigned round = 0; round < 3; round++) {
		assert_true(queue->ops->prepare_sleep(queue, 0) > 0);
		assert_int_equal(queue->must_poll, round == 0);
		assert_false(is_readable(queue->descriptor, 0));
		send_datagram();
		mock_pump();
		assert_true(is_readable(queue->descriptor, 0));
		assert_int_equal(queue->ops->receive(queue, LINK_BANK_POLL, datagrams, 0), 1);
		assert_false(far->receive[0].armed);
	}

	/* A frame that came before the interrupt was enabled. */
	send_datagram();
	mock_pump();
	assert_int_equal(queue->ops->prepare_sleep(queue, 0), 0);
	assert_int_equal(queue->ops->receive(queue, LINK_BANK_POLL, datagrams, 0), 1);

	/* A sleeper does not hold up a reset, and hears of it. */
	assert_true(queue->ops->prepare_sleep(queue, 0) > 0);
	mock_raise(far->port_id, RTE_ETH_EVENT_INTR_RESET);
	repeat_until(far->starts == 2, usleep(1000));
	assert_true(is_readable(queue->descriptor, 60000));
	release_queues();
}

static void
a_device_that_refuses_interrupts_is_polled(void **state)
{
	(void)state;
	claim_queues((struct mock_features){ .refuses_interrupts = true });
	assert_true(queues[1]->ops->prepare_sleep(queues[1], 0) > 0);
	assert_true(queues[1]->must_poll);
	assert_false(far->receive[0].armed);
	release_queues();
}

static void
af_packet_gets_frames_that_fit_the_mtu(void **state)
{
	struct weft_link_options options = { sizeof(options), "ethdev", "198.18.0.1/24",
					     "net_af_packet0,iface=va,framesz=2048", .mtu = 9000 };
	struct weft_link *link;
	struct device device;

	(void)state;
	assert_refused(weft_link_open(&options, &link), -EINVAL, "framesz of at least 9128");
	options.device = "net_af_packet0,iface=va,framesz=10000";
	assert_refused(weft_link_open(&options, &link), -EINVAL, "do not fill blocks");
	options.device = "net_af_packet0,iface=va,framesz=12288,blocksz=65536";
	assert_refused(weft_link_open(&options, &link), -EINVAL, "do not fill blocks");
	options.device = "net_af_packet0,iface=va,framesz=65536";
	assert_refused(weft_link_open(&options, &link), -EINVAL, "framesz of at most 61440");
	device_parse("net_af_packet0,iface=va,qpairs=3", &device);

	char *text = kind_device_string(&device, 16000);

	assert_non_null(strstr(text, "net_af_packet0,iface=va,qpairs=3,framesz="));
	assert_int_equal(
		strtol(strstr(text, "blocksz=") + strlen("blocksz="), NULL, 10) % getpagesize(), 0);
	assert_true(kind_pool_shape(&device, 16000, 1).mtu >= 16000);
	assert_int_equal(kind_pool_shape(&device, 16000, 1).lanes, 3);
	free(text);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(messages_cross_a_nic_that_pads_and_reads_and_frees_late),
		cmocka_unit_test(scattered_jumbo_frames_cross),
		cmocka_unit_test(ipv6_crosses_a_nic_that_strips_vlan_tags),
		cmocka_unit_test(checksums_are_offloaded_and_unknown_ones_verified),
		cmocka_unit_test(offloads_can_be_turned_off),
		cmocka_unit_test(a_link_flap_is_counted_announced_and_survived),
		cmocka_unit_test(a_reset_that_fails_at_first_is_survived),
		cmocka_unit_test(a_device_that_repairs_itself_is_left_alone_meanwhile),
		cmocka_unit_test(a_removed_device_is_attached_again),
		cmocka_unit_test(a_port_that_accepts_nothing_stops_no_timer),
		cmocka_unit_test(interrupts_wake_a_worker_and_are_trusted_once_seen),
		cmocka_unit_test(a_device_that_refuses_interrupts_is_polled),
		cmocka_unit_test(af_packet_gets_frames_that_fit_the_mtu),
	};

	return cmocka_run_group_tests(tests, mock_start_eal, NULL);
}
