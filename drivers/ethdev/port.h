/* Runs a link on a DPDK port that a driver has prepared. */
#ifndef DRIVERS_ETHDEV_PORT_H
#define DRIVERS_ETHDEV_PORT_H

#include <stdatomic.h>

#include "drivers/driver.h"

/* Keeps the worker out of a port while another thread takes it apart or puts it together. */
enum port_state {
	PORT_UP,
	/* The worker is to read what is left, set PORT_DOWN and call `drained`. */
	PORT_DRAINING,
	/* The worker leaves the port alone. Only the worker sets this from another state. */
	PORT_DOWN,
};

/* Whoever prepares the port embeds this. */
struct port {
	uint16_t id;
	_Atomic enum port_state state;
	/* Each may be NULL, except `closed`. */
	void (*drained)(struct port *port);
	/* The port has started and no worker has it yet. Sets the last error if it fails. */
	int (*started)(struct port *port);
	/* The port is about to stop. Called only if `started` succeeded. */
	void (*stopping)(struct port *port);
	/* The link is gone. The port has stopped, and its pool is still there: see pool_free(). */
	void (*closed)(struct port *port);
};

bool port_is_open(uint16_t port_id);

/* Configures and starts the port. If that fails, sets the last error and calls `closed`. */
int port_open(struct port *port, const struct driver_config *config, struct driver_link **opened);

#endif
