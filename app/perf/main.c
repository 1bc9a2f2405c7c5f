/* weft-perf: measures Weft, by itself or against the bare link. See doc/weft-perf.md. */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include "launch.h"
#include "report.h"

int
main(int argc, char **argv)
{
	struct settings settings;

	settings_parse(&settings, argc, argv);

	const struct outcome *outcome = launch(&settings);
	const struct end_record *records = outcome->records;
	bool measured = records[ROLE_CLIENT].measured && records[ROLE_SERVER].measured;

	if (measured && !report_print(stdout, &settings, records))
		err(STATUS_FAILED, "cannot write the result");
	if (outcome->control.status != 0)
		errx(outcome->control.status, "%s", outcome->control.reason);
	if (report_errors(records) > 0)
		errx(STATUS_FAILED, "%" PRIu64 " messages were wrong or missing",
		     report_errors(records));
	return EXIT_SUCCESS;
}
