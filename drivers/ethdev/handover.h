/*
 * Mbufs pass between threads inside DPDK's drivers and pools, where ThreadSanitizer cannot see.
 * These tell it of each one that goes in or comes out, and otherwise compile to nothing.
 */
#ifndef DRIVERS_ETHDEV_HANDOVER_H
#define DRIVERS_ETHDEV_HANDOVER_H

#include <rte_mbuf.h>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define HANDOVER_RELEASE __tsan_release
#define HANDOVER_ACQUIRE __tsan_acquire
#else
#define HANDOVER_RELEASE (void)
#define HANDOVER_ACQUIRE (void)
#endif

static inline void
handover_give(struct rte_mbuf **mbufs, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		HANDOVER_RELEASE(mbufs[i]);
}

/* Returns `count`. */
static inline unsigned
handover_take(struct rte_mbuf **mbufs, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		HANDOVER_ACQUIRE(mbufs[i]);
	return count;
}

static inline void
handover_free(struct rte_mbuf **mbufs, unsigned count)
{
	handover_give(mbufs, count);
	rte_pktmbuf_free_bulk(mbufs, count);
}

#endif
