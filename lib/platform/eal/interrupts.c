#include "platform/eal/interrupts.h"

#include <pthread.h>
#include <semaphore.h>

#include <rte_alarm.h>
#include <rte_version.h>

struct call {
	pthread_t thread;
	sem_t answered;
};

static void
name_thread(void *argument)
{
	struct call *call = argument;

	call->thread = pthread_self();
	sem_post(&call->answered);
}

void
eal_interrupts_stop(void)
{
	struct call call;

	/* The interrupt thread outlives the clean-up in 22.11 and 24.11, but may not later. */
	if (RTE_VERSION >= RTE_VERSION_NUM(25, 0, 0, 0) || sem_init(&call.answered, 0, 0))
		return;
	if (rte_eal_alarm_set(1, name_thread, &call) == 0) {
		while (sem_wait(&call.answered))
			continue;
		/* Cancelling takes effect at the next wait, where the thread holds no lock. */
		pthread_cancel(call.thread);
		pthread_join(call.thread, NULL);
	}
	sem_destroy(&call.answered);
}
