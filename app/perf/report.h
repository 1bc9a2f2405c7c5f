/* The result, for a person or as JSON. */
#ifndef PERF_REPORT_H
#define PERF_REPORT_H

#include <stdio.h>

#include "end.h"

/* Messages that were wrong, missing or surplus, in either direction and every kind of slice. */
uint64_t report_errors(const struct end_record records[ROLES]);

/* False if it could not be written. */
bool report_print(FILE *file, const struct settings *settings,
		  const struct end_record records[ROLES]);

#endif
