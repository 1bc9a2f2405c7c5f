/* What the workers and the supervisor of one port share. Private to this folder. */
#ifndef DRIVERS_ETHDEV_PORT_LINK_H
#define DRIVERS_ETHDEV_PORT_LINK_H

#include <pthread.h>

#include "drivers/ethdev/kind.h"
#include "drivers/ethdev/lane.h"
#include "drivers/ethdev/misses.h"
#include "drivers/ethdev/rules.h"
#include "drivers/ethdev/setup.h"
#include "drivers/ethdev/supervisor.h"
#include "tap/taps.h"

struct port_link {
	struct driver_link base;
	struct ethdev_port *port;
	const struct device_kind *kind;
	struct driver_config config; /* its strings were good only while opening */
	char *attached; /* the device string, if closing is to detach the device */
	struct rte_mempool *pool;
	struct net_ports ports;
	_Alignas(RTE_CACHE_LINE_SIZE) struct net_taps taps;
	struct misses misses;
	struct setup setup;
	struct rules rules;
	struct supervisor supervisor;
	atomic_bool announcement_due;
	pthread_mutex_t broadcast_lock; /* gives each ring of neighbour updates one producer */
	unsigned queue_count;
	struct queue *queues[LINK_QUEUES_MAX];
	struct ethdev_lane lanes[LINK_QUEUES_MAX];
};

/* Gives every queue these bits of enum queue_notice, and wakes its worker. */
void port_notify_queues(struct port_link *link, unsigned notices);

/* Closes the port and attaches its device afresh. The port's id may change, or become invalid. */
int port_reattach(struct port_link *link);

#endif
