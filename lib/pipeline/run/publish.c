/* The counters of lcores, stages and FIFOs, for weft-ctl and telemetry. */
#include <stdio.h>
#include <string.h>

#include "pipeline/run/run.h"

static unsigned
give(const struct weft_counter *ours, unsigned count, struct weft_counter *counters,
     unsigned capacity)
{
	memcpy(counters, ours, MIN(count, capacity) * sizeof(*ours));
	return count;
}

static unsigned
read_loop(const void *context, struct weft_counter *counters, unsigned capacity)
{
	const struct loop *loop = context;
	const struct weft_counter ours[] = { { "elapsed_ns", loop->now_ns - loop->started_ns },
					     { "busy_ns", loop->busy_ns } };

	return give(ours, sizeof(ours) / sizeof(*ours), counters, capacity);
}

static unsigned
read_stage(const void *context, struct weft_counter *counters, unsigned capacity)
{
	const struct stage *stage = context;
	struct weft_counter ours[2 + STAGE_COUNTERS_MAX] = {
		{ "messages", stage_measured(stage)->messages },
		{ "bytes", stage_measured(stage)->bytes }
	};

	return give(ours, 2 + (stage->type->counters ? stage->type->counters(stage, ours + 2) : 0),
		    counters, capacity);
}

static unsigned
read_fifo(const void *context, struct weft_counter *counters, unsigned capacity)
{
	const struct weft_counter ours[] = {
		{ "capacity_bytes", weft_fifo_payload_limit(context), .is_level = true },
		{ "used_bytes", weft_fifo_used_bytes(context), .is_level = true },
	};

	return give(ours, sizeof(ours) / sizeof(*ours), counters, capacity);
}

static int
publish_stages(const struct pipeline *pipeline)
{
	const struct plan_pipeline *plan = pipeline->plan;
	char copy[sizeof("@4294967295")] = "", name[WEFT_NAME_MAX + 1];
	int error = 0;

	if (plan->copies > 1)
		snprintf(copy, sizeof(copy), "@%u", plan->lcore);
	for (const struct stage *stage = pipeline->stages; stage && !error; stage = stage->next) {
		snprintf(name, sizeof(name), "%s%s/%.48s", plan->name, copy, stage->type->name);
		error = weft_worker_publish(pipeline->loop->worker, "stage", name, read_stage,
					    stage);
	}
	return error;
}

int
run_publish(const struct run *run, struct error_text *problem)
{
	int error = 0;

	for (unsigned lcore = 0; lcore < PLAN_LCORES_MAX && !error; lcore++)
		if (run->loops[lcore])
			error = weft_worker_publish(run->loops[lcore]->worker, "lcore",
						    run->loops[lcore]->name, read_loop,
						    run->loops[lcore]);
	for (unsigned i = 0; i < run->plan->pipeline_count && !error; i++)
		error = publish_stages(&run->pipelines[i]);
	for (unsigned i = 0; i < run->plan->fifo_count && !error; i++) {
		const struct plan_fifo *fifo = &run->plan->fifos[i];
		const struct plan_pipeline *reader = fifo->reader->pipeline;

		error = weft_worker_publish(run->loops[reader->lcore]->worker, "fifo",
					    reader->each ? reader->name : fifo->name, read_fifo,
					    run->fifos[i].fifo);
	}
	return error ? error_text_set(problem, "%s", weft_last_error()) : 0;
}
