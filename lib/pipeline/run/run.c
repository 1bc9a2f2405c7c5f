/* Sets a run up and takes it down. */
#include "pipeline/run/run.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft_eal.h>

#define FIFO_SEGMENT_BYTES 64

struct run *
run_create(struct plan *plan, const struct run_options *options)
{
	struct run *run = calloc(1, sizeof(*run));

	if (!run)
		return NULL;
	run->plan = plan;
	run->options = *options;
	run->pipelines = calloc(plan->pipeline_count, sizeof(*run->pipelines));
	run->fifos = calloc(plan->fifo_count + 1, sizeof(*run->fifos));
	run->final_link_counters = calloc(plan->link_count + 1, sizeof(*run->final_link_counters));
	if (!run->pipelines || !run->fifos || !run->final_link_counters) {
		run_free(run);
		return NULL;
	}
	sched_getaffinity(0, sizeof(run->cpus), &run->cpus);
	run->places_memory = memory_policy_is_default();
	return run;
}

#define LINK_PAUSE_US 10000

static enum run_status
start_eal(struct run *run, struct error_text *problem)
{
	struct plan_eal eal;

	plan_eal(run->plan, run->options.eal_arguments, run->options.eal_argument_count, &eal);

	int error = weft_eal_start(&eal.options);

	if (error) {
		error_text_set(problem, "%s", weft_last_error());
		return error == -EINVAL ? RUN_MISCONFIGURED : RUN_FAILED;
	}
	run->eal_started = true;

	/* The user's arguments may have chosen other lcores. */
	return run_place(run, problem) ? RUN_MISCONFIGURED : RUN_DELIVERED;
}

static int
open_links(struct run *run, struct error_text *problem)
{
	for (unsigned i = 0; i < run->plan->link_count; i++)
		if (weft_link_open(&run->plan->links[i].options, &run->links[i]))
			return problem_at(problem, run->plan->links[i].path, "%s",
					  weft_last_error());
	return 0;
}

/* A tap would lose what it sent meanwhile. A link that stays down may still come later. */
static void
await_links(const struct run *run)
{
	for (unsigned i = 0; i < run->plan->link_count; i++) {
		const char *name = run->plan->links[i].name;
		int status = weft_link_status(run->links[i]);
		struct error_text line;

		if (status != -EINPROGRESS)
			continue;
		error_text_set(&line, "link %s: waiting for it to come up", name);
		run_log(run, line.text);
		while ((status = weft_link_status(run->links[i])) == -EINPROGRESS &&
		       !atomic_load(run->options.interrupts))
			usleep(LINK_PAUSE_US);
		error_text_set(&line, "link %s: %s", name,
			       status ? "still down; check its cable and the switch" : "up");
		run_log(run, line.text);
	}
}

static int
look_up_destination(const struct run *run, struct plan_stage *stage, struct error_text *problem)
{
	struct json_path path = json_path_key(stage->path, "to");
	int status = weft_peer_lookup(&stage->link->options, stage->destination, stage->resolved);
	const struct plan_fifo *input = stage->pipeline->stages->input_fifo;
	struct error_text warning;

	if (status == 0)
		return 0;
	if (status < 0 && !(input && input->is_expendable))
		return problem_at(problem, path, "%s", weft_last_error());
	error_text_set(&warning, "warning: %s: %s", stage->pipeline->name, weft_last_error());
	if (status > 0)
		error_text_append(&warning, "; trying %s", stage->resolved);
	else
		stage->resolved[0] = '\0';
	run_log(run, warning.text);
	return 0;
}

/*
 * Names are looked up before the run, as a poll loop must not block. Every copy gets the first
 * one's answer.
 */
static int
look_up_destinations(struct run *run, struct error_text *problem)
{
	for (unsigned i = 0; i < run->plan->pipeline_count; i++) {
		struct plan_pipeline *pipeline = &run->plan->pipelines[i];

		for (unsigned j = 0; j < pipeline->stage_count; j++) {
			struct plan_stage *stage = &pipeline->stages[j];

			if (pipeline->copy)
				memcpy(stage->resolved, pipeline[-1].stages[j].resolved,
				       sizeof(stage->resolved));
			else if (stage->destination && look_up_destination(run, stage, problem))
				return -1;
		}
	}
	return 0;
}

static int
create_fifos(struct run *run, struct error_text *problem)
{
	for (unsigned i = 0; i < run->plan->fifo_count; i++) {
		const struct plan_fifo *fifo = &run->plan->fifos[i];
		const struct plan_pipeline *reader = fifo->reader->pipeline;
		int node = reader->node >= 0 ? reader->node : weft_eal_lcore_node(reader->lcore);
		struct weft_fifo_options options = {
			.size = sizeof(options),
			.segment_count = (uint32_t)(fifo->bytes / FIFO_SEGMENT_BYTES),
			.segment_bytes = FIFO_SEGMENT_BYTES,
			.node = node > 0 ? (uint32_t)node : 0,
			.on_node = node >= 0 && run->places_memory,
			.many_producers = fifo->writer_count > 1,
		};

		run->fifos[i].reader_wakeup = wakeup_of(reader->lcore);
		atomic_init(&run->fifos[i].unfinished_writers, fifo->writer_count);
		if (weft_fifo_create(&options, &run->fifos[i].fifo))
			return problem_at(problem, fifo->reader->path, "%s", weft_last_error());
	}
	return 0;
}

