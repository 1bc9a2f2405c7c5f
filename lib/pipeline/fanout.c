#include <stdlib.h>

#include "pipeline/fanout.h"
#include "pipeline/passage.h"
#include "pipeline/run.h"

#define WHERE_DROPPED "at a full branch"

const char *const on_full_choices[] = { [ON_FULL_BLOCK] = "block", [ON_FULL_DROP] = "drop", NULL };

struct branch {
	struct passage passage;
	unsigned ahead; /* it is done with so many of the messages that will be offered again */
	uint64_t dropped;
	uint64_t awaited; /* of its messages, for the fork's mark */
};

/* One stream's branches. It outlives the stream, until every reader has let go. */
struct fork {
	struct stream *stream; /* NULL once answered */
	LIST_ENTRY(fork) entry;
	uint64_t marked;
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

static struct channel *
channel_at(const struct stage *stage, unsigned index)
{
	return stage_channel(stage, stage->plan->output_fifos[index]);
}

int
fanout_start(struct stage *stage, struct problem *problem)
{
	(void)problem;
	for (unsigned i = 0; i < stage->plan->output_count; i++) {
		struct channel *channel = channel_at(stage, i);

		channel->writer_bells[channel->writer_count++] = stage_bell(stage);
	}
	return 0;
}

bool
fanout_wants_whole(const struct stage *stage)
{
	const struct fanout *fanout = stage->state;

	return fanout->choose || fanout->drops_when_full;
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
	origin.cargo.may_drop |= fanout->drops_when_full;
	fork->stream = stream;
	fork->branch_count = count;
	for (unsigned i = 0; i < count; i++)
		passage_open(&fork->branches[i].passage, channel_at(stage, i), &origin,
			     fanout->drops_when_full);
	((struct fanout_stream *)stream->to_state)->fork = fork;
	LIST_INSERT_HEAD(&fanout->forks, fork, entry);
	fanout->records_owed = true;
	stage_hold(stage);
}

static void
tell_drops(struct fanout *fanout, const struct stream *stream, struct branch *branch)
{
	passage_set_drops(
		&branch->passage,
		(struct drops){ stream->drops.lost, stream->drops.allowed + branch->dropped });
	fanout->records_owed = true;
}

/* Returns how many it is done with. */
static unsigned
put(struct fanout *fanout, const struct stream *stream, struct branch *branch,
    const struct message *messages, unsigned count)
{
	unsigned done = passage_put(&branch->passage, messages, count);

	if (done == count || !fanout->drops_when_full || !passage_may_skip(&branch->passage))
		return done;
	branch->dropped += count - done;
	fanout->dropped += count - done;
	tell_drops(fanout, stream, branch);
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
	unsigned taken = count;

	for (; fanout->choose && fork->chosen < count; fork->chosen++)
		fork->choices[fork->chosen] =
			(uint8_t)fanout->choose(stage, stream, &messages[fork->chosen]);
	BRANCH_FOREACH(branch, fork)
	{
		if (branch->ahead >= count)
			continue;
		if (fanout->choose)
			put_chosen(fanout, fork, branch, messages, count);
		else
			branch->ahead += put(fanout, stream, branch, messages + branch->ahead,
					     count - branch->ahead);
		taken = MIN(taken, branch->ahead);
	}
	BRANCH_FOREACH(branch, fork)
	branch->ahead -= taken;
	if (fanout->choose) {
		fork->chosen -= taken;
		memmove(fork->choices, fork->choices + taken, fork->chosen);
	}
	return taken;
}

static void
end_branches(struct fanout *fanout, struct fork *fork, const char *failure)
{
	BRANCH_FOREACH(branch, fork)
	passage_end(&branch->passage, failure);
	fanout->records_owed = true;
}

void
fanout_end(struct stage *stage, struct stream *stream)
{
	end_branches(stage->state, fork_of(stream), stream_failure(stream));
}

void
fanout_dropped(struct stage *stage, struct stream *stream)
{
	BRANCH_FOREACH(branch, fork_of(stream))
	tell_drops(stage->state, stream, branch);
}

/* As relay_consumed(), over every branch. */
uint64_t
fanout_consumed(struct stage *stage, struct stream *stream)
{
	struct fork *fork = fork_of(stream);
	uint64_t marked = MAX(fork->marked, stream->consumed);
	bool caught_up = true;

	(void)stage;
	BRANCH_FOREACH(branch, fork)
	{
		uint64_t consumed = atomic_load(&branch->passage.crossing.consumed);

		if (consumed < branch->awaited)
			return stream->consumed;
		caught_up &= consumed == branch->passage.messages;
	}
	if (caught_up)
		return stream->taken;
	fork->marked = stream->taken;
	BRANCH_FOREACH(branch, fork)
	branch->awaited = branch->passage.messages;
	return marked;
}

/* One branch's failure is the stream's, and so the other branches' too. */
static void
collect_answers(struct fanout *fanout, struct fork *fork)
{
	const char *failure = NULL;
	bool all = true;

	BRANCH_FOREACH(branch, fork)
	{
		const struct crossing *crossing = &branch->passage.crossing;

		if (!atomic_load(&crossing->answered))
			all = false;
		else if (!failure && crossing->answer_failure.text[0])
			failure = crossing->answer_failure.text;
	}
	if (!all && !failure)
		return;
	end_branches(fanout, fork, failure);
	stream_answer(fork->stream, failure);
	fork->stream = NULL;
}

static void
advance(struct stage *stage, struct fork *fork)
{
	struct fanout *fanout = stage->state;
	bool released = true;

	BRANCH_FOREACH(branch, fork)
	released &= atomic_load(&branch->passage.crossing.released);
	if (fork->stream)
		collect_answers(fanout, fork);
	if (released) {
		LIST_REMOVE(fork, entry);
		free(fork);
		stage_release(stage);
		return;
	}
	BRANCH_FOREACH(branch, fork)
	if (!passage_catch_up(&branch->passage))
		fanout->records_owed = true;
}

bool
fanout_poll(struct stage *stage)
{
	struct fanout *fanout = stage->state;
	unsigned news = 0;

	if (fanout->dropped)
		drop_report_update(&fanout->report, stage,
				   (struct drops){ .allowed = fanout->dropped }, WHERE_DROPPED);
	for (unsigned i = 0; i < stage->plan->output_count; i++)
		news += atomic_load_explicit(&channel_at(stage, i)->news, memory_order_acquire);

	bool has_news = news != fanout->news_seen;

	if (!has_news && !fanout->records_owed)
		return false;
	fanout->news_seen = news;
	fanout->records_owed = false;
	for (unsigned i = 0; i < stage->plan->output_count; i++)
		if (atomic_load(&channel_at(stage, i)->broken))
			stage_break(stage, channel_at(stage, i)->breakage.text);
	for (struct fork *fork = LIST_FIRST(&fanout->forks), *next; fork; fork = next) {
		next = LIST_NEXT(fork, entry);
		advance(stage, fork);
	}
	return has_news;
}

void
fanout_finish(struct stage *stage)
{
	struct fanout *fanout = stage->state;

	drop_report_end(&fanout->report, stage, (struct drops){ .allowed = fanout->dropped },
			WHERE_DROPPED);
	for (unsigned i = 0; i < stage->plan->output_count; i++) {
		if (stage->pipeline->first_error.text[0])
			atomic_store(&channel_at(stage, i)->writer_failed, true);
		atomic_fetch_sub(&channel_at(stage, i)->unfinished_writers, 1);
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
