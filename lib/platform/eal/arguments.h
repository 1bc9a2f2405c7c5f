/* The EAL's command line: the user's arguments, and what Weft derives where they say nothing. */
#ifndef PLATFORM_EAL_ARGUMENTS_H
#define PLATFORM_EAL_ARGUMENTS_H

#include <sched.h>

#include "drivers/driver.h"

struct eal_plan {
	const char *const *arguments;
	unsigned argument_count;
	const struct driver_needs *links;
	unsigned link_count;
	const unsigned *lcores; /* or NULL for `lcore_count` with any ids */
	unsigned lcore_count;
	bool more_links_may_follow;
	bool only_described; /* so nothing in it may depend on this process */
	bool has_virtio_user; /* as the device of a link */
};

/* Those that the process may use. */
struct eal_cpus {
	cpu_set_t all;
	cpu_set_t with_hugepages; /* on their NUMA node; may be empty */
};

struct eal_words {
	char **words; /* ends with NULL once there is one */
	unsigned count;
};

struct eal_arguments {
	struct eal_words command; /* starts with the program's name */
	struct eal_words
		withheld_devices; /* the user's --vdev for devices that a driver attaches */
	bool hugepages;
	bool shared; /* with other processes, by the user's --proc-type */
	bool own_lcores; /* the user chose none */
	bool own_runtime_directory;
	bool wants_logs;
	bool lists_devices;
};

/* -EINVAL sets the last error. */
int eal_plan_check(const struct eal_plan *plan);

/* Sets, of RTE_MAX_LCORE flags, those of the lcores that a checked plan asks for. */
void eal_plan_mark_lcores(const struct eal_plan *plan, bool *lcores);

/*
 * Spreads lcores over `cpus`. Touches nothing but getopt's state. Sets the last error if it fails.
 * Free the result in either case.
 */
int eal_arguments_derive(const struct eal_plan *plan, const struct eal_cpus *cpus,
			 struct eal_arguments *arguments);

void eal_arguments_free(struct eal_arguments *arguments);

#endif
