/* The frames that a device has had to drop, summed over its resets. */
#ifndef DRIVERS_ETHDEV_MISSES_H
#define DRIVERS_ETHDEV_MISSES_H

#include "drivers/ethdev/port.h"

struct misses_count {
	uint64_t missed; /* for lack of room */
	uint64_t damaged;
	uint64_t incomplete; /* IPv4 datagrams that the kernel could not reassemble */
};

/* Starts zeroed. Under the lock of the link's rules. */
struct misses {
	struct misses_count total;
	struct misses_count device; /* the port's statistics at the last reading */
	bool same_device; /* the port has not been started again since the last reading */
	/* For a device kind's `count_misses`. */
	unsigned socket_count;
	int sockets[LINK_QUEUES_MAX];
};

/* Any worker. Only the difference between two readings has a meaning. */
struct misses_count misses_read(struct port_link *link);

#endif
