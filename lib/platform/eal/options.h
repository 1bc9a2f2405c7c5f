/* Reads the user's EAL arguments as the EAL will, in every spelling, to see what they decide. */
#ifndef PLATFORM_EAL_OPTIONS_H
#define PLATFORM_EAL_OPTIONS_H

#include <stdint.h>

/* Options that have the same bearing on what Weft derives. */
enum eal_topic {
	EAL_OTHER,
	EAL_ALLOW,
	EAL_BLOCK,
	EAL_FILE_PREFIX,
	EAL_HELP,
	EAL_HUGE_FILES, /* implies hugepages, and rules out --in-memory */
	EAL_HUGE_TUNING, /* implies hugepages */
	EAL_IN_MEMORY,
	EAL_IOVA_MODE,
	EAL_LCORES,
	EAL_LCORE_MASK,
	EAL_LEGACY_MEMORY,
	EAL_LOG_LEVEL,
	EAL_MAIN_LCORE,
	EAL_MEMORY,
	EAL_NODE_MEMORY,
	EAL_NO_HUGE,
	EAL_NO_PCI,
	EAL_NO_SHCONF,
	EAL_PROCESS_TYPE,
	EAL_TELEMETRY, /* on or off */
	EAL_UNKNOWN, /* or lacking its value; `value` is then the option itself */
	EAL_VDEV,
	EAL_VERSION,
};

struct eal_option {
	enum eal_topic topic;
	const char *value; /* or NULL */
	unsigned first_word; /* for a long option: where it is among the arguments */
	unsigned word_count;
};

/*
 * Calls `visit` for each option, in order, including those that Weft does not know.
 * -EINVAL, with the last error set, for a request for help, on which the EAL would exit, and
 * for a word that is no option, which it would ignore.
 */
int eal_options_scan(const char *const *arguments, unsigned count,
		     void (*visit)(const struct eal_option *option, void *context), void *context);

/*
 * -EINVAL, with the last error set, for an option that this release of DPDK does not have. The EAL
 * would answer it by printing its usage on the application's standard output.
 */
int eal_options_refuse_unknown(const char *const *arguments, unsigned count);

#endif
