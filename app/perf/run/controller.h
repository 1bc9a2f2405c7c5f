/*
 * The thread that starts and stops the tests of remote ends, while the lcores carry them. It runs
 * the prompt, a client's sweep, or a listener's wait.
 */
#ifndef PERF_CONTROLLER_H
#define PERF_CONTROLLER_H

#include "app/perf/run/host.h"

/* Returns the exit status. */
typedef int controller(struct host *host);

/*
 * Opens the host, runs its lcores until `function` returns, and closes it. Returns the exit status.
 */
int controller_run(struct host *host, controller *function);

/* Only a controller calls the rest. */

/* Sleeps briefly, between two looks at the lcores. */
void controller_pause(void);

/* Returns once traffic runs or the test has failed. controller_finish_test() must follow. */
void controller_start_test(struct host *host, const struct settings *step);

bool controller_test_running(struct host *host);

/* Ends the test, unless it is over, and adds up its lcores' records. False if the test failed. */
bool controller_finish_test(struct host *host, struct end_record records[ROLES],
			    struct error_text *error);

#endif
