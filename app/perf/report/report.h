/* The result, for a person or for a program. */
#ifndef PERF_REPORT_H
#define PERF_REPORT_H

#include <stdio.h>

#include "app/perf/run/end.h"

/* Describes the test in a few words, with no newline. */
void report_describe(FILE *file, const struct settings *settings, const char *link_name);

/* `records` has ROLES for each of the first `steps` of the sweep. False if it was not written. */
bool report_print(FILE *file, const struct settings *settings, const struct end_record *records,
		  unsigned steps);

/* The two forms of report_print(): JSON or CSV, and a table. */
bool report_print_data(FILE *file, const struct settings *settings,
		       const struct end_record *records, unsigned steps);
void report_print_table(FILE *file, const struct settings *settings,
			const struct end_record *records, unsigned steps);

/*
 * Prints what steps there are to `file`, and the failure, if not NULL, or the number of errors to
 * standard error. Returns the exit status.
 */
int report_conclude(FILE *file, const struct settings *settings, const struct end_record *records,
		    unsigned steps, const char *failure);

#endif
