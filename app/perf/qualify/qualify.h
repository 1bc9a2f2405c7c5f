/* weft-perf --qualify: puts one link through its checks, against a listener. */
#ifndef PERF_QUALIFY_QUALIFY_H
#define PERF_QUALIFY_QUALIFY_H

#include <stdio.h>

#include <jansson.h>

#include "app/perf/options/settings.h"

/* Starts the EAL, runs the checks and prints the report. Returns the exit status. */
int qualify_main(const struct settings *settings);

/* Runs the checks and returns the report. With `out`, it prints each part as it comes. */
json_t *qualify_run(const struct settings *settings, FILE *out);

#endif
