/* A port's mbufs, and the caches through which threads reach them. */
#ifndef DRIVERS_ETHDEV_POOL_H
#define DRIVERS_ETHDEV_POOL_H

#include <rte_mbuf.h>

/* Asked of the device, in each direction. */
#define POOL_DESCRIPTORS 1024

/*
 * Mbufs in the cache of an lcore that the worker has left are out of reach, and no other thread may
 * flush it. So a queue lets only this many lcores keep any.
 */
#define POOL_CACHING_LCORES 4

/* The threads that have used a queue. */
struct pool_users {
	unsigned lcore; /* the last */
	bool must_flush; /* it is not one of `caching` */
	bool may_register;
	unsigned caching_count;
	unsigned caching[POOL_CACHING_LCORES];
};

struct pool_shape {
	uint32_t mtu;
	unsigned workers;
	unsigned lanes;
	bool is_paged; /* in one piece, in which each mbuf fills a page */
};

/* What a pool takes of the EAL's memory. */
uint64_t pool_memory_bytes(struct pool_shape shape);

/*
 * Takes the pool that is kept for the port, or makes "weft_<port id>", on the NUMA node if there is
 * room. Sets the last error if it fails.
 */
int pool_get(uint16_t port_id, struct pool_shape shape, int node, struct rte_mempool **pool);

/* Keeps the pool of a port that may still refer to its mbufs. */
void pool_keep(uint16_t port_id, struct rte_mempool *pool);

/* Frees the pool that is kept for the port, if any. Nothing may refer to its mbufs any more. */
void pool_free(uint16_t port_id);

void pool_users_init(struct pool_users *users, bool may_register);
void pool_users_change(struct pool_users *users);

/* Call before taking or returning mbufs. */
static inline void
pool_enter(struct pool_users *users)
{
	if (unlikely(users->lcore != rte_lcore_id()))
		pool_users_change(users);
}

/* Call afterwards, for each pool that was involved. */
static inline void
pool_leave(const struct pool_users *users, struct rte_mempool *pool)
{
	if (unlikely(users->must_flush))
		rte_mempool_cache_flush(NULL, pool);
}

#endif
