#include "drivers/channels/watcher.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "drivers/thread.h"
#include "support/error.h"

static unsigned fork_count;

static void
count_fork(void)
{
	fork_count++;
}

static void
watch_forks(void)
{
	pthread_atfork(NULL, NULL, count_fork);
}

bool
watcher_runs(const struct watcher *watcher)
{
	return watcher->fork_count == fork_count;
}

/* A socket's event has no pointer, and that of `stop_event` has the watcher's. */
static void *
watch(void *argument)
{
	struct watcher *watcher = argument;

	for (struct epoll_event event = { 0 }; !event.data.ptr;)
		if (epoll_wait(watcher->epoll, &event, 1, -1) > 0)
			atomic_store(&watcher->has_news, true);
	return NULL;
}

static void
close_descriptors(const struct watcher *watcher)
{
	if (watcher->epoll >= 0)
		close(watcher->epoll);
	if (watcher->stop_event >= 0)
		close(watcher->stop_event);
}

int
watcher_start(struct watcher *watcher)
{
	struct epoll_event stop = { .events = EPOLLIN, .data.ptr = watcher };
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	int status;

	pthread_once(&once, watch_forks);
	*watcher = (struct watcher){ .fork_count = fork_count,
				     .epoll = epoll_create1(EPOLL_CLOEXEC),
				     .stop_event = eventfd(0, EFD_CLOEXEC) };
	if (watcher->epoll < 0 || watcher->stop_event < 0 ||
	    epoll_ctl(watcher->epoll, EPOLL_CTL_ADD, watcher->stop_event, &stop) < 0)
		status = error_set(-errno, "cannot make a queue's descriptor: %s", strerror(errno));
	else
		status = thread_start(&watcher->thread, "weft-watcher", watch, watcher);
	if (status < 0)
		close_descriptors(watcher);
	return status;
}

void
watcher_stop(struct watcher *watcher)
{
	if (watcher_runs(watcher)) {
		eventfd_write(watcher->stop_event, 1);
		pthread_join(watcher->thread, NULL);
	}
	close_descriptors(watcher);
}
