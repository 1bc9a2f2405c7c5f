/* A thread for calls that block, which sleeps until its poll loop has something for it. */
#ifndef PIPELINE_FILE_IO_THREAD_H
#define PIPELINE_FILE_IO_THREAD_H

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

struct io_thread {
	pthread_t id;
	int wakeup_fd;
	atomic_bool asleep;
};

/*
 * The thread may run on any of `cpus`, and takes no signals: for it a closed pipe is EPIPE.
 * Returns 0 or -errno.
 */
int io_thread_start(struct io_thread *thread, const cpu_set_t *cpus, void *(*function)(void *),
		    void *argument);

/*
 * Called on the thread. Sleeps until it is woken, `timeout_ms` has passed or `fd` can be read, and
 * returns whether `fd` can. Either may be -1. It checks `has_work` once a wakeup can no longer be
 * missed, and does not sleep if that is true.
 */
bool io_thread_sleep(struct io_thread *thread, int fd, int timeout_ms, bool (*has_work)(void *),
		     void *argument);

/* Call it after a change that `has_work` sees. It makes a system call only if the thread sleeps. */
void io_thread_wake(struct io_thread *thread);

/*
 * Waits for the thread to return. If it is still stuck in a call after a second, returns false
 * and leaves it running: what it uses must then never be freed.
 */
bool io_thread_join(struct io_thread *thread);

/* In place of joining, for a thread that never calls io_thread_sleep(). */
void io_thread_detach(struct io_thread *thread);

#endif
