/* Runs a link on a DPDK port that a driver has prepared. */
#ifndef DRIVERS_ETHDEV_PORT_H
#define DRIVERS_ETHDEV_PORT_H

#include <stdatomic.h>

#include <rte_ether.h>

#include "drivers/ethdev/device.h"

/* Keeps workers out of a port while another thread takes it apart or puts it together. */
enum port_state {
	PORT_UP,
	PORT_DRAINING, /* a worker is to read what is left, set PORT_DOWN and call `drained` */
	PORT_DOWN,
};

/* Whoever prepares the port embeds this. */
struct ethdev_port {
	uint16_t id;
	_Atomic enum port_state state;
	bool plain; /* one queue pair, and no interrupts, link or resets to watch */
	struct port_link *link; /* set by port_open() */
	/* Each may be NULL, except `closed`. */
	void (*drained)(struct ethdev_port *port);
	/*
	 * Comes before every rte_eth_dev_configure(), those after a reset included. The first time,
	 * it may change the MTU, which starts as the configuration's. Sets the last error if it
	 * fails.
	 */
	int (*configuring)(struct ethdev_port *port, uint32_t *mtu);
	/*
	 * Takes the place of Weft's own flow rules: the UDP port is now wanted on these receive
	 * queues, or with a count of 0 no longer. One call at a time, and only on a started port.
	 * An error, with the last error set, refuses a bind. Around a restart every bound port is
	 * withdrawn, with `restarting` set, and then given again.
	 */
	int (*steer)(struct ethdev_port *port, uint16_t udp_port, const uint16_t *queues,
		     unsigned count, bool restarting);
	/*
	 * Takes the place of ARP and neighbour discovery; port_broadcast_neighbour() gives the
	 * answer, then or later. Called by any worker in mid-poll, and again while there is no
	 * answer.
	 */
	void (*ask_neighbour)(struct ethdev_port *port, const struct link_address *neighbour);
	/* The port has started and no worker has it yet. Sets the last error if it fails. */
	int (*started)(struct ethdev_port *port);
	/* The port is about to stop. Called only if `started` succeeded. */
	void (*stopping)(struct ethdev_port *port);
	/* The link is gone. The port has stopped, and its pool is still there: see pool_free(). */
	void (*closed)(struct ethdev_port *port);
};

bool port_is_open(uint16_t port_id);

/* Configures and starts the port. If that fails, sets the last error and calls `closed`. */
int port_open(struct ethdev_port *port, const struct driver_config *config,
	      struct driver_link **opened);

/*
 * As port_open(), on a device that the EAL knows or can attach; sets `id`. Closing detaches what
 * this attached and sees to the pool, so `closed` has only the caller's own state to free.
 */
int port_open_device(struct ethdev_port *port, const struct device *device,
		     const struct driver_config *config, struct driver_link **opened);

/* Calls port_open_device() for a port that needs no hooks. */
int port_open_default(const struct device *device, const struct driver_config *config,
		      struct driver_link **opened);

/* For one controlling thread. Quiescing returns once no worker is in the port, or can enter it. */
void port_drain(struct ethdev_port *port);
void port_quiesce(struct ethdev_port *port);
void port_resume(struct ethdev_port *port);

/* Tells every worker a neighbour's address. Any thread, from `started` until `stopping` returns. */
void port_broadcast_neighbour(struct ethdev_port *port, const struct link_address *neighbour,
			      const struct rte_ether_addr *mac);

#endif
