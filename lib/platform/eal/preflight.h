/* Checks beforehand for what the EAL would panic or hang without. */
#ifndef PLATFORM_EAL_PREFLIGHT_H
#define PLATFORM_EAL_PREFLIGHT_H

#include "platform/eal/arguments.h"

/* Those of `cpus` whose NUMA node has a free hugepage, which may be none. */
cpu_set_t eal_cpus_with_hugepages(const cpu_set_t *cpus);

/* Returns 0, or a negative errno with the last error naming the limit. */
int eal_preflight(const struct eal_arguments *arguments);

#endif
