#include "fabric/objects/wakeup.h"

#include <sys/eventfd.h>
#include <unistd.h>

int
wakeup_init(struct wakeup *wakeup, enum fi_wait_obj kind)
{
	if (kind != FI_WAIT_NONE && kind != FI_WAIT_UNSPEC && kind != FI_WAIT_YIELD &&
	    kind != FI_WAIT_FD)
		return -FI_ENOSYS;
	*wakeup = (struct wakeup){ kind, PTHREAD_COND_INITIALIZER, .descriptor = -1 };
	if (kind == FI_WAIT_FD && (wakeup->descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
		return -errno;
	return 0;
}

void
wakeup_destroy(struct wakeup *wakeup)
{
	pthread_cond_destroy(&wakeup->condition);
	if (wakeup->descriptor >= 0)
		close(wakeup->descriptor);
}

void
wakeup_wake(struct wakeup *wakeup)
{
	pthread_cond_broadcast(&wakeup->condition);
	if (wakeup->descriptor >= 0 && !wakeup->signalled)
		eventfd_write(wakeup->descriptor, 1);
	wakeup->signalled = true;
}

int
wakeup_arm(struct wakeup *wakeup)
{
	eventfd_t wakeups;

	if (wakeup->descriptor < 0)
		return -FI_EINVAL;
	if (wakeup->signalled)
		eventfd_read(wakeup->descriptor, &wakeups);
	wakeup->signalled = false;
	return 0;
}

uint64_t
wakeup_deadline_ns(int timeout_ms)
{
	return timeout_ms < 0 ? UINT64_MAX : weft_now_ns() + (uint64_t)timeout_ms * MS_NS;
}

void
wakeup_wait(struct wakeup *wakeup, pthread_mutex_t *lock, uint64_t deadline_ns)
{
	const struct timespec deadline = { (time_t)(deadline_ns / SECOND_NS),
					   (long)(deadline_ns % SECOND_NS) };

	wakeup->sleepers++;
	pthread_cond_clockwait(&wakeup->condition, lock, CLOCK_MONOTONIC, &deadline);
	wakeup->sleepers--;
}

int
wakeup_control(const struct wakeup *wakeup, int command, void *argument)
{
	if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)argument = wakeup->kind;
	else if (command == FI_GETWAIT && wakeup->descriptor >= 0)
		*(int *)argument = wakeup->descriptor;
	else
		return command == FI_GETWAIT ? -FI_ENODATA : -FI_ENOSYS;
	return 0;
}
