#include "pipeline/file/io_thread.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

int
io_thread_start(struct io_thread *thread, const cpu_set_t *cpus, void *(*function)(void *),
		void *argument)
{
	pthread_attr_t attributes;
	sigset_t all;
	sigset_t before;

	thread->wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (thread->wakeup_fd < 0)
		return -errno;

	/* A new thread would inherit the one CPU that its poll loop keeps busy. */
	pthread_attr_init(&attributes);
	pthread_attr_setaffinity_np(&attributes, sizeof(*cpus), cpus);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int error = pthread_create(&thread->id, &attributes, function, argument);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	if (error)
		close(thread->wakeup_fd);
	else
		pthread_setname_np(thread->id, "weft-io");
	return -error;
}

bool
io_thread_sleep(struct io_thread *thread, int fd, int timeout_ms, bool (*has_work)(void *),
		void *argument)
{
	struct pollfd watched[] = { { thread->wakeup_fd, POLLIN }, { fd, POLLIN } };
	eventfd_t rings;

	/* Both sides swap `asleep`, so whichever comes second sees what the other did before. */
	atomic_exchange(&thread->asleep, true);
	if (!has_work(argument))
		poll(watched, 2, timeout_ms);
	atomic_exchange(&thread->asleep, false);
	if (watched[0].revents)
		eventfd_read(thread->wakeup_fd, &rings);
	return watched[1].revents != 0;
}

void
io_thread_wake(struct io_thread *thread)
{
	if (atomic_exchange(&thread->asleep, false))
		eventfd_write(thread->wakeup_fd, 1);
}

bool
io_thread_join(struct io_thread *thread)
{
	struct timespec deadline;

	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec++;
	if (pthread_timedjoin_np(thread->id, NULL, &deadline)) {
		pthread_detach(thread->id);
		return false;
	}
	close(thread->wakeup_fd);
	return true;
}

void
io_thread_detach(struct io_thread *thread)
{
	pthread_detach(thread->id);
	close(thread->wakeup_fd);
}
