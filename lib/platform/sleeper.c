#include "platform/sleeper.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "support/error.h"
#include "support/util.h"

static struct timespec
timespec_of(uint64_t time_ns)
{
	return (struct timespec){ (time_t)(time_ns / SECOND_NS), (long)(time_ns % SECOND_NS) };
}

int
sleeper_init(struct sleeper *sleeper)
{
	*sleeper = (struct sleeper){ .descriptor = -1, .wake_event = -1, .timer = -1 };
	if ((sleeper->descriptor = epoll_create1(EPOLL_CLOEXEC)) >= 0 &&
	    (sleeper->wake_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) >= 0 &&
	    (sleeper->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) >= 0 &&
	    !sleeper_watch(sleeper, sleeper->wake_event) && !sleeper_watch(sleeper, sleeper->timer))
		return 0;

	int error = errno;

	sleeper_destroy(sleeper);
	return error_set(-error, "cannot make the descriptors for waiting: %s", strerror(error));
}

void
sleeper_destroy(struct sleeper *sleeper)
{
	const int descriptors[] = { sleeper->timer, sleeper->wake_event, sleeper->descriptor };

	for (size_t i = 0; i < RTE_DIM(descriptors); i++)
		if (descriptors[i] >= 0)
			close(descriptors[i]);
}

int
sleeper_watch(struct sleeper *sleeper, int descriptor)
{
	struct epoll_event readable = { .events = EPOLLIN };

	return epoll_ctl(sleeper->descriptor, EPOLL_CTL_ADD, descriptor, &readable) ? -errno : 0;
}

void
sleeper_unwatch(struct sleeper *sleeper, int descriptor)
{
	epoll_ctl(sleeper->descriptor, EPOLL_CTL_DEL, descriptor, NULL);
}

void
sleeper_wake(struct sleeper *sleeper)
{
	if (atomic_exchange(&sleeper->woken, true) || !atomic_load(&sleeper->listening))
		return;

	int error = errno;

	eventfd_write(sleeper->wake_event, 1);
	errno = error;
}

bool
sleeper_take_wake(struct sleeper *sleeper)
{
	return atomic_load(&sleeper->woken) && atomic_exchange(&sleeper->woken, false);
}

/* Setting the timer also clears an expiry that nobody has read. */
static void
set_timer(struct sleeper *sleeper, uint64_t deadline_ns)
{
	struct itimerspec setting = { 0 };

	if (deadline_ns == NEVER && !sleeper->timer_set)
		return;
	sleeper->timer_set = deadline_ns != NEVER;
	if (sleeper->timer_set)
		setting.it_value = timespec_of(deadline_ns);
	timerfd_settime(sleeper->timer, TFD_TIMER_ABSTIME, &setting, NULL);
}

bool
sleeper_arm(struct sleeper *sleeper, uint64_t deadline_ns)
{
	eventfd_t earlier_wakes;

	eventfd_read(sleeper->wake_event, &earlier_wakes);
	set_timer(sleeper, deadline_ns);
	atomic_store(&sleeper->listening, true);
	return !sleeper_take_wake(sleeper);
}

int
sleeper_sleep(struct sleeper *sleeper, uint64_t duration_ns)
{
	struct pollfd watched = { .fd = sleeper->descriptor, .events = POLLIN };
	struct timespec duration = timespec_of(duration_ns);
	int status = 0;

	if (sleeper_arm(sleeper, NEVER)) {
		int ready = ppoll(&watched, 1, duration_ns == NEVER ? NULL : &duration, NULL);

		if (ready <= 0)
			status = ready ? -errno : -ETIMEDOUT;
	}
	atomic_store(&sleeper->listening, false);
	return sleeper_take_wake(sleeper) ? 0 : status;
}
