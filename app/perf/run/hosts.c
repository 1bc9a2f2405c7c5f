#include "app/perf/run/hosts.h"

#include <stdlib.h>
#include <unistd.h>

#include "app/perf/report/report.h"

#define LISTENER_NAP_US 20000

int
hosts_connect(struct site *site)
{
	const struct settings *settings = site->settings;
	struct end_record(*records)[ROLES] = calloc(settings->sweep.count, sizeof(*records));
	struct complaint complaint;
	bool sound = records || complain(&complaint, "out of memory");
	unsigned steps = 0;

	while (sound && steps < settings->sweep.count && !site_interrupted()) {
		struct settings step;

		settings_step(settings, steps, &step);
		site_start(site, &step);
		while (site_running(site) && !site_interrupted())
			site_nap();
		sound = site_finish(site, records[steps], &complaint);
		steps += sound;
	}

	int status = report_conclude(stdout, settings, records ? *records : NULL, steps,
				     sound ? NULL : complaint.text);

	free(records);
	return status;
}

void
hosts_announce(const struct site *site)
{
	fprintf(stderr, "listening on %s\n",
		address_format(site->listener.host, site->listener.port).text);
}

int
hosts_listen(struct site *site)
{
	bool one_off = site->settings->one_off;

	hosts_announce(site);
	while (!site_interrupted() && !(one_off && site->served > 0 && !site_running(site)))
		usleep(LISTENER_NAP_US);
	return one_off && site->served_badly ? STATUS_FAILED : EXIT_SUCCESS;
}
