#include <stdlib.h>

#include "pipeline/fifo/fanout.h"
#include "pipeline/fifo/fifo_writer.h"

#define WHERE_DROPPED "at a full branch"

/* Of lost branches in the final error. Each was also logged when it failed. */
#define NAMES_MAX 8

const char *const on_full_choices[] = { [ON_FULL_BLOCK] = "block", [ON_FULL_DROP] = "drop", NULL };

struct branch {
	struct fifo_writer fifo_writer;
	struct fanout_output *output;
	bool is_owing;
	bool is_lost; /* it has failed, and the others go on */
	TAILQ_ENTRY(branch) owing_entry;
	unsigned ahead; /* it is done with so many of the messages that will be offered again */
	uint64_t dropped;
	uint64_t awaited; /* of its messages, for the fork's mark */
};

/* One stream's branches. It outlives the stream, until every reader has let go. */
struct fork {
	struct stream *stream; /* NULL once answered */
	LIST_ENTRY(fork) entry;
	unsigned completions; /* each branch brings two */
	uint64_t checkpoint;
	unsigned chosen; /* so many of the messages that will be offered again have a choice */
	uint8_t choices[BATCH_MAX];
	unsigned branch_count;
	struct branch branches[];
};

#define BRANCH_FOREACH(branch, fork) \
	for (struct branch *branch = (fork)->branches; \
	     branch < (fork)->branches + (fork)->branch_count; branch++)

static struct fork *
fork_of(const struct stream *stream)
{
	return ((const struct fanout_stream *)stream->to_state)->fork;
}

static struct named_fifo *
fifo_at(const struct stage *stage, unsigned index)
{
	return stage_fifo(stage, stage->plan->output_fifos[index]);
}

int
fanout_start(struct stage *stage, struct error_text *problem)
{
	struct fanout *fanout = stage->state;

	(void)problem;
	fanout->completions.wakeup = stage_wakeup(stage);
	for (unsigned i = 0; i < stage->plan->output_count; i++) {
		struct named_fifo *named_fifo = fifo_at(stage, i);

		TAILQ_INIT(&fanout->outputs[i].owing);
		named_fifo->writer_wakeups[named_fifo->writer_count++] = stage_wakeup(stage);
	}
	return 0;
}

bool
fanout_wants_whole(const struct stage *stage)
{
	const struct fanout *fanout = stage->state;

	return fanout->choose || fanout->drops_when_full;
}

static void
set_owing(struct branch *branch, bool is_owing)
{
	if (is_owing && !branch->is_owing)
		TAILQ_INSERT_TAIL(&branch->output->owing, branch, owing_entry);
	if (!is_owing && branch->is_owing)
		TAILQ_REMOVE(&branch->output->owing, branch, owing_entry);
	branch->is_owing = is_owing;
}

void
fanout_open(struct stage *stage, struct stream *stream)
{
	struct fanout *fanout = stage->state;
	unsigned count = stage->plan->output_count;
	struct fork *fork = calloc(1, sizeof(*fork) + count * sizeof(struct branch));
	struct origin origin = stream->origin;

	if (!fork) {
		stream_answer(stream, stage_error(stage, "out of memory"));
		return;
	}
	origin.stream_format.may_drop |= fanout->drops_when_full;
	fork->stream = stream;
	fork->branch_count = count;
	for (unsigned i = 0; i < count; i++) {
		struct branch *branch = &fork->branches[i];
		struct fifo_stream *fifo_stream = &branch->fifo_writer.fifo_stream;

		fifo_writer_open(&branch->fifo_writer, fifo_at(stage, i), &origin,
				 fanout->drops_when_full);
		fifo_stream->completions = &fanout->completions;
		fifo_stream->on_answer.context = fifo_stream->on_release.context = fork;
		branch->output = &fanout->outputs[i];
		set_owing(branch, true);
	}
	((struct fanout_stream *)stream->to_state)->fork = fork;
	LIST_INSERT_HEAD(&fanout->forks, fork, entry);
	stage_ref(stage);
}

static struct drops
with_own_drops(const struct fanout *fanout, struct drops drops, uint64_t count)
{
	*(fanout->drops_are_losses ? &drops.lost : &drops.allowed) += count;
	return drops;
}

static void
tell_drops(const struct stream *stream, struct branch *branch)
{
	fifo_writer_set_drops(&branch->fifo_writer,
			      with_own_drops(stream->to->state, stream->drops, branch->dropped));
	set_owing(branch, true);
}

