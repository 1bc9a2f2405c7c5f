/* A worker and its links. One lock covers them, and every object that is opened on the domain. */
#ifndef FABRIC_OBJECTS_DOMAIN_H
#define FABRIC_OBJECTS_DOMAIN_H

#include "fabric/objects/link_choice.h"
#include "fabric/objects/wakeup.h"
#include "fabric/protocol/table.h"
#include "fabric/protocol/wire.h"
#include "support/pool.h"

enum domain_link {
	LINK_NETWORK,
	LINK_SHM, /* for peers on this host; a domain may lack it */
	LINKS,
};

struct domain {
	struct fid_domain fid;
	pthread_mutex_t lock;
	atomic_uint lock_waiters;
	struct weft_worker *worker;
	_Atomic uint64_t polls; /* by the application's threads */
	_Atomic uint64_t polls_seen; /* by the progress thread */
	uint64_t active_ns, polled_ns; /* when there was last traffic, and a poll */
	/* An empty queue that needs no poll yet, until the lock is next taken; or NULL. */
	_Atomic(const struct completion_queue *) quiet_queue;
	bool was_active; /* since `active_ns` */
	bool has_output; /* since the last poll */
	atomic_bool closing;
	int thread_wakeup_fd;
	pthread_t thread;
	pid_t process;
	unsigned users;
	LIST_HEAD(, endpoint) endpoints;
	LIST_HEAD(, peer_connection) corked;
	struct fabric *fabric;
	struct event_queue *events;
	struct weft_link *links[LINKS];
	uint32_t address_format;
	struct link_choice place;
	struct settings settings;
	struct pool pool; /* of operations and messages */

	struct table regions;
	struct wakeup region_released;
	bool is_one_sided; /* it was opened for RMA or atomics */
	bool has_basic_regions; /* the provider picks keys, and peers use virtual addresses */
	uint64_t last_key;
	char scratch[3 * ATOMIC_BYTES_MAX]; /* an atomic's results and operands */
};

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **opened,
		void *context);

static inline void
domain_lock(struct domain *domain)
{
	if (pthread_mutex_trylock(&domain->lock) != 0) {
		domain->lock_waiters++;
		pthread_mutex_lock(&domain->lock);
		domain->lock_waiters--;
	}
	atomic_store_explicit(&domain->quiet_queue, NULL, memory_order_relaxed);
}

static inline void
domain_unlock(struct domain *domain)
{
	pthread_mutex_unlock(&domain->lock);
}

/* An object keeps its domain open. These take the lock. */
void domain_hold(struct domain *domain);

/* -FI_EBUSY, and nothing changes, unless the object's own count of users is 0. */
int domain_release(struct domain *domain, const unsigned *users);

#endif
