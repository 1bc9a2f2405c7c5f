/*
 * The inside of struct weft_pipelines. The weft command needs more of it than the public calls
 * give.
 */
#ifndef PIPELINE_RUN_PIPELINES_H
#define PIPELINE_RUN_PIPELINES_H

#include "pipeline/run/run.h"

struct weft_pipelines {
	struct weft_pipelines_options options;
	struct catalogue *catalogue;
	struct plan *plan;
	struct run *run;
	atomic_uint interrupts;

	/* After the run. */
	bool has_run;
	enum run_status status;
	struct error_text problem; /* why it could not start, or empty */
};

/* Logs "FILE: the problem". */
void pipelines_log_problem(const struct weft_pipelines *pipelines,
			   const struct error_text *problem);

#endif
