/*
 * Writes a standard stream that may block, such as a terminal or a pipe, from a pipe that the poll
 * loop fills. O_NONBLOCK on the stream itself would reach the other processes that share it.
 */
#ifndef RSH_OUTPUT_THREAD_H
#define RSH_OUTPUT_THREAD_H

#include <pthread.h>
#include <stdbool.h>

struct output_thread {
	pthread_t id;
	bool has_started;
	int from_fd;
	int to_fd;
	int error;
};

/*
 * Returns the end of the pipe to write to, which does not block, or -1 with errno set. If the
 * stream fails, writes to that give EPIPE.
 */
int output_thread_start(struct output_thread *thread, int standard_fd);

/* Once that end is closed: waits until all is written. Returns the errno of a failure, or 0. */
int output_thread_finish(struct output_thread *thread);

#endif
