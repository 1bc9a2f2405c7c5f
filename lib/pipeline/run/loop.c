/* One lcore's poll loop. */
#include <errno.h>

#include "pipeline/run/run.h"
#include "support/idle.h"

#define SLEEP_MAX_NS (3600 * SECOND_NS)

/* What one stage passes on, the next may act on only a turn later, and without being busy. */
#define SETTLING_TURNS 4

struct idleness {
	uint64_t since_ns;
	unsigned quiet_turns; /* since the last work, ring or time that a stage waited for */
};

/*
 * A worker within a long message is busy without having events, so weft_wait() decides whether to
 * yield.
 */
static void
give_way(const struct loop *loop)
{
	if (!loop->has_link || weft_wait(loop->worker, 0) == -ETIMEDOUT)
		sched_yield();
}

static void
idle(const struct loop *loop, struct idleness *idleness)
{
	enum idle_step step = idle_step(loop->now_ns - idleness->since_ns);

	if (step == IDLE_SPIN)
		return;
	if (step == IDLE_YIELD)
		give_way(loop);
	else if (!wakeup_arm(wakeup_of(loop->lcore)))
		idleness->quiet_turns = 0;
	else if (idleness->quiet_turns < SETTLING_TURNS)
		idleness->quiet_turns++;
	else if (loop->watch_count)
		loop_wait_with_watches(loop, loop->wake_ns - loop->now_ns);
	else
		weft_wait(loop->worker, loop->wake_ns - loop->now_ns);
}

static bool
poll_worker(struct weft_worker *worker)
{
	struct weft_event events[BATCH_MAX];
	int count = weft_poll(worker, events, BATCH_MAX);

	for (int done = 0; done < count;) {
		struct event_handler *handler = events[done].context;

		done += (int)handler->handle(handler, &events[done], (unsigned)(count - done));
	}
	return count > 0;
}

static void
finish(struct pipeline *pipeline)
{
	for (struct stage *stage = pipeline->stages; stage; stage = stage->next)
		if (stage->type->finish)
			stage->type->finish(stage);
	atomic_store(&pipeline->state,
		     pipeline->first_error.text[0] ? PIPELINE_FAILED : PIPELINE_DELIVERED);
	atomic_fetch_sub(&pipeline->run->running_pipelines, 1);
	wakeup_all();
}

static void
stop_source(struct pipeline *pipeline, enum stop_cause cause)
{
	struct stage *source = pipeline->stages;

	if (pipeline->stopped[cause])
		return;
	pipeline->stopped[cause] = true;
	if (source->type->stop)
		source->type->stop(source, cause);
}

static bool
poll_pipeline(struct pipeline *pipeline, bool interrupted)
{
	bool busy = false;

	if (atomic_load_explicit(&pipeline->state, memory_order_relaxed) != PIPELINE_RUNNING)
		return false;
	if (interrupted)
		stop_source(pipeline, STOP_SIGNAL);
	if (pipeline->breakage.text[0])
		stop_source(pipeline, STOP_FAILURE);
	for (struct stage *stage = pipeline->stages; stage; stage = stage->next)
		if (stage->type->poll)
			busy |= stage->type->poll(stage);
	busy |= pipeline_deliver_answers(pipeline);
	pipeline_log_omitted_events(pipeline, pipeline->refs == 0);
	if (pipeline->refs == 0)
		finish(pipeline);
	return busy;
}

static bool
turn(struct loop *loop, bool interrupted)
{
	bool busy = loop->now_ns >= loop->wake_ns;

	loop->wake_ns = loop->now_ns + SLEEP_MAX_NS;
	if (loop->watch_count)
		busy |= loop_poll_watches(loop);
	busy |= poll_worker(loop->worker);
	for (unsigned i = 0; i < loop->pipeline_count; i++)
		busy |= poll_pipeline(loop->pipelines[i], interrupted);
	return busy;
}

/* A loop whose own pipelines have finished carries on, as its worker may still owe answers. */
void
loop_run(struct loop *loop)
{
	const struct run *run = loop->run;
	struct wakeup *wakeup = wakeup_of(loop->lcore);
	struct idleness idleness = { .since_ns = weft_now_ns() };
	bool busy = false;

	wakeup->worker = loop->worker;
	while (atomic_load_explicit(&run->running_pipelines, memory_order_relaxed)) {
		unsigned interrupts =
			atomic_load_explicit(run->options.interrupts, memory_order_relaxed);

		if (interrupts > 1)
			break;
		if (interrupts && !atomic_exchange(&loop->run->told_of_drain, true))
			run_log(run, "delivering what is in hand; a second signal stops at once");

		uint64_t now_ns = weft_now_ns();

		if (busy)
			loop->busy_ns += now_ns - loop->now_ns;
		loop->now_ns = now_ns;
		busy = turn(loop, interrupts > 0);
		if (busy)
			idleness = (struct idleness){ .since_ns = loop->now_ns };
		else if (!run->plan->busy_poll)
			idle(loop, &idleness);
	}
	/* No later wakeup may reach the worker, which is about to be destroyed. */
	atomic_store(&wakeup->armed, false);
}
