/* A counter of completions. */
#ifndef FABRIC_OBJECTS_COUNTER_H
#define FABRIC_OBJECTS_COUNTER_H

#include "fabric/objects/domain.h"

struct counter {
	struct fid_cntr fid;
	struct domain *domain;
	uint64_t values[2]; /* of successes, and of errors */
	bool unread; /* they have changed since the last read or fi_trywait() */
	struct wakeup wakeup;
	unsigned users;
};

int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attributes,
		 struct fid_cntr **opened, void *context);
int counter_try_wait(struct fid *fid);

/* Under the domain's lock. NULL does nothing. */
static inline void
counter_add(struct counter *counter, bool errors, uint64_t amount)
{
	if (!counter)
		return;
	counter->values[errors] += amount;
	counter->unread = true;
	wakeup_signal(&counter->wakeup);
}

#endif
