#include "drivers/ethdev/pool.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>
#include <rte_mbuf_pool_ops.h>

#include "support/error.h"

#define CACHE_MBUFS 128
/* The banks, the slots and the backlog, with room to spare. */
#define QUEUE_MBUFS 384
/* An mbuf's own header, and the pool's header, padding and ring entry for it. */
#define MBUF_OVERHEAD_BYTES 512

/* It divides every size of page. */
#define PAGE_BYTES 4096

/* A cache grows to one and a half times its size. */
#define WORKER_CACHED_MBUFS (POOL_CACHING_LCORES * CACHE_MBUFS * 3 / 2)

static struct rte_mempool *kept_pools[RTE_MAX_ETHPORTS];

/* Enough mbufs that the pool cannot run dry. A ring pair's other end counts as one more worker. */
static unsigned
mbuf_count(struct pool_shape shape)
{
	return shape.lanes * 2 * POOL_DESCRIPTORS + shape.workers * QUEUE_MBUFS +
	       (shape.workers + 1) * WORKER_CACHED_MBUFS;
}

static uint16_t
buffer_bytes(uint32_t mtu)
{
	/* Some devices round the size down to a multiple of 1 KiB. */
	return RTE_PKTMBUF_HEADROOM + RTE_ALIGN_CEIL(mtu + 2 * RTE_CACHE_LINE_SIZE, 1024);
}

uint64_t
pool_memory_bytes(struct pool_shape shape)
{
	/* Without hugepages, mbufs that would straddle two pages are placed further on. */
	return UINT64_C(2) * mbuf_count(shape) * (buffer_bytes(shape.mtu) + MBUF_OVERHEAD_BYTES);
}

/* DPDK's default ring makes threads spin behind one that has been preempted. */
static const char *
choose_ops(void)
{
	const char *best = rte_mbuf_best_mempool_ops();

	return strcmp(best, "ring_mp_mc") == 0 ? "ring_mt_rts" : best;
}

static void
free_pages(struct rte_mempool_memhdr *chunk __rte_unused, void *pages)
{
	rte_free(pages);
}

/* DPDK's own pools neither start at a page nor are sure to be in one piece. */
static struct rte_mempool *
create_paged(const char *name, unsigned count, int node)
{
	const unsigned flags = RTE_MEMPOOL_F_NO_SPREAD;
	size_t bytes = (size_t)count * PAGE_BYTES;
	struct rte_mempool *pool = rte_mempool_create_empty(
		name, count, PAGE_BYTES - rte_mempool_calc_obj_size(0, flags, NULL), CACHE_MBUFS,
		sizeof(struct rte_pktmbuf_pool_private), node, flags);
	char *pages = pool && rte_mempool_set_ops_byname(pool, choose_ops(), NULL) == 0
			      ? rte_malloc_socket(name, bytes, getpagesize(), node)
			      : NULL;

	if (!pages ||
	    rte_mempool_populate_virt(pool, pages, bytes, PAGE_BYTES, free_pages, pages) < 0) {
		rte_mempool_free(pool);
		rte_free(pages);
		rte_errno = ENOMEM;
		return NULL;
	}
	rte_pktmbuf_pool_init(pool, NULL);
	rte_mempool_obj_iter(pool, rte_pktmbuf_init, NULL);
	return pool;
}

static struct rte_mempool *
create(uint16_t port_id, struct pool_shape shape, int node)
{
	char name[RTE_MEMPOOL_NAMESIZE];

	snprintf(name, sizeof(name), "weft_%u", port_id);
	/* A device that was removed and came back under another id has taken its pool along. */
	for (unsigned i = 1; rte_mempool_lookup(name); i++)
		snprintf(name, sizeof(name), "weft_%u.%u", port_id, i);
	if (shape.is_paged)
		return create_paged(name, mbuf_count(shape), node);
	return rte_pktmbuf_pool_create_by_ops(name, mbuf_count(shape), CACHE_MBUFS, 0,
					      buffer_bytes(shape.mtu), node, choose_ops());
}

int
pool_get(uint16_t port_id, struct pool_shape shape, int node, struct rte_mempool **pool)
{
	struct rte_mempool *kept = kept_pools[port_id];

	if (kept && rte_pktmbuf_data_room_size(kept) < buffer_bytes(shape.mtu))
		return error_set(-EBUSY, "the port keeps the buffers of an earlier, smaller MTU");
	if (kept && kept->size < mbuf_count(shape))
		return error_set(
			-EBUSY, "the port keeps the buffers of an earlier link with fewer workers");
	kept_pools[port_id] = NULL;
	*pool = kept ? kept : create(port_id, shape, node);
	if (!*pool && node != SOCKET_ID_ANY)
		*pool = create(port_id, shape, SOCKET_ID_ANY);
	if (!*pool)
		return error_set(
			-ENOMEM,
			"the EAL cannot provide %u MiB of packet buffers (%s); raise its -m",
			(unsigned)(pool_memory_bytes(shape) >> 20), rte_strerror(rte_errno));
	return 0;
}

void
pool_keep(uint16_t port_id, struct rte_mempool *pool)
{
	kept_pools[port_id] = pool;
}

void
pool_free(uint16_t port_id)
{
	rte_mempool_free(kept_pools[port_id]);
	kept_pools[port_id] = NULL;
}

static pthread_key_t registration_key;
static bool registration_key_exists;

static void
unregister_thread(void *unused)
{
	(void)unused;
	rte_thread_unregister();
}

static void
create_registration_key(void)
{
	registration_key_exists = pthread_key_create(&registration_key, unregister_thread) == 0;
}

/* Only a thread with an lcore id has a cache, and devices use it for every packet. */
static void
register_thread(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, create_registration_key);
	if (registration_key_exists && pthread_setspecific(registration_key, &once) == 0)
		rte_thread_register();
}

void
pool_users_init(struct pool_users *users, bool may_register)
{
	*users = (struct pool_users){ .lcore = RTE_MAX_LCORE, .may_register = may_register };
}

void
pool_users_change(struct pool_users *users)
{
	if (rte_lcore_id() == LCORE_ID_ANY && users->may_register)
		register_thread();
	users->lcore = rte_lcore_id();
	users->must_flush = false;
	if (users->lcore == LCORE_ID_ANY)
		return;
	for (unsigned i = 0; i < users->caching_count; i++)
		if (users->caching[i] == users->lcore)
			return;
	if (users->caching_count < POOL_CACHING_LCORES)
		users->caching[users->caching_count++] = users->lcore;
	else
		users->must_flush = true;
}
