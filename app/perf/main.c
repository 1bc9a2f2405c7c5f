/* weft-perf: measures Weft, by itself or against the bare link. See doc/weft-perf.md. */
#include "app/perf/options/options.h"
#include "app/perf/prompt/prompt.h"
#include "app/perf/qualify/qualify.h"
#include "app/perf/run/one_host.h"
#include "app/perf/run/two_hosts.h"

int
main(int argc, char **argv)
{
	struct settings settings;

	options_parse(&settings, argc, argv);
	if (settings.qualify)
		return qualify_main(&settings);

	struct host *host = host_create(&settings);
	int status;

	if (settings.prompted)
		status = controller_run(host, prompt_run);
	else if (settings.part == PART_LISTEN)
		status = controller_run(host, two_hosts_listen);
	else if (settings.part == PART_CONNECT)
		status = controller_run(host, two_hosts_connect);
	else
		status = one_host_run(host);
	host_destroy(host);
	return status;
}
