/* For queues that stand in front of another one. */
#ifndef DRIVERS_WRAPPER_H
#define DRIVERS_WRAPPER_H

#include <sys/epoll.h>

#include "link/link.h"

/* Shows the worker what a call on the inner queue may have changed. */
static inline void
wrapper_mirror(struct link_queue *outer, const struct link_queue *inner)
{
	outer->slots = inner->slots;
	outer->slot_count = inner->slot_count;
	outer->slot_capacity = inner->slot_capacity;
	outer->batch_count = inner->batch_count;
	outer->must_poll = inner->must_poll;
}

static inline void
wrapper_listen(struct link_queue *inner, uint16_t port, bool listening)
{
	if (inner->ops->listen)
		inner->ops->listen(inner, port, listening);
}

static inline uint64_t
wrapper_prepare_sleep(struct link_queue *inner, uint64_t now_ns)
{
	return inner->ops->prepare_sleep ? inner->ops->prepare_sleep(inner, now_ns) : UINT64_MAX;
}

/* Makes a wrapper's own epoll readable whenever the descriptor is. Sets errno if it fails. */
static inline bool
wrapper_watch(int epoll, int descriptor)
{
	struct epoll_event readable = { .events = EPOLLIN };

	return epoll_ctl(epoll, EPOLL_CTL_ADD, descriptor, &readable) == 0;
}

#endif
