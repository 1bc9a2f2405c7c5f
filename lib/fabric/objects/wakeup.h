/* Wakes those who wait for a queue or a counter. All of it is under the owner's lock. */
#ifndef FABRIC_OBJECTS_WAKEUP_H
#define FABRIC_OBJECTS_WAKEUP_H

#include <pthread.h>

#include "fabric/provider.h"

struct bell {
	enum fi_wait_obj kind;
	pthread_cond_t condition;
	unsigned sleepers;
	int descriptor; /* for FI_WAIT_FD, otherwise -1 */
	bool rung; /* the descriptor is readable */
};

/* -FI_ENOSYS for a kind of wait object that there is not. */
int bell_init(struct bell *bell, enum fi_wait_obj kind);
void bell_destroy(struct bell *bell);

void bell_wake(struct bell *bell);

static inline void
bell_ring(struct bell *bell)
{
	if (bell->sleepers || bell->descriptor >= 0)
		bell_wake(bell);
}

/* Makes the descriptor quiet until the next ring. -FI_EINVAL if there is none. */
int bell_arm(struct bell *bell);

/* From libfabric's timeout, which is negative for none. */
uint64_t bell_deadline_ns(int timeout_ms);

/* It may return early. */
void bell_wait(struct bell *bell, pthread_mutex_t *lock, uint64_t deadline_ns);

/* As fi_control(). It needs no lock. */
int bell_control(const struct bell *bell, int command, void *argument);

#endif
