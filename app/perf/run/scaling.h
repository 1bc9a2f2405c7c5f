/* --workers: each lcore runs both ends of a ring pair. All at once are set against one alone. */
#ifndef PERF_SCALING_H
#define PERF_SCALING_H

#include "app/perf/run/end.h"

/*
 * Needs a running EAL with an lcore for each worker, and the links in pairs, by role. The records
 * add up all the workers' ends.
 */
void scaling_run(const struct settings *settings, struct control *control,
		 struct weft_link *const *links, const char *server_address,
		 struct end_record records[ROLES]);

#endif
