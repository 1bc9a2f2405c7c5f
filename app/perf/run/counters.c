#include "app/perf/run/counters.h"

#include <string.h>
#include <sys/param.h>

static void
set_count(struct counters *counters, unsigned available)
{
	counters->count = MIN(available, COUNTERS_MAX);
}

void
counters_of_link(struct counters *counters, const struct weft_link *link)
{
	set_count(counters, weft_link_counters(link, counters->list, COUNTERS_MAX));
}

void
counters_of_worker(struct counters *counters, const struct weft_worker *worker)
{
	set_count(counters, weft_worker_counters(worker, counters->list, COUNTERS_MAX));
}

void
counters_of_both(struct counters *counters, const struct weft_link *link,
		 const struct weft_worker *worker)
{
	counters_of_link(counters, link);
	set_count(counters,
		  counters->count + weft_worker_counters(worker, counters->list + counters->count,
							 COUNTERS_MAX - counters->count));
}

void
counters_of_endpoint(struct counters *counters, const struct weft_endpoint *endpoint)
{
	set_count(counters, weft_endpoint_counters(endpoint, counters->list, COUNTERS_MAX));
}

uint64_t
counters_find(const struct counters *counters, const char *name)
{
	for (unsigned i = 0; i < counters->count; i++)
		if (strcmp(counters->list[i].name, name) == 0)
			return counters->list[i].value;
	return 0;
}