/* Returns how many it is done with. */
static unsigned
put(struct fanout *fanout, const struct stream *stream, struct branch *branch,
    const struct message *messages, unsigned count)
{
	unsigned done =
		branch->is_lost ? count : fifo_writer_put(&branch->fifo_writer, messages, count);

	if (done == count || !fanout->drops_when_full ||
	    !fifo_writer_may_skip(&branch->fifo_writer))
		return done;
	branch->dropped += count - done;
	fanout->dropped += count - done;
	tell_drops(stream, branch);
	return count;
}

static void
put_chosen(struct fanout *fanout, struct fork *fork, struct branch *branch,
	   const struct message *messages, unsigned count)
{
	struct message own[BATCH_MAX];
	unsigned places[BATCH_MAX + 1];
	unsigned length = 0;

	for (unsigned i = branch->ahead; i < count; i++)
		if (fork->choices[i] == branch - fork->branches) {
			places[length] = i;
			own[length++] = messages[i];
		}
	places[length] = count;
	branch->ahead = places[length ? put(fanout, fork->stream, branch, own, length) : 0];
}

unsigned
fanout_push(struct stage *stage, struct stream *stream, const struct message *messages,
	    unsigned count)
{
	struct fanout *fanout = stage->state;
	struct fork *fork = fork_of(stream);
	const struct branch *slowest = NULL;
	unsigned taken = count;

	for (; fanout->choose && fork->chosen < count; fork->chosen++)
		fork->choices[fork->chosen] =
			(uint8_t)fanout->choose(stage, stream, &messages[fork->chosen]);
	BRANCH_FOREACH(branch, fork) {
		if (branch->ahead >= count)
			continue;
		if (fanout->choose)
			put_chosen(fanout, fork, branch, messages, count);
		else
			branch->ahead += put(fanout, stream, branch, messages + branch->ahead,
					     count - branch->ahead);
		if (branch->ahead < taken) {
			taken = branch->ahead;
			slowest = branch;
		}
	}
	if (taken)
		wait_queue_leave(stream);
	if (slowest)
		wait_queue_join(&slowest->output->streams, stream);
	BRANCH_FOREACH(branch, fork)
		branch->ahead -= taken;
	if (fanout->choose) {
		fork->chosen -= taken;
		memmove(fork->choices, fork->choices + taken, fork->chosen);
	}
	return taken;
}

static void
end_branches(struct fork *fork, const char *failure)
{
	BRANCH_FOREACH(branch, fork) {
		fifo_writer_end(&branch->fifo_writer, failure);
		set_owing(branch, true);
	}
}

void
fanout_end(struct stage *stage, struct stream *stream)
{
	(void)stage;
	end_branches(fork_of(stream), stream_failure(stream));
}

void
fanout_dropped(struct stage *stage, struct stream *stream)
{
	(void)stage;
	BRANCH_FOREACH(branch, fork_of(stream))
		tell_drops(stream, branch);
}

/* Works as relay_consumed() does, with a checkpoint in every branch. */
uint64_t
fanout_consumed(struct stage *stage, struct stream *stream)
{
	struct fork *fork = fork_of(stream);
	uint64_t checkpoint = MAX(fork->checkpoint, stream->consumed);
	bool caught_up = true, has_branch = false;

	(void)stage;
	BRANCH_FOREACH(branch, fork) {
		uint64_t consumed = atomic_load(&branch->fifo_writer.fifo_stream.consumed);

		if (branch->is_lost)
			continue;
		if (consumed < branch->awaited)
			return stream->consumed;
		has_branch = true;
		caught_up &= consumed == branch->fifo_writer.messages;
	}
	if (caught_up)
		return has_branch ? stream->taken : stream->consumed;
	fork->checkpoint = stream->taken;
	BRANCH_FOREACH(branch, fork)
		branch->awaited = branch->fifo_writer.messages;
	return checkpoint;
}

static const char *
name_of_branch(const struct stage *stage, size_t index)
{
	const struct plan_pipeline *reader = stage->plan->output_fifos[index]->reader->pipeline;

	return reader->each ? reader->each : reader->name;
}

static void
lose_branch(struct stage *stage, struct fork *fork, struct branch *branch, const char *failure)
{
	if (branch->is_lost || fork->stream->failed)
		return;
	branch->is_lost = true;
	((struct fanout *)stage->state)->lost_branches++;
	fifo_writer_end(&branch->fifo_writer, failure);
	set_owing(branch, true);
	stage_note(stage, "giving up on %s",
		   name_of_branch(stage, (size_t)(branch - fork->branches)));
}