static int
create_loop(struct run *run, unsigned lcore, struct error_text *problem)
{
	struct loop *loop = calloc(1, sizeof(*loop));

	if (!loop)
		return error_text_set(problem, "out of memory");
	run->loops[lcore] = loop;
	loop->run = run;
	loop->epoll_fd = -1;
	loop->lcore = lcore;
	loop->memory_node = run_memory_node(run, lcore);
	loop->now_ns = loop->started_ns = weft_now_ns();
	snprintf(loop->name, sizeof(loop->name), "%u", (uint8_t)lcore);

	const struct weft_worker_options options = { sizeof(options), .name = loop->name };

	if (weft_worker_create(&options, &loop->worker))
		return error_text_set(problem, "lcore %u: %s", lcore, weft_last_error());
	return 0;
}

static void
find_local_senders(struct pipeline *pipeline)
{
	const struct plan *plan = pipeline->run->plan;
	const struct plan_pipeline *ours = pipeline->plan;

	for (unsigned i = 0; i < plan->pipeline_count; i++) {
		const struct plan_pipeline *other = &plan->pipelines[i];
		bool feeds = false;

		for (unsigned j = 0; j < other->stage_count; j++)
			feeds |= plan_feeds(plan, &other->stages[j], ours->stages);
		if (feeds && other - other->copy != ours - ours->copy)
			pipeline->local_senders[pipeline->local_sender_count++] = (uint8_t)i;
	}
}

static int
create_pipeline(struct run *run, unsigned index, struct error_text *problem)
{
	const struct plan_pipeline *plan = &run->plan->pipelines[index];
	struct pipeline *pipeline = &run->pipelines[index];

	run_prefer_node(run, run_memory_node(run, plan->lcore));
	if (!run->loops[plan->lcore] && create_loop(run, plan->lcore, problem))
		return -1;

	struct loop *loop = run->loops[plan->lcore];

	pipeline->stages = calloc(plan->stage_count, sizeof(*pipeline->stages));
	if (!pipeline->stages)
		return error_text_set(problem, "out of memory");
	loop->pipelines[loop->pipeline_count++] = pipeline;
	pipeline->plan = plan;
	pipeline->run = run;
	pipeline->loop = loop;
	pipeline->refs = 1;
	TAILQ_INIT(&pipeline->open_streams);
	TAILQ_INIT(&pipeline->answered_streams);
	find_local_senders(pipeline);

	for (unsigned i = 0; i < plan->stage_count; i++) {
		struct stage *stage = &pipeline->stages[i];

		*stage = (struct stage){
			.type = plan->stages[i].type,
			.plan = &plan->stages[i],
			.options = plan->stages[i].options,
			.state = calloc(1, plan->stages[i].type->state_bytes + 1),
			.pipeline = pipeline,
			.next = i + 1 < plan->stage_count ? stage + 1 : NULL,
		};
		if (!stage->state)
			return error_text_set(problem, "out of memory");
		if (stage->plan->link) {
			stage->worker = loop->worker;
			stage->link = run->links[stage->plan->link - run->plan->links];
			loop->has_link = true;
		}
	}
	return 0;
}

/* One arena serves all of a worker's buffered sends, each of which keeps to its own share. */
static int
attach_arena(struct loop *loop, struct error_text *problem)
{
	uint64_t bytes = 0;

	for (unsigned i = 0; i < loop->pipeline_count; i++)
		for (const struct stage *stage = loop->pipelines[i]->stages; stage;
		     stage = stage->next)
			bytes += stage->plan->arena_bytes;
	if (bytes == 0)
		return 0;

	/* Room for the arena's own bookkeeping and alignment. */
	bytes += 4 * KIB;
	run_prefer_node(loop->run, loop->memory_node);
	loop->arena = malloc(bytes);

	int error = loop->arena ? weft_arena_attach(loop->worker, loop->arena, bytes) : -ENOMEM;

	if (error)
		return error_text_set(problem, "lcore %u: cannot make an arena of %s: %s",
				      loop->lcore, quantity_format(QUANTITY_SIZE, bytes).text,
				      strerror(-error));
	return 0;
}

static int
start_stages(struct pipeline *pipeline, struct error_text *problem)
{
	struct error_text cause;

	run_prefer_node(pipeline->run, pipeline->loop->memory_node);
	for (struct stage *stage = pipeline->stages; stage; stage = stage->next) {
		pipeline->started_stages++;
		if (stage->type->start && stage->type->start(stage, &cause))
			return problem_at(problem, stage->plan->path, "%s", cause.text);
	}
	return 0;
}

