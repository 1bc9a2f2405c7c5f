#include "pipeline/wakeup.h"

#include "pipeline/plan/plan.h"

static struct wakeup wakeups[PLAN_LCORES_MAX];

struct wakeup *
wakeup_of(unsigned lcore)
{
	return &wakeups[lcore];
}

void
wakeup_all(void)
{
	for (unsigned lcore = 0; lcore < PLAN_LCORES_MAX; lcore++)
		wakeup_signal(&wakeups[lcore]);
}
