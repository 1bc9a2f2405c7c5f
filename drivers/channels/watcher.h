/*
 * A thread that waits on a worker's sockets and sets a flag, so that a busy worker hears of new and
 * dead peers without a system call. It reads no socket itself.
 */
#ifndef DRIVERS_CHANNELS_WATCHER_H
#define DRIVERS_CHANNELS_WATCHER_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct watcher {
	atomic_bool has_news; /* the worker clears it */
	int epoll; /* the worker adds the sockets, with EPOLLET */
	int stop_event;
	unsigned fork_count; /* of the process that has the thread */
	pthread_t thread;
};

/* Sets the last error if it fails. The struct must not move afterwards. */
int watcher_start(struct watcher *watcher);
void watcher_stop(struct watcher *watcher);

/* False in the child of a fork(), which has no threads and must look for news itself. */
bool watcher_runs(const struct watcher *watcher);

#endif
