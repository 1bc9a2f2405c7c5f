/*
 * A link and its queue, driven as a worker would: it sends numbered datagrams and checks others'.
 */
#ifndef TEST_SUPPORT_LINK_TESTER_H
#define TEST_SUPPORT_LINK_TESTER_H

#include <rte_ethdev.h>

#include <weft_counters.h>

#include "link/link.h"
#include "test/support/last_error.h"

#define TESTER_PORT 7400

struct link_tester {
	struct weft_link *link;
	struct link_queue *queue;
	struct link_address peer;
	uint32_t sent;
	uint32_t received;
};

static inline void
tester_claim(struct link_tester *tester)
{
	assert_int_equal(tester->link->ops->claim(tester->link, NULL, &tester->queue), 0);
	assert_int_equal(tester->queue->ops->bind(tester->queue, TESTER_PORT, true), TESTER_PORT);
}

/* The two sides are 0 and 1. */
static inline struct link_tester
tester_open(struct weft_link_options options, unsigned side)
{
	struct link_tester tester = { 0 };

	options.size = sizeof(options);
	options.address = side ? "198.18.0.2/24" : "198.18.0.1/24";
	if (weft_link_open(&options, &tester.link) < 0)
		fail_msg("%s", weft_last_error());
	assert_int_equal(
		link_address_parse(side ? "198.18.0.1:7400" : "198.18.0.2:7400", &tester.peer), 0);
	tester_claim(&tester);
	return tester;
}

static inline void
tester_release(struct link_tester *tester)
{
	tester->link->ops->release(tester->link, tester->queue);
}

static inline void
tester_close(struct link_tester *tester)
{
	tester_release(tester);
	assert_int_equal(weft_link_close(tester->link), 0);
}

/* Every other datagram is of the largest size. */
static inline unsigned
tester_length(const struct link_tester *tester, uint32_t number)
{
	return number % 2 ? tester->queue->datagram_bytes : sizeof(number) + 1 + number % 100;
}

/* Offers one burst of at most `most` datagrams, and returns how many there were slots for. */
static inline unsigned
tester_send(struct link_tester *tester, unsigned most)
{
	struct link_queue *queue = tester->queue;
	unsigned count = RTE_MIN(most, queue->slot_count);

	for (unsigned i = 0; i < count; i++) {
		struct link_datagram *slot = &queue->slots[i];
		uint32_t number = tester->sent++;

		*slot = (struct link_datagram){ slot->data, tester->peer, TESTER_PORT,
						tester_length(tester, number) };
		memset(slot->data, (uint8_t)number, slot->length);
		memcpy(slot->data, &number, sizeof(number));
	}
	queue->ops->transmit(queue, count, weft_now_ns());
	return count;
}

static inline void
tester_check(const struct link_tester *tester, const struct link_datagram *datagram,
	     uint32_t number)
{
	assert_true(link_address_equal(&datagram->peer, &tester->peer));
	assert_int_equal(datagram->length, tester_length(tester, number));
	assert_memory_equal(datagram->data, &number, sizeof(number));
	assert_int_equal(datagram->data[datagram->length - 1], (uint8_t)number);
}

/* Takes one burst, which must continue the sequence. */
static inline unsigned
tester_receive(struct link_tester *tester)
{
	struct link_datagram datagrams[LINK_BURST];
	unsigned count = tester->queue->ops->receive(tester->queue, LINK_BANK_POLL, datagrams,
						     weft_now_ns());

	for (unsigned i = 0; i < count; i++)
		tester_check(tester, &datagrams[i], tester->received++);
	return count;
}

static inline uint64_t
tester_counter(const struct link_tester *tester, const char *name)
{
	struct weft_counter counters[LINK_COUNTER_COUNT];
	unsigned count = weft_link_counters(tester->link, counters, LINK_COUNTER_COUNT);

	for (unsigned i = 0; i < count; i++)
		if (strcmp(counters[i].name, name) == 0)
			return counters[i].value;
	fail_msg("there is no counter %s", name);
	return 0;
}

static inline struct rte_mempool *
pool_of(const char *port_name)
{
	char name[RTE_MEMPOOL_NAMESIZE];
	uint16_t port_id;

	assert_int_equal(rte_eth_dev_get_port_by_name(port_name, &port_id), 0);
	snprintf(name, sizeof(name), "weft_%u", port_id);
	return rte_mempool_lookup(name);
}

static inline void
count_pool(struct rte_mempool *pool, void *count)
{
	(void)pool;
	++*(unsigned *)count;
}

static inline int
nothing_is_left(void **state)
{
	unsigned pool_count = 0;

	(void)state;
	rte_mempool_walk(count_pool, &pool_count);
	return pool_count == 0 && rte_eth_dev_count_avail() == 0 ? 0 : -1;
}

#define link_test(function) cmocka_unit_test_teardown(function, nothing_is_left)

#endif
