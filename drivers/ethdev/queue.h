/* The data path: a struct link_queue on one queue pair of a port. */
#ifndef DRIVERS_ETHDEV_QUEUE_H
#define DRIVERS_ETHDEV_QUEUE_H

#include "drivers/ethdev/pool.h"
#include "drivers/ethdev/port.h"
#include "net/net.h"

#define QUEUE_BURST 32

/* A burst of the worker's, what waited for one neighbour, and some ARP. */
#define QUEUE_BACKLOG_MAX (2 * QUEUE_BURST + NET_WAITING_PACKETS_EACH)

struct queue_bank {
	unsigned count;
	struct rte_mbuf *mbufs[QUEUE_BURST];
};

struct queue {
	_Alignas(RTE_CACHE_LINE_SIZE) struct link_queue base;
	uint64_t upkeep_ns; /* when receive() has more to do than to receive */
	struct port *port;
	uint16_t port_id;
	uint16_t queue_id;
	unsigned backlog_count;
	unsigned spare_count;
	struct rte_mempool *pool;
	struct pool_users users;
	struct queue_bank banks[LINK_BANKS];
	struct rte_mbuf *spares[QUEUE_BURST]; /* behind the slots */
	struct link_datagram slots[QUEUE_BURST];
	struct rte_mbuf *backlog[QUEUE_BACKLOG_MAX]; /* frames that the device has yet to take */
	uint64_t counters[LINK_COUNTER_COUNT];
	struct net net;
};

void queue_init(struct queue *queue, struct port *port, struct rte_mempool *pool,
		struct rte_ether_addr mac, const struct driver_config *config);

/* Between these a worker has the queue. Outside them it holds no mbuf and no UDP port. */
void queue_start(struct queue *queue);
void queue_stop(struct queue *queue);

#endif
