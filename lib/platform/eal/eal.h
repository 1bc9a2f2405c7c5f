/* The life of DPDK's EAL, whether Weft or the application starts it. One thread at a time. */
#ifndef PLATFORM_EAL_EAL_H
#define PLATFORM_EAL_EAL_H

#include "platform/eal/arguments.h"

/* As weft_eal_start() and weft_eal_stop(). */
int eal_start(const struct eal_plan *plan);
void eal_stop(void);

/* As weft_eal_describe(). NULL stands for no EAL. */
int eal_describe(const struct eal_plan *plan, char **text);

/* Makes the lcores of the plan as plain threads, until eal_stop(). */
int eal_start_lcores_only(const struct eal_plan *plan);

bool eal_is_running(void);

/* Opens a link, after starting the EAL for it if none runs. Sets the last error if it fails. */
int eal_open_link(const struct driver *driver, const struct driver_config *config,
		  struct driver_link **link);
int eal_close_link(struct driver_link *link);

#endif
