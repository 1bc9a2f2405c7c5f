/* SIGINT and SIGTERM. The first asks the run to end, and a second ends the process. */
#ifndef PERF_RUN_SIGNALS_H
#define PERF_RUN_SIGNALS_H

#include <stdbool.h>

void signals_catch(void);
bool signals_interrupted(void);

#endif
