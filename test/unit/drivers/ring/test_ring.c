#include <pthread.h>
#include <semaphore.h>

#include "drivers/ethdev/pool.h"
#include "test/support/link_tester.h"

#define THREADS 40

static struct link_tester a, b;

static struct weft_link_options
ring(const char *name, const char *peer)
{
	return (struct weft_link_options){
		sizeof(struct weft_link_options),
		"ring",
		"198.18.0.9/24",
		.name = name,
		.peer = peer,
	};
}

static void
open_pair(void)
{
	a = tester_open(ring("a", "b"), 0);
	b = tester_open(ring("b", "a"), 1);
}

/* Long enough for ARP's round trip, and for a full ring and a backlog to drain. */
static void
settle(void)
{
	for (unsigned i = 0; i < 2 * POOL_DESCRIPTORS / 32; i++) {
		tester_receive(&a);
		tester_receive(&b);
	}
}

static void
exchange(unsigned count)
{
	assert_int_equal(tester_send(&a, count), count);
	assert_int_equal(tester_send(&b, count), count);
	settle();
	assert_int_equal(b.received, a.sent);
	assert_int_equal(a.received, b.sent);
}

static void
close_pair_with_every_mbuf_returned(void)
{
	tester_release(&a);
	tester_release(&b);
	assert_int_equal(rte_mempool_in_use_count(pool_of("net_ring_a")), 0);
	assert_int_equal(rte_mempool_in_use_count(pool_of("net_ring_b")), 0);
	assert_int_equal(weft_link_close(a.link), 0);
	assert_int_equal(weft_link_close(b.link), 0);
}

static void
datagrams_cross_in_order_from_the_very_first(void **state)
{
	(void)state;
	open_pair();
	for (unsigned round = 0; round < 1000; round++)
		exchange(32 - round % 32);
	/* The frame starts a cache line, which devices copy fastest from. */
	assert_int_equal((uintptr_t)(a.queue->slots[0].data - 42) % RTE_CACHE_LINE_SIZE, 0);
	assert_int_equal(tester_counter(&a, "packets_sent"),
			 tester_counter(&b, "packets_received"));
	assert_int_equal(tester_counter(&a, "packets_sent"),
			 a.sent + tester_counter(&a, "arp_requests_sent") +
				 tester_counter(&a, "arp_replies_sent"));
	close_pair_with_every_mbuf_returned();
}

static void
jumbo_datagrams_cross(void **state)
{
	struct weft_link_options options[] = { ring("a", "b"), ring("b", "a") };

	(void)state;
	options[0].mtu = options[1].mtu = 16412;
	a = tester_open(options[0], 0);
	b = tester_open(options[1], 1);
	assert_int_equal(a.queue->datagram_bytes, LINK_DATAGRAM_MAX);
	exchange(2);
	exchange(32);
	close_pair_with_every_mbuf_returned();
}

static void
a_bank_stays_valid_while_the_other_is_used(void **state)
{
	struct link_datagram kept[32], others[32];

	(void)state;
	open_pair();
	exchange(1);
	tester_send(&a, 32);
	assert_int_equal(b.queue->ops->receive(b.queue, LINK_BANK_POLL, kept, 0), 32);
	for (unsigned i = 0; i < 500; i++) {
		tester_send(&a, 32);
		assert_int_equal(b.queue->ops->receive(b.queue, LINK_BANK_PROGRESS, others, 0), 32);
	}
	for (unsigned i = 0; i < 32; i++)
		tester_check(&b, &kept[i], 1 + i);
	close_pair_with_every_mbuf_returned();
}

static void
a_full_device_withholds_slots_and_loses_nothing(void **state)
{
	(void)state;
	open_pair();
	exchange(1);
	while (tester_send(&a, 7) > 0)
		assert_true(a.sent <= POOL_DESCRIPTORS + 32);
	assert_true(tester_counter(&a, "device_full") > 0);
	tester_receive(&a);
	assert_int_equal(a.queue->slot_count, 0);
	settle();
	assert_int_equal(b.received, a.sent);
	assert_int_equal(a.queue->slot_count, 32);
	assert_int_equal(tester_counter(&a, "drop_unsent"), 0);

	/* What is still waiting when the worker leaves is counted. */
	while (tester_send(&a, 32) > 0)
		continue;
	tester_release(&a);
	assert_int_equal(tester_counter(&a, "drop_unsent"), 32);
	tester_claim(&a);
	settle();
	assert_int_equal(b.received, a.sent - 32);
	close_pair_with_every_mbuf_returned();
}

static void
an_empty_pool_withholds_slots_until_mbufs_return(void **state)
{
	static struct rte_mbuf *hoard[8192];
	unsigned count = 0;

	(void)state;
	open_pair();
	exchange(1);

	struct rte_mempool *pool = pool_of("net_ring_a");

	while ((hoard[count] = rte_pktmbuf_alloc(pool)))
		count++;
	assert_int_equal(tester_send(&a, 5), 5);
	assert_int_equal(tester_send(&a, 32), 32 - 5);
	assert_int_equal(a.queue->slot_count, 0);
	assert_true(tester_counter(&a, "buffer_shortages") > 0);
	rte_pktmbuf_free_bulk(hoard, count);
	settle();
	exchange(32);
	close_pair_with_every_mbuf_returned();
}

