#include "drivers/thread.h"

#include <signal.h>
#include <string.h>

#include "support/error.h"

int
thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);

	int cause = pthread_create(thread, NULL, run, argument);

	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (cause != 0)
		return error_set(-cause, "cannot start the thread %s: %s", name, strerror(cause));
	pthread_setname_np(*thread, name);
	return 0;
}
