/* One lcore's poll loop. */
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "pipeline/run.h"

/* An idle loop first lets I/O threads have its CPU, and then stops burning it. */
#define YIELD_AFTER_NS (20 * MICROSECOND_NS)
#define NAP_AFTER_NS (2 * MILLISECOND_NS)
#define NAP_NS (100 * MICROSECOND_NS)

struct idleness {
	uint64_t since_ns;
	uint64_t packets;
};

uint64_t
counter_value(const struct counter_set *set, const char *name)
{
	for (unsigned i = 0; i < MIN(set->count, COUNTERS_MAX); i++)
		if (strcmp(set->counters[i].name, name) == 0)
			return set->counters[i].value;
	return 0;
}

static uint64_t
count_packets(const struct loop *loop)
{
	struct counter_set set;
	uint64_t packets = 0;

	for (unsigned i = 0; i < loop->link_count; i++) {
		set.count = weft_link_counters(loop->links[i], set.counters, COUNTERS_MAX);
		packets += counter_value(&set, "packets_sent") +
			   counter_value(&set, "packets_received");
	}
	return packets;
}

static void
idle(const struct loop *loop, struct idleness *idleness)
{
	uint64_t idle_ns = loop->now_ns - idleness->since_ns;

	if (idle_ns < YIELD_AFTER_NS)
		return;

	/* In the middle of a long message a worker is busy and has no event to show for it. */
	uint64_t packets = count_packets(loop);

	if (packets != idleness->packets)
		*idleness = (struct idleness){ loop->now_ns, packets };
	else if (idle_ns < NAP_AFTER_NS)
		sched_yield();
	else
		nanosleep(&(struct timespec){ .tv_nsec = NAP_NS }, NULL);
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
	if (pipeline->holds == 0)
		finish(pipeline);
	return busy;
}

/* A loop whose own pipelines have finished carries on, as its worker may still owe answers. */
void
loop_run(struct loop *loop)
{
	const struct run *run = loop->run;
	struct idleness idleness = { .since_ns = weft_now_ns() };

	while (atomic_load_explicit(&run->running_pipelines, memory_order_relaxed)) {
		unsigned interrupts =
			atomic_load_explicit(run->options.interrupts, memory_order_relaxed);

		if (interrupts > 1)
			return;
		loop->now_ns = weft_now_ns();

		bool busy = loop->worker && poll_worker(loop->worker);

		for (unsigned i = 0; i < loop->pipeline_count; i++)
			busy |= poll_pipeline(loop->pipelines[i], interrupts > 0);
		if (busy)
			idleness.since_ns = loop->now_ns;
		else
			idle(loop, &idleness);
	}
}
