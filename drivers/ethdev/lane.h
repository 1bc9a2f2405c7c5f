/*
 * A lane is one of the device's queue pairs. There may be more or fewer lanes than workers, so each
 * direction has a lock. Nobody waits for one: a worker that finds it taken comes back later.
 */
#ifndef DRIVERS_ETHDEV_LANE_H
#define DRIVERS_ETHDEV_LANE_H

#include <rte_common.h>

#include "drivers/ethdev/port.h"

struct ethdev_lane {
	_Alignas(RTE_CACHE_LINE_SIZE) atomic_bool receiving;
	bool has_interrupt;
	bool armed; /* its interrupt is enabled; under `receiving` */
	atomic_uint reader; /* the id of the queue that read it last */
	_Atomic uint64_t read_ns;
	_Alignas(RTE_CACHE_LINE_SIZE) atomic_bool transmitting;
};

static inline void
lane_unlock(atomic_bool *lock)
{
	atomic_store_explicit(lock, false, memory_order_release);
}

/* The state is read second, so a port that is down and whose locks are free stays unused. */
static inline bool
lane_try_lock(const struct ethdev_port *port, atomic_bool *lock)
{
	if (atomic_load_explicit(lock, memory_order_relaxed) || atomic_exchange(lock, true))
		return false;
	if (atomic_load(&port->state) != PORT_DOWN)
		return true;
	lane_unlock(lock);
	return false;
}

#endif
