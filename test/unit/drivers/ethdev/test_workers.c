/* Several workers on each of two mock NICs, whose frames land on arbitrary queues. */
#include <pthread.h>
#include <unistd.h>

#include "test/unit/drivers/ethdev/host.h"

#define WORKERS 4
#define MESSAGES 200
#define WAIT_NS 1000000

static struct weft_link *links[2];
static struct host senders[WORKERS], receivers[WORKERS];
static struct mock_nic *const near = &mock_nics[0], *const far = &mock_nics[1];
static atomic_bool finished;

static void
open_links(unsigned queues)
{
	mock_create((struct mock_features){ .queues = queues, .rss = true, .interrupts = true });
	for (unsigned side = 0; side < 2; side++)
		links[side] = open_side((struct weft_link_options){ .workers = WORKERS }, side);
	assert_int_equal(far->queue_count, queues);
}

static void
step_everyone(void)
{
	for (unsigned i = 0; i < 2 * WORKERS; i++) {
		struct host *host = i < WORKERS ? &senders[i] : &receivers[i - WORKERS];

		if (host->worker)
			host_step(host);
		mock_pump();
	}
}

static void
dismiss(struct host *host)
{
	if (host->worker)
		weft_worker_destroy(host->worker);
	*host = (struct host){ 0 };
}

/* A worker whose reset has not been answered would linger. */
static void
close_links(void)
{
	for (unsigned i = 0; i < WORKERS; i++)
		if (senders[i].endpoint)
			weft_reset(senders[i].endpoint, "done");
	for (unsigned i = 0; i < 50; i++) {
		step_everyone();
		usleep(100);
	}
	for (unsigned i = 0; i < WORKERS; i++) {
		dismiss(&senders[i]);
		dismiss(&receivers[i]);
	}
	assert_int_equal(weft_link_close(links[0]), 0);
	assert_int_equal(weft_link_close(links[1]), 0);
	mock_destroy();
}

static uint64_t
received(void)
{
	uint64_t total = 0;

	for (unsigned i = 0; i < WORKERS; i++) {
		assert_int_equal(senders[i].failure, 0);
		assert_int_equal(receivers[i].failure, 0);
		total += receivers[i].received;
	}
	return total;
}

static void *
work(void *argument)
{
	struct host *host = argument;

	while (!finished) {
		host_step(host);
		if (host->sent == host->quota)
			weft_wait(host->worker, WAIT_NS);
	}
	return NULL;
}

static void
pump_and_nap(void)
{
	mock_pump();
	usleep(50);
}

static void
cross_with_threads(unsigned queues, unsigned resets)
{
	pthread_t threads[2][WORKERS];

	open_links(queues);
	finished = false;
	for (unsigned i = 0; i < WORKERS; i++) {
		host_listen(&receivers[i], links[1], HOST_PORT);
		host_connect(&senders[i], links[0], "198.18.0.2:7400", &long_timeout);
		senders[i].quota = MESSAGES;
	}
	for (unsigned i = 0; i < WORKERS; i++) {
		assert_int_equal(pthread_create(&threads[0][i], NULL, work, &senders[i]), 0);
		assert_int_equal(pthread_create(&threads[1][i], NULL, work, &receivers[i]), 0);
	}
	for (unsigned i = 0; i < resets; i++) {
		struct mock_nic *nic = &mock_nics[i % 2];
		unsigned starts = nic->starts;

		repeat_until(received() > i * MESSAGES / 2, pump_and_nap());
		mock_raise(nic->port_id, RTE_ETH_EVENT_INTR_RESET);
		repeat_until(nic->starts > starts, pump_and_nap());
	}
	repeat_until(received() == WORKERS * MESSAGES, pump_and_nap());
	finished = true;
	for (unsigned i = 0; i < WORKERS; i++) {
		pthread_join(threads[0][i], NULL);
		pthread_join(threads[1][i], NULL);
	}
	assert_true(counter(links[0], LINK_PACKETS_FORWARDED) > 0);
	assert_int_equal(counter(links[1], LINK_BUFFER_SHORTAGES), 0);
	close_links();
}