static const char *
report_lost_branches(struct stage *stage, const struct fork *fork)
{
	struct error_text names = { "" };
	unsigned count = 0;

	for (unsigned i = 0; i < fork->branch_count; i++)
		if (fork->branches[i].is_lost && ++count <= NAMES_MAX)
			error_text_append(&names, "%s%s", count > 1 ? ", " : "",
					  name_of_branch(stage, i));
	if (count > NAMES_MAX)
		error_text_append(&names, " and others");
	return count ? stage_error(stage, "%u of %u branches failed: %s", count, fork->branch_count,
				   names.text)
		     : NULL;
}

/* Unless the stage outlives its branches, one's failure is the stream's, and so the others' too. */
static void
collect_answers(struct stage *stage, struct fork *fork)
{
	const struct fanout *fanout = stage->state;
	const char *failure = NULL;
	bool all = true;

	BRANCH_FOREACH(branch, fork) {
		const struct fifo_stream *fifo_stream = &branch->fifo_writer.fifo_stream;
		const char *answer = fifo_stream->answer_failure.text;

		if (!atomic_load(&fifo_stream->answered))
			all = false;
		else if (answer[0] && fanout->outlives_branches)
			lose_branch(stage, fork, branch, answer);
		else if (answer[0] && !failure)
			failure = answer;
	}
	if (!all && !failure)
		return;
	if (!failure)
		failure = report_lost_branches(stage, fork);
	end_branches(fork, failure);
	stream_answer(fork->stream, failure);
	fork->stream = NULL;
}

static void
complete(struct stage *stage, struct fork *fork)
{
	if (fork->stream)
		collect_answers(stage, fork);
	if (++fork->completions < 2 * fork->branch_count)
		return;
	BRANCH_FOREACH(branch, fork)
		set_owing(branch, false);
	LIST_REMOVE(fork, entry);
	free(fork);
	stage_unref(stage);
}

static bool
take_completions(struct stage *stage)
{
	struct fanout *fanout = stage->state;

	if (!atomic_load(&fanout->completions.newest))
		return false;
	for (struct completion *completion = atomic_exchange(&fanout->completions.newest, NULL),
			       *next;
	     completion; completion = next) {
		next = completion->next;
		complete(stage, completion->context);
	}
	return true;
}

/* The FIFO's reader can do no more, and waits for its streams to end. */
static void
break_output(struct stage *stage, unsigned index)
{
	const char *reason = fifo_at(stage, index)->breakage.text;
	struct fanout *fanout = stage->state;
	struct fork *fork;

	fanout->outputs[index].is_broken = true;
	if (!fanout->outlives_branches || ++fanout->broken_count == stage->plan->output_count) {
		stage_break(stage, reason);
		return;
	}
	LIST_FOREACH(fork, &fanout->forks, entry)
		if (fork->stream)
			lose_branch(stage, fork, &fork->branches[index], reason);
}

bool
fanout_poll(struct stage *stage)
{
	struct fanout *fanout = stage->state;
	bool busy = take_completions(stage);

	if (fanout->dropped)
		drop_report_update(&fanout->report, stage,
				   with_own_drops(fanout, (struct drops){ 0 }, fanout->dropped),
				   WHERE_DROPPED);
	for (unsigned i = 0; i < stage->plan->output_count; i++) {
		struct branch *branch;

		if (!fanout->outputs[i].is_broken && atomic_load(&fifo_at(stage, i)->broken))
			break_output(stage, i);
		while ((branch = TAILQ_FIRST(&fanout->outputs[i].owing)) &&
		       fifo_writer_catch_up(&branch->fifo_writer))
			set_owing(branch, false);
	}
	return busy;
}

void
fanout_finish(struct stage *stage)
{
	struct fanout *fanout = stage->state;

	drop_report_end(&fanout->report, stage,
			with_own_drops(fanout, (struct drops){ 0 }, fanout->dropped),
			WHERE_DROPPED);
	for (unsigned i = 0; i < stage->plan->output_count; i++) {
		if (stage_has_failed(stage) && !fanout->lost_branches)
			atomic_store(&fifo_at(stage, i)->writer_failed, true);
		atomic_fetch_sub(&fifo_at(stage, i)->unfinished_writers, 1);
	}
}

unsigned
fanout_counters(const struct stage *stage, struct weft_counter *counters)
{
	counters[0] = (struct weft_counter){ "drop_branch_full",
					     ((const struct fanout *)stage->state)->dropped };
	return 1;
}

void
fanout_close(struct stage *stage)
{
	struct fanout *fanout = stage->state;

	for (struct fork *fork = LIST_FIRST(&fanout->forks), *next; fork; fork = next) {
		next = LIST_NEXT(fork, entry);
		free(fork);
	}
}
