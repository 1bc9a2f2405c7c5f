#include "app/perf/run/two_hosts.h"

#include <stdlib.h>
#include <unistd.h>

#include "app/perf/report/report.h"
#include "app/perf/run/signals.h"

#define LISTENER_PAUSE_US 20000

int
two_hosts_connect(struct host *host)
{
	const struct settings *settings = host->settings;
	struct end_record(*records)[ROLES] = calloc(settings->sweep.count, sizeof(*records));
	struct error_text error;
	bool ok = records || reject(&error, "out of memory");
	unsigned steps = 0;

	while (ok && steps < settings->sweep.count && !signals_interrupted()) {
		struct settings step;

		settings_step(settings, steps, &step);
		controller_start_test(host, &step);
		while (controller_test_running(host) && !signals_interrupted())
			controller_pause();
		ok = controller_finish_test(host, records[steps], &error);
		steps += ok;
	}

	int status = report_conclude(stdout, settings, records ? *records : NULL, steps,
				     ok ? NULL : error.text);

	free(records);
	return status;
}

void
two_hosts_announce(const struct host *host)
{
	fprintf(stderr, "listening on %s\n",
		address_format(host->listener.host, host->listener.port).text);
}

int
two_hosts_listen(struct host *host)
{
	bool one_off = host->settings->one_off;

	two_hosts_announce(host);
	while (!signals_interrupted() &&
	       !(one_off && host->served > 0 && !controller_test_running(host)))
		usleep(LISTENER_PAUSE_US);
	return one_off && host->had_failure ? STATUS_FAILED : EXIT_SUCCESS;
}
