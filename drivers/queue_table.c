#include "drivers/queue_table.h"

#include <errno.h>
#include <stdlib.h>

#include "support/error.h"

int
queue_table_init(struct queue_table *table, struct driver_link *link, unsigned count)
{
	*table = (struct queue_table){
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.count = count,
		.places =
			aligned_alloc(_Alignof(struct queue_place), count * sizeof(*table->places)),
	};
	if (!table->places)
		return error_set(-ENOMEM, "out of memory");
	for (unsigned id = 0; id < count; id++) {
		table->places[id] = (struct queue_place){ 0 };
		link->counters[id] = table->places[id].counters;
	}
	return 0;
}

int
queue_table_destroy(struct queue_table *table)
{
	bool in_use = false;

	pthread_mutex_lock(&table->lock);
	for (unsigned id = 0; id < table->count; id++)
		in_use |= table->places[id].queue != NULL;
	pthread_mutex_unlock(&table->lock);
	if (in_use)
		return error_set(-EBUSY, "a worker still uses the link");
	free(table->places);
	return 0;
}

int
queue_table_claim(struct queue_table *table, struct link_queue *queue)
{
	unsigned id = 0;

	pthread_mutex_lock(&table->lock);
	while (id < table->count && table->places[id].queue)
		id++;
	if (id < table->count) {
		table->places[id].queue = queue;
		queue->id = id;
		queue->counters = table->places[id].counters;
	}
	pthread_mutex_unlock(&table->lock);
	return id < table->count
		       ? 0
		       : error_set(-EBUSY, "another worker uses each of the link's queues");
}

void
queue_table_release(struct queue_table *table, const struct link_queue *queue)
{
	pthread_mutex_lock(&table->lock);
	table->places[queue->id].queue = NULL;
	pthread_mutex_unlock(&table->lock);
}
