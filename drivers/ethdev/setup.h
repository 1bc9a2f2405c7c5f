/* Configures, starts and stops the device, at first and again after each reset. */
#ifndef DRIVERS_ETHDEV_SETUP_H
#define DRIVERS_ETHDEV_SETUP_H

#include "drivers/ethdev/port.h"
#include "net/net.h"

struct setup {
	/* Chosen once. */
	unsigned lane_count;
	uint32_t mtu;
	uint64_t receive_offloads;
	uint64_t transmit_offloads;
	bool ipv6;
	bool is_virtual;
	struct rte_ether_addr mac;
	unsigned group_count;
	struct rte_ether_addr groups[NET_GROUPS_MAX];
	/* These change only while no worker is in the port. */
	bool prepared; /* the port's `configuring` has run, and no configure since */
	bool started;
	bool interrupts;
	bool made_promiscuous;
};

/* Both calls set the last error if they fail. setup_choose() also sets the link's node. */
int setup_choose(struct port_link *link);
/* Needs the pool. The first start settles `lane_count`, the offloads and `mac`. */
int setup_start(struct port_link *link);

/* Lets in frames for `mac` and `groups`, and has interrupts wake the queues. After each start. */
void setup_connect_queues(struct port_link *link);

/* The taps have changed. Any thread; during a restart it is left to the end of that. */
int setup_refilter(struct port_link *link);

void setup_stop(struct port_link *link);

#endif
