/* Running a plan: a poll loop on each lcore, which drives a worker and its pipelines. */
#ifndef PIPELINE_RUN_RUN_H
#define PIPELINE_RUN_RUN_H

#include <sched.h>
#include <stdatomic.h>
#include <weft_counters.h>

#include "pipeline/fifo/named_fifo.h"
#include "pipeline/plan/plan.h"

enum run_status {
	RUN_DELIVERED,
	RUN_FAILED,
	RUN_MISCONFIGURED,
};

struct run_options {
	const char *const *eal_arguments;
	unsigned eal_argument_count;
	/*
	 * At 1 the sources end and the rest drains. At 2 everything stops at once. Call
	 * wakeup_all() after raising it.
	 */
	const atomic_uint *interrupts;
	/* Gets each line for the user, on any lcore. */
	void (*log)(void *context, const char *line);
	void *log_context;
};

enum pipeline_state {
	PIPELINE_RUNNING,
	PIPELINE_DELIVERED,
	PIPELINE_FAILED,
};

TAILQ_HEAD(stream_list, stream);

struct event_period {
	uint64_t end_ns;
	uint64_t count;
};

struct pipeline {
	const struct plan_pipeline *plan;
	struct run *run;
	struct loop *loop;
	struct stage *stages;
	unsigned started_stages;
	unsigned refs;
	struct stream_list open_streams;
	struct stream_list answered_streams;
	unsigned local_sender_count;
	uint8_t local_senders[PLAN_PIPELINES_MAX]; /* the pipelines that send to its source */
	bool stopped[STOP_FAILURE + 1]; /* by cause */
	struct event_period event_periods[EVENT_TROUBLE + 1];

	/* The only members that other threads read. */
	_Atomic enum pipeline_state state;
	_Atomic uint64_t passed_bytes; /* by its source */
	_Atomic uint64_t expected_bytes; /* or 0 */
	/* Each text is empty until its event happens. */
	struct error_text first_error;
	struct error_text last_error;
	struct error_text breakage;
	struct error_text loss; /* drops and fragments, which fail the run but stop nothing */
};

#define COUNTERS_MAX 128

struct counter_set {
	unsigned count;
	struct weft_counter counters[COUNTERS_MAX];
};

struct loop {
	struct run *run;
	unsigned lcore;
	char name[sizeof("127")];
	uint64_t started_ns;
	uint64_t busy_ns;
	uint64_t now_ns;
	uint64_t wake_ns; /* the earliest time that a stage has waited for in this turn */
	int memory_node; /* or -1 */
	struct weft_worker *worker; /* without a link it only serves to sleep in */
	void *arena;
	int epoll_fd; /* of its watches, or -1 before the first */
	unsigned watch_count;
	unsigned pipeline_count;
	bool has_link;
	struct pipeline *pipelines[PLAN_PIPELINES_MAX];
	struct counter_set final_counters;
};

struct run {
	struct plan *plan;
	struct run_options options;
	cpu_set_t cpus; /* for I/O threads: all that the process may use */
	bool eal_started;
	bool places_memory; /* not under a policy of the user's, such as numactl sets */
	uint64_t elapsed_ns;
	atomic_uint running_pipelines;
	atomic_bool told_of_drain;
	atomic_uint reopens; /* call wakeup_all() after raising it */
	struct loop *loops[PLAN_LCORES_MAX]; /* by lcore */
	/* These arrays are in the plan's order. */
	struct weft_link *links[PLAN_LINKS_MAX];
	struct counter_set *final_link_counters;
	struct named_fifo *fifos;
	struct pipeline *pipelines;
};

/* The plan must outlive the run. NULL if there is no memory. */
struct run *run_create(struct plan *plan, const struct run_options *options);

/*
 * May start the EAL, so it works once in a process, and returns when every pipeline has ended.
 * `problem` says why it could not start, or is empty: later failures go to the log.
 */
enum run_status run_execute(struct run *run, struct error_text *problem);

void run_free(struct run *run);

/* After run_execute(): a few lines for people, and every counter as a new JSON object. */
void run_log_summary(const struct run *run);
json_t *run_report(const struct run *run, enum run_status status, const struct error_text *problem);

/* The rest is for lib/pipeline itself. */

/* Places the pipelines on the lcores that there are, and both near the links that are open. */
int run_place(struct run *run, struct error_text *problem);

/* Where the memory of an lcore's worker, arena and stages belongs, or -1. */
int run_memory_node(const struct run *run, unsigned lcore);

/* Pages that this thread, or one that it starts, first touches come from this node, or -1. */
void run_prefer_node(const struct run *run, int node);
bool memory_policy_is_default(void);

int run_publish(const struct run *run, struct error_text *problem);

/* Polls until every pipeline of the run has finished, or the second interrupt. */
void loop_run(struct loop *loop);

/* For a loop that has watches. The poll returns whether any had an event. */
bool loop_poll_watches(const struct loop *loop);
void loop_wait_with_watches(const struct loop *loop, uint64_t timeout_ns);

/* Gives their answers to the stages that opened the streams. Returns whether there were any. */
bool pipeline_deliver_answers(struct pipeline *pipeline);

void pipeline_free_streams(struct pipeline *pipeline);

/* Keeps the first, which makes the exit status 1. A tunnel keeps none. */
void pipeline_remember_error(struct pipeline *pipeline, const char *text);

/* Says how many events were left out of the log, once their period is over. */
void pipeline_log_omitted_events(struct pipeline *pipeline, bool is_last);

static inline void
run_log(const struct run *run, const char *line)
{
	run->options.log(run->options.log_context, line);
}

/* A source's figures are those of the stage that it feeds. */
static inline const struct stage *
stage_measured(const struct stage *stage)
{
	return stage == stage->pipeline->stages && stage->next ? stage->next : stage;
}

#endif
