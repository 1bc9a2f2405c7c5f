/* The calls that stages make, apart from those on streams and the log. */
#include "pipeline/stage.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/run/run.h"

bool
stage_has_failed(const struct stage *stage)
{
	return stage->pipeline->first_error.text[0] != '\0';
}

void
stage_break(struct stage *stage, const char *reason)
{
	error_text_keep_first(&stage->pipeline->first_error, reason);
	error_text_keep_first(&stage->pipeline->breakage, reason);
}

const char *
stage_breakage(const struct stage *stage)
{
	return stage->pipeline->breakage.text[0] ? stage->pipeline->breakage.text : NULL;
}

bool
stage_is_stopping(const struct stage *stage)
{
	return atomic_load(stage->pipeline->run->options.interrupts) > 0;
}

unsigned
stage_reopens(const struct stage *stage)
{
	return atomic_load(&stage->pipeline->run->reopens);
}

void
stage_ref(struct stage *stage)
{
	stage->pipeline->refs++;
}

void
stage_unref(struct stage *stage)
{
	stage->pipeline->refs--;
}

uint64_t
stage_now_ns(const struct stage *stage)
{
	return stage->pipeline->loop->now_ns;
}

bool
stage_time_has_come(const struct stage *stage, uint64_t time_ns)
{
	struct loop *loop = stage->pipeline->loop;

	if (loop->now_ns >= time_ns)
		return true;
	if (time_ns < loop->wake_ns)
		loop->wake_ns = time_ns;
	return false;
}

struct wakeup *
stage_wakeup(const struct stage *stage)
{
	return wakeup_of(stage->pipeline->loop->lcore);
}

const cpu_set_t *
stage_thread_cpus(const struct stage *stage)
{
	return &stage->pipeline->run->cpus;
}

struct named_fifo *
stage_fifo(const struct stage *stage, const struct plan_fifo *fifo)
{
	const struct run *run = stage->pipeline->run;

	return &run->fifos[fifo - run->plan->fifos];
}

void *
stage_first_copy_state(const struct stage *stage)
{
	const struct pipeline *pipeline = stage->pipeline;

	return (pipeline - pipeline->plan->copy)->stages[stage - pipeline->stages].state;
}

struct local_senders
stage_local_senders(const struct stage *stage)
{
	const struct pipeline *pipeline = stage->pipeline;
	struct local_senders senders = { false };

	for (unsigned i = 0; i < pipeline->local_sender_count; i++) {
		const struct pipeline *sender =
			&pipeline->run->pipelines[pipeline->local_senders[i]];
		enum pipeline_state state = atomic_load(&sender->state);

		senders.are_running |= state == PIPELINE_RUNNING;
		if (state == PIPELINE_FAILED && !senders.failed)
			senders.failed = sender->plan->name;
	}
	return senders;
}

struct origin
stage_origin(const struct stage *stage, enum data_life life)
{
	struct origin origin = { .life = life };

	memcpy(origin.sender, stage->pipeline->plan->name, sizeof(origin.sender));
	return origin;
}

bool
stage_next_wants_whole(const struct stage *stage)
{
	const struct stage *next = stage->next;

	return next && next->type->wants_whole && next->type->wants_whole(next);
}

bool
stage_always(const struct stage *stage)
{
	(void)stage;
	return true;
}

void
stage_expect_bytes(struct stage *stage, uint64_t bytes)
{
	atomic_store(&stage->pipeline->expected_bytes, bytes);
}
