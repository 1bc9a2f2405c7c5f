/* A link and a worker. One lock covers them, and every object that is opened on the domain. */
#ifndef FABRIC_OBJECTS_DOMAIN_H
#define FABRIC_OBJECTS_DOMAIN_H

#include "fabric/objects/link_choice.h"
#include "fabric/objects/wakeup.h"

struct domain {
	struct fid_domain fid;
	pthread_mutex_t lock;
	atomic_uint lock_waiters;
	struct weft_worker *worker;
	_Atomic uint64_t polls; /* by the application's threads */
	_Atomic uint64_t polls_seen; /* by the progress thread */
	atomic_bool closing;
	int thread_wakeup_fd;
	pthread_t thread;
	pid_t process;
	unsigned users;
	LIST_HEAD(, endpoint) endpoints;
	LIST_HEAD(, peer_connection) corked;
	struct fabric *fabric;
	struct event_queue *events;
	struct weft_link *link;
	struct link_choice place;
	struct settings settings;
};

int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **opened,
		void *context);

static inline void
domain_lock(struct domain *domain)
{
	if (pthread_mutex_trylock(&domain->lock) == 0)
		return;
	domain->lock_waiters++;
	pthread_mutex_lock(&domain->lock);
	domain->lock_waiters--;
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
