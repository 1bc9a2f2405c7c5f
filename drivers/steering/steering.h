/*
 * Lets several workers share a link: keeps its ports link-wide, and passes each datagram that lands
 * on the wrong queue to the worker that it is for. Needs no EAL.
 */
#ifndef DRIVERS_STEERING_STEERING_H
#define DRIVERS_STEERING_STEERING_H

#include "drivers/driver.h"

/*
 * Replaces the link with a wrapper that owns it. The search for free ports starts at `port_seed`.
 * A failure sets the last error and changes nothing.
 */
int steering_wrap(struct driver_link **link, unsigned queue_count, uint16_t port_seed);

/*
 * Takes up to LINK_BURST datagrams that a wrapped queue would send to the link's own address. Their
 * ports' owners receive copies, and for a closed port the sender receives a report.
 */
void steering_loop_back(struct link_queue *queue, const struct link_datagram *sent, unsigned count);

#endif
