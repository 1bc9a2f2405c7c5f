/*
 * Wakes the threads that wait for a completion queue or a counter. Every call needs the owner's
 * lock.
 */
#ifndef FABRIC_OBJECTS_WAKEUP_H
#define FABRIC_OBJECTS_WAKEUP_H

#include <pthread.h>

#include "fabric/provider.h"

struct wakeup {
	enum fi_wait_obj kind;
	pthread_cond_t condition;
	unsigned sleepers;
	int descriptor; /* for FI_WAIT_FD, otherwise -1 */
	bool signalled; /* the descriptor is readable */
};

/* -FI_ENOSYS for a kind of wait object that there is not. */
int wakeup_init(struct wakeup *wakeup, enum fi_wait_obj kind);
void wakeup_destroy(struct wakeup *wakeup);

void wakeup_wake(struct wakeup *wakeup);

static inline void
wakeup_signal(struct wakeup *wakeup)
{
	if (wakeup->sleepers || wakeup->descriptor >= 0)
		wakeup_wake(wakeup);
}

/* Makes the descriptor quiet until the next signal. -FI_EINVAL if there is no descriptor. */
int wakeup_arm(struct wakeup *wakeup);

/* Makes a deadline from libfabric's timeout, which is negative for none. */
uint64_t wakeup_deadline_ns(int timeout_ms);

/* The wait may end early. */
void wakeup_wait(struct wakeup *wakeup, pthread_mutex_t *lock, uint64_t deadline_ns);

/* Serves fi_control(), and needs no lock. */
int wakeup_control(const struct wakeup *wakeup, int command, void *argument);

#endif
