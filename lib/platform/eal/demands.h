/* What a command line will have the EAL take. The EAL itself judges values that are malformed. */
#ifndef PLATFORM_EAL_DEMANDS_H
#define PLATFORM_EAL_DEMANDS_H

#include "platform/eal/arguments.h"

struct eal_demands {
	uint64_t memory_bytes;
	unsigned lcore_count;
	cpu_set_t main_cpus;
};

/* `command` starts with the program's name. */
struct eal_demands eal_demands_of(const struct eal_words *command);

#endif
