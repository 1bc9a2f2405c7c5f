/* An event queue. With no connections to manage, it carries the caller's own and insertions. */
#ifndef FABRIC_OBJECTS_EVENT_QUEUE_H
#define FABRIC_OBJECTS_EVENT_QUEUE_H

#include "fabric/objects/wakeup.h"

struct event_queue {
	struct fid_eq fid;
	pthread_mutex_t lock;
	struct wakeup wakeup;
	STAILQ_HEAD(, event) events;
	struct fabric *fabric;
	atomic_uint users;
	bool writable;
};

int event_queue_open(struct fid_fabric *fabric, struct fi_eq_attr *attributes,
		     struct fid_eq **opened, void *context);
int event_queue_try_wait(struct fid *fid);

/* `error` is 0 or positive. -FI_ENOMEM. */
int event_queue_report(struct event_queue *queue, uint32_t type, struct fi_eq_entry entry,
		       int error);

#endif