static void
either_end_may_open_late_close_first_and_open_again(void **state)
{
	(void)state;
	a = tester_open(ring("a", "b"), 0);
	tester_send(&a, 3);
	b = tester_open(ring("b", "a"), 1);
	settle();
	assert_int_equal(b.received, 3);

	/* The other end still holds, and then reads, mbufs from the closed end's pool. */
	tester_send(&a, 32);
	tester_receive(&b);
	tester_send(&a, 32);
	tester_close(&a);
	tester_receive(&b);
	assert_int_equal(b.received, a.sent);

	a = tester_open(ring("a", "b"), 0);
	b.received = 0;
	exchange(32);
	tester_send(&b, 32);
	tester_close(&b);
	tester_close(&a);
}

static void
names_may_be_long_or_odd_but_pairs_must_agree(void **state)
{
	const char *odd = "a, b=\"c\"", *wordy = "a_name_that_is_far_too_long_for_a_port_of_dpdk";
	struct weft_link_options options = ring(odd, wordy);
	struct weft_link *link;
	struct link_queue *queue;

	(void)state;
	a = tester_open(options, 0);
	assert_refused(weft_link_open(&options, &link), -EBUSY, "already open");
	options = ring(wordy, "c");
	assert_refused(weft_link_open(&options, &link), -EINVAL, "already paired");
	options = ring("c", odd);
	assert_refused(weft_link_open(&options, &link), -EINVAL, "already paired");
	b = tester_open(ring(wordy, odd), 1);
	exchange(32);
	assert_refused(a.link->ops->claim(a.link, NULL, &queue), -EBUSY, "another worker");
	assert_refused(weft_link_close(a.link), -EBUSY, "worker");
	tester_close(&a);
	tester_close(&b);
}

static void
an_impairment_can_be_changed_and_lost_packets_cost_no_mbuf(void **state)
{
	struct weft_impairment faults = { .size = sizeof(faults), .loss = 1 };
	struct weft_link_options options = ring("a", "b");

	(void)state;
	options.impairment = &faults;
	a = tester_open(options, 0);
	b = tester_open(ring("b", "a"), 1);
	for (unsigned i = 0; i < 200; i++)
		tester_send(&a, 32);
	assert_int_equal(tester_counter(&a, "impair_lost"), a.sent);
	assert_int_equal(tester_counter(&a, "packets_sent"), 0);
	assert_refused(weft_link_impair(b.link, &faults), -EINVAL, "without an impairment");
	assert_int_equal(weft_link_impair(a.link, NULL), 0);
	b.received = a.sent;
	exchange(32);
	assert_refused(weft_link_close(a.link), -EBUSY, "worker");
	close_pair_with_every_mbuf_returned();
}

static sem_t turn_taken, may_end;

static void *
take_a_turn(void *lcore)
{
	for (unsigned i = 0; i < 20; i++) {
		tester_send(&a, 32);
		tester_receive(&b);
	}
	*(unsigned *)lcore = rte_lcore_id();
	sem_post(&turn_taken);
	sem_wait(&may_end);
	return NULL;
}

/* So many caches, each left full, would hold more than the pool has. */
static void
a_queue_that_passes_from_thread_to_thread_strands_no_mbufs(void **state)
{
	pthread_t threads[THREADS];
	unsigned lcore_count = rte_lcore_count();
	unsigned lcore;

	(void)state;
	open_pair();
	exchange(1);
	sem_init(&turn_taken, 0, 0);
	sem_init(&may_end, 0, 0);
	for (unsigned i = 0; i < THREADS; i++) {
		assert_int_equal(pthread_create(&threads[i], NULL, take_a_turn, &lcore), 0);
		sem_wait(&turn_taken);
		assert_int_not_equal(lcore, LCORE_ID_ANY);
	}
	assert_int_equal(b.received, 1 + THREADS * 20 * 32);
	assert_int_equal(tester_counter(&a, "buffer_shortages"), 0);
	for (unsigned i = 0; i < THREADS; i++)
		sem_post(&may_end);
	for (unsigned i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(rte_lcore_count(), lcore_count);
	close_pair_with_every_mbuf_returned();
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		link_test(datagrams_cross_in_order_from_the_very_first),
		link_test(jumbo_datagrams_cross),
		link_test(a_bank_stays_valid_while_the_other_is_used),
		link_test(a_full_device_withholds_slots_and_loses_nothing),
		link_test(an_empty_pool_withholds_slots_until_mbufs_return),
		link_test(either_end_may_open_late_close_first_and_open_again),
		link_test(names_may_be_long_or_odd_but_pairs_must_agree),
		link_test(an_impairment_can_be_changed_and_lost_packets_cost_no_mbuf),
		link_test(a_queue_that_passes_from_thread_to_thread_strands_no_mbufs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
