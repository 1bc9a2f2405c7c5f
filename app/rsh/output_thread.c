#include "output_thread.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#define PIPE_BYTES (256 << 10)

/* Returns an errno. Another process may have set O_NONBLOCK, as ssh does. */
static int
write_all(int fd, const char *data, size_t length)
{
	while (length) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, data, length));

		if (written < 0 && errno != EAGAIN)
			return errno;
		if (written < 0) {
			poll(&(struct pollfd){ fd, POLLOUT }, 1, -1);
			continue;
		}
		data += written;
		length -= (size_t)written;
	}
	return 0;
}

static void *
copy(void *argument)
{
	struct output_thread *thread = argument;
	char buffer[PIPE_BYTES];
	ssize_t length;

	while (!thread->error &&
	       (length = TEMP_FAILURE_RETRY(read(thread->from_fd, buffer, sizeof(buffer)))) > 0)
		thread->error = write_all(thread->to_fd, buffer, (size_t)length);
	close(thread->from_fd);
	close(thread->to_fd);
	return NULL;
}

int
output_thread_start(struct output_thread *thread, int standard_fd)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return -1;
	fcntl(ends[1], F_SETPIPE_SZ, PIPE_BYTES);
	fcntl(ends[1], F_SETFL, O_NONBLOCK);
	thread->from_fd = ends[0];
	thread->to_fd = fcntl(standard_fd, F_DUPFD_CLOEXEC, 0);

	int error = thread->to_fd < 0 ? errno : pthread_create(&thread->id, NULL, copy, thread);

	thread->has_started = !error;
	errno = error;
	return error ? -1 : ends[1];
}

int
output_thread_finish(struct output_thread *thread)
{
	if (thread->has_started)
		pthread_join(thread->id, NULL);
	return thread->error;
}
