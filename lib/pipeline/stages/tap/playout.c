#include "pipeline/stages/tap/playout.h"

#include <inttypes.h>
#include <stdlib.h>

#include "pipeline/journal.h"
#include "pipeline/stages/tap/feed_timing.h"

#define BURST 32u

#define QUIET_NS (5 * SECOND_NS)

struct playout {
	struct playout_set *set;
	struct stream *stream;
	struct stream *within;
	struct journal journal;
	struct transit transit; /* at the journal's end */
	struct recorded_clock played; /* at its start */
	LIST_ENTRY(playout) entry;
};

static void
destroy(struct playout *playout)
{
	LIST_REMOVE(playout, entry);
	journal_destroy(&playout->journal);
	free(playout);
}

struct playout *
playout_create(struct playout_set *set, struct stream *stream)
{
	struct playout *playout = calloc(1, sizeof(*playout));

	if (playout) {
		*playout = (struct playout){ set, stream };
		LIST_INSERT_HEAD(&set->all, playout, entry);
		if (journal_init(&playout->journal, set->buffer_bytes) == 0)
			playout->within = stream_open_within(set->stage, &stream->origin, playout);
		if (playout->within)
			return playout;
		destroy(playout);
	}
	stream_answer(stream, stage_error(set->stage, "out of memory"));
	return NULL;
}

/* Of the datagram that the clock has last been advanced by. */
static uint64_t
due_ns(const struct playout *playout, const struct recorded_clock *clock)
{
	return transit_arrival_ns(&playout->transit, clock->elapsed_ns) + playout->set->delay_ns;
}

unsigned
playout_push(struct playout *playout, const struct message *messages, unsigned count)
{
	struct stage *stage = playout->set->stage;
	unsigned taken = 0;

	for (; taken < count && journal_append(&playout->journal, &messages[taken]); taken++) {
		transit_sample(&playout->transit, envelope_read(messages[taken].data).time_ns,
			       stage_now_ns(stage));
		playout->set->late_count +=
			stage_now_ns(stage) > due_ns(playout, &playout->transit.clock);
	}
	if (taken == 0 && journal_used_bytes(&playout->journal) == 0)
		stream_end(playout->stream,
			   stage_error(stage,
				       "a datagram of %" PRIu32 " bytes does not fit the buffer",
				       messages->length));
	return taken;
}

uint64_t
playout_consumed(const struct playout *playout)
{
	return stream_consumed(playout->within);
}

void
playout_answered(struct stream *within)
{
	struct playout *playout = within->from_state;

	stream_answer(playout->stream, stream_failure(within));
	destroy(playout);
}

static bool
play(struct playout *playout)
{
	struct recorded_clock ahead = playout->played;
	struct message datagrams[BURST];
	unsigned count = journal_peek(&playout->journal, datagrams, BURST), due = 0;

	if (count == 0 && playout->stream->ended)
		stream_end(playout->within, stream_failure(playout->stream));
	for (; due < count; due++) {
		recorded_clock_advance(&ahead, envelope_read(datagrams[due].data).time_ns);
		if (!stage_time_has_come(playout->set->stage, due_ns(playout, &ahead)))
			break;
	}

	unsigned taken = stream_push(playout->within, datagrams, due);

	for (unsigned i = 0; i < taken; i++)
		recorded_clock_advance(&playout->played, envelope_read(datagrams[i].data).time_ns);
	journal_advance(&playout->journal, taken);
	journal_forget(&playout->journal, UINT64_MAX);
	return taken > 0;
}

static void
tell_of_late(struct playout_set *set, const char *extent)
{
	stage_note(set->stage, "%" PRIu64 " datagram%s late for the delay of %s%s", set->late_count,
		   set->late_count == 1 ? " was" : "s were",
		   quantity_format(QUANTITY_DURATION, set->delay_ns).text, extent);
	set->told_count = set->late_count;
	set->quiet_until_ns = stage_now_ns(set->stage) + QUIET_NS;
}

bool
playout_set_poll(struct playout_set *set)
{
	struct playout *playout;
	bool busy = false;

	LIST_FOREACH(playout, &set->all, entry)
		busy |= play(playout);
	if (set->late_count > set->told_count &&
	    stage_time_has_come(set->stage, set->quiet_until_ns))
		tell_of_late(set, " so far");
	return busy;
}

void
playout_set_finish(struct playout_set *set)
{
	if (set->late_count)
		tell_of_late(set, "");
}

void
playout_set_close(struct playout_set *set)
{
	for (struct playout *playout = LIST_FIRST(&set->all), *next; playout; playout = next) {
		next = LIST_NEXT(playout, entry);
		destroy(playout);
	}
}
