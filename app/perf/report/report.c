#include "app/perf/report/report.h"

#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include "app/perf/report/outcome.h"

bool
report_print(FILE *file, const struct settings *settings, const struct end_record *records,
	     unsigned steps)
{
	bool complete = true;

	if (settings->format == FORMAT_TABLE)
		report_print_table(file, settings, records, steps);
	else
		complete = report_print_data(file, settings, records, steps);
	return fflush(file) == 0 && !ferror(file) && complete;
}

int
report_conclude(FILE *file, const struct settings *settings, const struct end_record *records,
		unsigned steps, const char *failure)
{
	uint64_t errors = 0;

	for (unsigned i = 0; i < steps; i++)
		errors += outcome_all_errors(settings, records + i * ROLES);
	if (steps > 0 && !report_print(file, settings, records, steps))
		warn("cannot write the result");
	else if (failure)
		warnx("%s", failure);
	else if (errors > 0)
		warnx("%" PRIu64 " messages were wrong or missing", errors);
	else
		return EXIT_SUCCESS;
	return STATUS_FAILED;
}