static void
workers_share_a_single_queue(void **state)
{
	(void)state;
	cross_with_threads(1, 0);
}

static void
workers_share_fewer_queues_than_they_are(void **state)
{
	(void)state;
	cross_with_threads(3, 0);
}

static void
workers_with_a_queue_each_survive_resets(void **state)
{
	(void)state;
	cross_with_threads(WORKERS, 4);
}

/* Only these two are polled. */
static void
step(struct host *sender, struct host *receiver)
{
	host_step(sender);
	host_step(receiver);
	mock_pump();
}

static void
transfer(struct host *sender, struct host *receiver)
{
	uint64_t goal = receiver->received + 20;

	sender->quota += 20;
	repeat_until(receiver->received == goal, step(sender, receiver));
	assert_int_equal(receiver->failure, 0);
}

static void
no_queue_is_left_unread_when_its_worker_is_absent_busy_or_gone(void **state)
{
	struct host *sender = senders, *receiver = receivers, *idler = receivers + 1;

	(void)state;
	open_links(WORKERS);
	near->landing_queue = far->landing_queue = 1;
	host_listen(receiver, links[1], HOST_PORT);
	host_connect(sender, links[0], "198.18.0.2:7400", &long_timeout);
	transfer(sender, receiver);

	host_listen(idler, links[1], HOST_PORT + 1);
	host_step(idler);
	transfer(sender, receiver);

	dismiss(idler);
	transfer(sender, receiver);
	close_links();
}

static void
an_arp_reply_that_another_worker_reads_reaches_the_one_that_asked(void **state)
{
	struct host *asker = senders, *reader = senders + 1, *receiver = receivers;

	(void)state;
	open_links(WORKERS);
	near->landing_queue = 1;
	host_listen(receiver, links[1], HOST_PORT);
	host_connect(asker, links[0], "198.18.0.2:7400", &long_timeout);
	host_listen(reader, links[0], HOST_PORT);
	asker->quota = 1;
	/* The reader empties its queue before each of the asker's polls. */
	repeat_until(receiver->received == 1,
		     (step(asker, receiver), host_step(reader), host_step(reader)));
	assert_int_equal(counter(links[0], LINK_DROP_UNRESOLVED), 0);
	close_links();
}

static void
a_port_of_one_worker_gets_a_rule_and_a_shared_one_is_left_to_rss(void **state)
{
	(void)state;
	open_links(WORKERS);
	assert_int_equal(far->conf.rxmode.mq_mode, RTE_ETH_MQ_RX_RSS);
	assert_int_equal(far->conf.rx_adv_conf.rss_conf.rss_hf, RTE_ETH_RSS_NONFRAG_IPV4_UDP);
	host_listen(&receivers[0], links[1], HOST_PORT);
	host_listen(&receivers[1], links[1], HOST_PORT);
	assert_int_equal(far->flows, 0);
	host_listen(&receivers[2], links[1], HOST_PORT + 1);
	assert_int_equal(far->flows, 1);

	far->last_flow_port = 0;
	mock_raise(far->port_id, RTE_ETH_EVENT_INTR_RESET);
	repeat_until(far->starts == 2 && far->flows == 1, usleep(1000));
	assert_int_equal(far->last_flow_port, HOST_PORT + 1);
	assert_int_equal(far->last_flow_queue, 2);
	close_links();
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(workers_share_a_single_queue),
		cmocka_unit_test(workers_share_fewer_queues_than_they_are),
		cmocka_unit_test(workers_with_a_queue_each_survive_resets),
		cmocka_unit_test(no_queue_is_left_unread_when_its_worker_is_absent_busy_or_gone),
		cmocka_unit_test(an_arp_reply_that_another_worker_reads_reaches_the_one_that_asked),
		cmocka_unit_test(a_port_of_one_worker_gets_a_rule_and_a_shared_one_is_left_to_rss),
	};

	return cmocka_run_group_tests(tests, mock_start_eal, NULL);
}
