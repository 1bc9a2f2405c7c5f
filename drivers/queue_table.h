/* For a driver that makes each queue as a worker claims it: the queues' ids and counters. */
#ifndef DRIVERS_QUEUE_TABLE_H
#define DRIVERS_QUEUE_TABLE_H

#include <pthread.h>

#include <rte_common.h>

#include "drivers/driver.h"

struct queue_table {
	pthread_mutex_t lock;
	unsigned count;
	struct queue_place {
		_Alignas(RTE_CACHE_LINE_SIZE) uint64_t counters[LINK_COUNTER_COUNT];
		struct link_queue *queue; /* or NULL */
	} * places;
};

/* Those that can fail set the last error. This one gives the link its counters. */
int queue_table_init(struct queue_table *table, struct driver_link *link, unsigned count);

/* -EBUSY changes nothing. */
int queue_table_destroy(struct queue_table *table);

/* Sets the queue's `id` and `counters`. -EBUSY if no id is free. */
int queue_table_claim(struct queue_table *table, struct link_queue *queue);
void queue_table_release(struct queue_table *table, const struct link_queue *queue);

#endif
