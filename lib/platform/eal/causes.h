/*
 * Why the EAL or a link failed to start, in weft-ctl doctor's words. Asked only after a failure,
 * so a check never refuses what would have worked. Each of these either replaces the last error
 * with the cause and returns true, or leaves it alone.
 */
#ifndef PLATFORM_EAL_CAUSES_H
#define PLATFORM_EAL_CAUSES_H

#include "platform/eal/arguments.h"

/* `cause` is DPDK's errno. */
bool eal_causes_of_start(const struct eal_arguments *arguments, int cause);

/* `status` is what the driver's open returned. */
bool eal_causes_of_link(const struct driver *driver, const struct driver_config *config,
			int status);

#endif