/* Nothing is sent before the first poll, so every listener is up before any sender starts. */
static int
set_up(struct run *run, struct error_text *problem)
{
	if (open_links(run, problem) || run_place(run, problem) ||
	    look_up_destinations(run, problem) || create_fifos(run, problem))
		return -1;
	await_links(run);
	for (unsigned i = 0; i < run->plan->pipeline_count; i++)
		if (create_pipeline(run, i, problem))
			return -1;
	for (unsigned lcore = 0; lcore < PLAN_LCORES_MAX; lcore++)
		if (run->loops[lcore] && attach_arena(run->loops[lcore], problem))
			return -1;
	for (unsigned i = 0; i < run->plan->pipeline_count; i++)
		if (start_stages(&run->pipelines[i], problem))
			return -1;
	atomic_init(&run->running_pipelines, run->plan->pipeline_count);
	return run_publish(run, problem);
}

static void
poll_on_lcore(unsigned lcore, void *argument)
{
	struct run *run = argument;

	if (!run->loops[lcore])
		return;
	run_prefer_node(run, run->loops[lcore]->memory_node);
	loop_run(run->loops[lcore]);
}

/*
 * Workers are destroyed on every lcore at once, as one that lingers needs its peer to keep polling.
 */
static void
destroy_worker_on_lcore(unsigned lcore, void *argument)
{
	struct loop *loop = ((struct run *)argument)->loops[lcore];

	if (!loop || !loop->worker)
		return;
	loop->final_counters.count =
		weft_worker_counters(loop->worker, loop->final_counters.counters, COUNTERS_MAX);
	weft_worker_destroy(loop->worker);
	free(loop->arena);
	if (loop->epoll_fd >= 0)
		close(loop->epoll_fd);
}

static void
close_pipeline(struct pipeline *pipeline, const char *unfinished_reason)
{
	if (atomic_load(&pipeline->state) == PIPELINE_RUNNING) {
		atomic_store(&pipeline->state, PIPELINE_FAILED);
		if (!pipeline->first_error.text[0])
			error_text_set(&pipeline->first_error, "%s", unfinished_reason);
	}
	for (unsigned i = pipeline->started_stages; i-- > 0;) {
		struct stage *stage = &pipeline->stages[i];

		if (stage->type->close)
			stage->type->close(stage);
		if (!TAILQ_EMPTY(&pipeline->open_streams))
			stage->last_ns = pipeline->loop->now_ns;
	}
	pipeline_free_streams(pipeline);
}

static void
take_down(struct run *run, const char *unfinished_reason)
{
	for (unsigned i = 0; i < run->plan->pipeline_count; i++)
		close_pipeline(&run->pipelines[i], unfinished_reason);
	if (!run->eal_started)
		return;
	if (weft_eal_run(destroy_worker_on_lcore, run))
		for (unsigned lcore = 0; lcore < PLAN_LCORES_MAX; lcore++)
			destroy_worker_on_lcore(lcore, run);
	for (unsigned i = 0; i < run->plan->fifo_count; i++)
		weft_fifo_destroy(run->fifos[i].fifo);
	for (unsigned i = 0; i < run->plan->link_count && run->links[i]; i++) {
		struct counter_set *set = &run->final_link_counters[i];

		set->count = weft_link_counters(run->links[i], set->counters, COUNTERS_MAX);
		weft_link_close(run->links[i]);
	}
	weft_eal_stop();
}

static int
poll_until_done(struct run *run, struct error_text *problem)
{
	uint64_t start_ns = weft_now_ns();
	int error = weft_eal_run(poll_on_lcore, run);

	run->elapsed_ns = weft_now_ns() - start_ns;
	if (error)
		return error_text_set(problem, "cannot run on the lcores: %s", weft_last_error());
	if (atomic_load(&run->running_pipelines))
		run_log(run, "stopped by a second signal, with data undelivered");
	return 0;
}

enum run_status
run_execute(struct run *run, struct error_text *problem)
{
	problem->text[0] = '\0';

	enum run_status status = start_eal(run, problem);

	if (status == RUN_DELIVERED && (set_up(run, problem) || poll_until_done(run, problem)))
		status = RUN_FAILED;
	take_down(run, problem->text[0] ? "did not start" : "stopped by a second signal");
	for (unsigned i = 0; i < run->plan->pipeline_count && status == RUN_DELIVERED; i++)
		if (run->pipelines[i].first_error.text[0] || run->pipelines[i].loss.text[0])
			status = RUN_FAILED;
	return status;
}

void
run_free(struct run *run)
{
	if (!run)
		return;
	for (unsigned i = 0; run->pipelines && i < run->plan->pipeline_count; i++) {
		for (struct stage *stage = run->pipelines[i].stages; stage; stage = stage->next)
			free(stage->state);
		free(run->pipelines[i].stages);
	}
	for (unsigned lcore = 0; lcore < PLAN_LCORES_MAX; lcore++)
		free(run->loops[lcore]);
	free(run->pipelines);
	free(run->fifos);
	free(run->final_link_counters);
	free(run);
}
