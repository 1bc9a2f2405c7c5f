/* Keeps DPDK's log quiet, and turns its error lines into the cause of a failure. */
#ifndef PLATFORM_EAL_LOG_H
#define PLATFORM_EAL_LOG_H

#include <stdbool.h>

/*
 * For an EAL that Weft is about to start: from now on its log goes nowhere, or to standard error.
 * Sets the last error if it fails.
 */
int eal_log_take_over(bool to_stderr);

/*
 * Between these, DPDK's error lines from this thread are kept. Ending with a negative status adds
 * them to the last error; it returns the status. The log of an application's own EAL still gets
 * every line.
 */
void eal_log_begin(void);
int eal_log_end(int status);

/* Drops the lines kept so far, for a failure whose cause has been found otherwise. */
void eal_log_forget(void);

#endif
