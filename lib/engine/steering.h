/*
 * Workers that share a port. The index that an endpoint gives its peer starts with the id of its
 * worker's queue, so any worker can tell whose a packet is.
 */
#ifndef ENGINE_STEERING_H
#define ENGINE_STEERING_H

#include "epstate/epstate.h"
#include "link/link.h"

link_steer steering_rule;

static inline uint32_t
steering_wire_index(uint32_t table_index, const struct link_queue *queue)
{
	return queue->id * EPSTATE_LIMIT_MAX + table_index % EPSTATE_LIMIT_MAX;
}

static inline uint32_t
steering_table_index(uint32_t wire_index, const struct epstate *table)
{
	return table->base + (wire_index - table->base) % EPSTATE_LIMIT_MAX;
}

#endif
