/*
 * A thread that watches a port's link and repairs the device after a reset or removal. Those calls
 * can take seconds, and may be made neither from DPDK's event callback nor from a poll loop.
 */
#ifndef DRIVERS_ETHDEV_SUPERVISOR_H
#define DRIVERS_ETHDEV_SUPERVISOR_H

#include <pthread.h>

#include "drivers/ethdev/port.h"

struct supervisor {
	pthread_t thread;
	int wake_event;
	atomic_bool stopping;
	atomic_bool recovering; /* the device is repairing itself, and must be left alone */
	atomic_uint requests; /* bits of enum repair */
	bool link_up;
	_Atomic int status; /* as weft_link_status() */
	_Atomic uint64_t starting_until_ns; /* 0 on a virtual device */
	uint64_t counters[LINK_COUNTER_COUNT];
};

/* On a started port. Sets the last error if it fails. */
int supervisor_start(struct port_link *link);
void supervisor_stop(struct port_link *link);

/*
 * Why a neighbour may not have answered: -ENETDOWN, -EINPROGRESS if the link or its switch's port
 * may still be coming up, or 0 for no cause at this end. Any thread.
 */
int supervisor_explain_silence(const struct port_link *link, uint64_t now_ns);

#endif
