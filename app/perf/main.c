/* weft-perf: measures Weft, by itself or against the bare link. See doc/weft-perf.md. */
#include <sys/param.h>

#include "app/perf/options/options.h"
#include "app/perf/prompt/prompt.h"
#include "app/perf/report/report.h"
#include "app/perf/run/processes.h"
#include "app/perf/run/two_hosts.h"

static int
run_on_one_host(const struct settings *settings)
{
	const struct outcome *outcome = launch(settings);
	int failure = outcome->control.status;
	unsigned steps = 0;

	while (steps < settings->sweep.count && outcome->records[steps][ROLE_CLIENT].measured &&
	       outcome->records[steps][ROLE_SERVER].measured)
		steps++;

	int status = report_conclude(stdout, settings, *outcome->records, steps,
				     failure ? outcome->control.reason.text : NULL);

	return MAX(status, failure);
}

int
main(int argc, char **argv)
{
	struct settings settings;

	options_parse(&settings, argc, argv);
	if (settings.prompted)
		return host_run(&settings, prompt_run);
	if (settings.part == PART_BOTH)
		return run_on_one_host(&settings);
	return host_run(&settings, settings.part == PART_LISTEN ? hosts_listen : hosts_connect);
}
