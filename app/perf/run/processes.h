/* Sets up the link that was asked for, and runs both ends on it. */
#ifndef PERF_LAUNCH_H
#define PERF_LAUNCH_H

#include "app/perf/run/end.h"

struct outcome {
	struct control control; /* holds the failure, if there was one */
	struct end_record records[SWEEP_MAX][ROLES]; /* by step */
};

/* Returns, in the calling process only, once both ends have stopped. The outcome lasts. */
const struct outcome *launch(const struct settings *settings);

#endif
