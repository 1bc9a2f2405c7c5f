#include "pipeline/run/wakeup.h"

#include "pipeline/plan/plan.h"

static struct bell bells[PLAN_LCORES_MAX];

struct bell *
bell_of(unsigned lcore)
{
	return &bells[lcore];
}

void
bell_ring_all(void)
{
	for (unsigned lcore = 0; lcore < PLAN_LCORES_MAX; lcore++)
		bell_ring(&bells[lcore]);
}
