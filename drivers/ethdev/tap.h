/* Taps on a port. Their input comes through the link's queues; see tap/taps.h. */
#ifndef DRIVERS_ETHDEV_TAP_H
#define DRIVERS_ETHDEV_TAP_H

#include "drivers/ethdev/queue.h"

/* As `open_tap` in struct driver_link. */
int port_open_tap(struct driver_link *base, unsigned queue_id, const struct link_tap *wanted,
		  uint64_t now_ns, struct link_tap **opened);

/* Notes the time of a received burst, and gives its frames to the taps that capture. */
void port_tap_burst(struct queue *queue, struct queue_bank *bank);

#endif
