#include "drivers/ethdev/pool.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include <rte_errno.h>
#include <rte_ethdev.h>

#include "base/error.h"

#define MBUF_COUNT 4095
#define CACHE_MBUFS 128
/* The banks, the slots and the backlog, with room to spare. */
#define QUEUE_MBUFS 384
/* An mbuf's own header, and the pool's header, padding and ring entry for it. */
#define MBUF_OVERHEAD_BYTES 512

/* A cache grows to one and a half times its size. Both ends of a ring pair use each pool. */
_Static_assert(2 * POOL_DESCRIPTORS + QUEUE_MBUFS + 2 * POOL_CACHING_LCORES * CACHE_MBUFS * 3 / 2 <=
		       MBUF_COUNT,
	       "the pool cannot run dry");

static uint16_t
buffer_bytes(uint32_t mtu)
{
	/* Some devices round the size down to a multiple of 1 KiB. */
	return RTE_PKTMBUF_HEADROOM + RTE_ALIGN_CEIL(mtu + 2 * RTE_CACHE_LINE_SIZE, 1024);
}

uint64_t
pool_memory_bytes(uint32_t mtu)
{
	/* Without hugepages, mbufs that would straddle two pages are placed further on. */
	return UINT64_C(2) * MBUF_COUNT * (buffer_bytes(mtu) + MBUF_OVERHEAD_BYTES);
}

static void
format_name(uint16_t port_id, char name[RTE_MEMPOOL_NAMESIZE])
{
	snprintf(name, RTE_MEMPOOL_NAMESIZE, "weft_%u", port_id);
}

int
pool_get(uint16_t port_id, uint32_t mtu, struct rte_mempool **pool)
{
	char name[RTE_MEMPOOL_NAMESIZE];

	format_name(port_id, name);
	*pool = rte_mempool_lookup(name);
	if (*pool && rte_pktmbuf_data_room_size(*pool) < buffer_bytes(mtu))
		return error_set(-EBUSY, "the port keeps the buffers of an earlier, smaller MTU");
	if (!*pool)
		*pool = rte_pktmbuf_pool_create(name, MBUF_COUNT, CACHE_MBUFS, 0, buffer_bytes(mtu),
						SOCKET_ID_ANY);
	if (!*pool)
		return error_set(
			-ENOMEM,
			"the EAL cannot provide %u MiB of packet buffers (%s); raise its -m",
			(unsigned)(pool_memory_bytes(mtu) >> 20), rte_strerror(rte_errno));
	return 0;
}

void
pool_free(uint16_t port_id)
{
	char name[RTE_MEMPOOL_NAMESIZE];

	format_name(port_id, name);
	rte_mempool_free(rte_mempool_lookup(name));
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
