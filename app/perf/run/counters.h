/* Lists of the library's counters. */
#ifndef PERF_COUNTERS_H
#define PERF_COUNTERS_H

#include <weft_counters.h>

#define COUNTERS_MAX 256u

struct counters {
	unsigned count;
	struct weft_counter list[COUNTERS_MAX];
};

void counters_of_link(struct counters *counters, const struct weft_link *link);
void counters_of_worker(struct counters *counters, const struct weft_worker *worker);
void counters_of_both(struct counters *counters, const struct weft_link *link,
		      const struct weft_worker *worker);
void counters_of_endpoint(struct counters *counters, const struct weft_endpoint *endpoint);

/* Returns 0 if no counter has that name. */
uint64_t counters_find(const struct counters *counters, const char *name);

#endif
