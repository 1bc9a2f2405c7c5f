#include "app/perf/run/signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "app/perf/options/settings.h"

static atomic_bool interrupted;

static void
interrupt(int signal)
{
	(void)signal;
	if (atomic_exchange(&interrupted, true))
		_exit(STATUS_FAILED);
}

void
signals_catch(void)
{
	struct sigaction action = { .sa_handler = interrupt, .sa_flags = SA_RESTART };

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

bool
signals_interrupted(void)
{
	return interrupted;
}
