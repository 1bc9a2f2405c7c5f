#include "fabric/objects/wakeup.h"

#include <sys/eventfd.h>
#include <unistd.h>

int
bell_init(struct bell *bell, enum fi_wait_obj kind)
{
	if (kind != FI_WAIT_NONE && kind != FI_WAIT_UNSPEC && kind != FI_WAIT_YIELD &&
	    kind != FI_WAIT_FD)
		return -FI_ENOSYS;
	*bell = (struct bell){ kind, PTHREAD_COND_INITIALIZER, .descriptor = -1 };
	if (kind == FI_WAIT_FD && (bell->descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
		return -errno;
	return 0;
}

void
bell_destroy(struct bell *bell)
{
	pthread_cond_destroy(&bell->condition);
	if (bell->descriptor >= 0)
		close(bell->descriptor);
}

void
bell_wake(struct bell *bell)
{
	pthread_cond_broadcast(&bell->condition);
	if (bell->descriptor >= 0 && !bell->rung)
		eventfd_write(bell->descriptor, 1);
	bell->rung = true;
}

int
bell_arm(struct bell *bell)
{
	eventfd_t rings;

	if (bell->descriptor < 0)
		return -FI_EINVAL;
	if (bell->rung)
		eventfd_read(bell->descriptor, &rings);
	bell->rung = false;
	return 0;
}

uint64_t
bell_deadline_ns(int timeout_ms)
{
	return timeout_ms < 0 ? UINT64_MAX : weft_now_ns() + (uint64_t)timeout_ms * MS_NS;
}

void
bell_wait(struct bell *bell, pthread_mutex_t *lock, uint64_t deadline_ns)
{
	const struct timespec deadline = { (time_t)(deadline_ns / SECOND_NS),
					   (long)(deadline_ns % SECOND_NS) };

	bell->sleepers++;
	pthread_cond_clockwait(&bell->condition, lock, CLOCK_MONOTONIC, &deadline);
	bell->sleepers--;
}

int
bell_control(const struct bell *bell, int command, void *argument)
{
	if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)argument = bell->kind;
	else if (command == FI_GETWAIT && bell->descriptor >= 0)
		*(int *)argument = bell->descriptor;
	else
		return command == FI_GETWAIT ? -FI_ENODATA : -FI_ENOSYS;
	return 0;
}
