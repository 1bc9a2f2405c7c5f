#include "pipeline/watch.h"

#include <errno.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "pipeline/run/run.h"

#define EVENTS_MAX 256

int
watch_open(struct watch *watch, struct stage *stage, int fd)
{
	struct epoll_event wanted = { EPOLLIN | EPOLLOUT | EPOLLET, { .ptr = watch } };
	struct loop *loop = stage->pipeline->loop;

	if (fd < 0)
		return -errno;
	if (loop->epoll_fd < 0)
		loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);

	int error = loop->epoll_fd < 0 || epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, fd, &wanted)
			    ? errno
			    : 0;
	bool never_waits = error == EPERM;

	if (error && !never_waits) {
		close(fd);
		return -error;
	}
	*watch = (struct watch){ loop, fd, never_waits, never_waits, .on_event = watch->on_event };
	loop->watch_count++;
	return 0;
}

void
watch_close(struct watch *watch)
{
	if (!watch_is_open(watch))
		return;
	/* A close alone would leave it in the set while another process has the same file open. */
	epoll_ctl(watch->loop->epoll_fd, EPOLL_CTL_DEL, watch->fd, NULL);
	close(watch->fd);
	watch->loop->watch_count--;
	*watch = (struct watch){ .on_event = watch->on_event };
}

bool
loop_poll_watches(const struct loop *loop)
{
	struct epoll_event events[EVENTS_MAX];
	int count = epoll_wait(loop->epoll_fd, events, EVENTS_MAX, 0);

	for (int i = 0; i < count; i++) {
		struct watch *watch = events[i].data.ptr;

		watch->is_readable |= !!(events[i].events & (EPOLLIN | EPOLLHUP | EPOLLERR));
		watch->is_writable |= !!(events[i].events & (EPOLLOUT | EPOLLHUP | EPOLLERR));
		watch->has_error |= !!(events[i].events & EPOLLERR);
		if (watch->on_event)
			watch->on_event(watch);
	}
	return count > 0;
}

void
loop_wait_with_watches(const struct loop *loop, uint64_t timeout_ns)
{
	struct pollfd both[] = { { weft_wait_descriptor(loop->worker), POLLIN },
				 { loop->epoll_fd, POLLIN } };
	const struct timespec timeout = { (time_t)(timeout_ns / SECOND_NS),
					  (long)(timeout_ns % SECOND_NS) };

	if (weft_prepare_wait(loop->worker) == 0)
		ppoll(both, COUNT_OF(both), &timeout, NULL);
}
