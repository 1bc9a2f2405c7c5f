#include <inttypes.h>
#include <stdlib.h>

#include "pipeline/quantity.h"
#include "pipeline/resumer.h"

#define RETRY_AFTER_NS (200 * MILLISECOND_NS)

struct resumer {
	struct resumer_set *set;
	struct stream *stream;
	struct stream *attempt; /* NULL between two */
	struct journal journal;
	uint64_t attempt_start; /* the number of its first message */
	uint64_t sent_end; /* those before it may have reached a receiver */
	uint64_t retry_ns;
	uint64_t give_up_ns; /* 0 unless it is without a connection after a failure */
	bool attempt_connected;
	bool ever_connected;
	struct problem last_failure;
	LIST_ENTRY(resumer) entry;
};

struct resumer *
resumer_create(struct resumer_set *set, struct stream *stream)
{
	struct resumer *resumer = calloc(1, sizeof(*resumer));

	if (!resumer || journal_init(&resumer->journal, set->journal_bytes)) {
		free(resumer);
		stream_answer(stream, stage_error(set->stage, "out of memory"));
		return NULL;
	}
	resumer->set = set;
	resumer->stream = stream;
	LIST_INSERT_HEAD(&set->all, resumer, entry);
	return resumer;
}

static void
destroy(struct resumer *resumer)
{
	LIST_REMOVE(resumer, entry);
	journal_destroy(&resumer->journal);
	free(resumer);
}

static void
conclude(struct resumer *resumer, const char *failure)
{
	stream_answer(resumer->stream, failure);
	destroy(resumer);
}

unsigned
resumer_push(struct resumer *resumer, const struct message *messages, unsigned count)
{
	struct resumer_set *set = resumer->set;
	unsigned taken = 0;

	while (taken < count && journal_append(&resumer->journal, &messages[taken]))
		taken++;
	if (taken == 0 && (uint64_t)messages->length + WEFT_ARENA_OVERHEAD > set->journal_bytes)
		stream_end(resumer->stream,
			   stage_error(set->stage,
				       "a message of %" PRIu32
				       " bytes does not fit the arena of %s",
				       messages->length,
				       quantity_format(QUANTITY_SIZE, set->journal_bytes).text));
	return taken;
}

uint64_t
resumer_consumed(const struct resumer *resumer)
{
	return resumer->journal.oldest.number;
}

void
resumer_note_connected(struct stream *attempt)
{
	struct resumer *resumer = attempt->from_state;
	struct resumer_set *set = resumer->set;
	uint64_t repeats = resumer->sent_end - MIN(resumer->attempt_start, resumer->sent_end);

	if (resumer->ever_connected) {
		set->reconnects++;
		set->possible_repeats += repeats;
		stage_note(set->stage,
			   "%s: reconnected, and resuming at message %" PRIu64 "; %" PRIu64
			   " may be repeats",
			   set->to, resumer->attempt_start + 1, repeats);
	} else if (resumer->give_up_ns) {
		stage_note(set->stage, "%s: connected", set->to);
	}
	resumer->attempt_connected = true;
	resumer->ever_connected = true;
	resumer->give_up_ns = 0;
	resumer->last_failure.text[0] = '\0';
}

static void
retry_later(struct resumer *resumer, const char *failure)
{
	struct resumer_set *set = resumer->set;
	uint64_t now_ns = stage_now_ns(set->stage);

	if (!resumer->give_up_ns)
		resumer->give_up_ns = now_ns + set->patience_ns;
	if (strcmp(resumer->last_failure.text, failure) != 0)
		stage_note(set->stage, "%s: %s; trying again", set->to, failure);
	problem_set(&resumer->last_failure, "%s", failure);
	resumer->retry_ns = now_ns + RETRY_AFTER_NS;
}

void
resumer_answered(struct stream *attempt)
{
	struct resumer *resumer = attempt->from_state;

	resumer->attempt = NULL;
	if (resumer->attempt_connected)
		resumer->sent_end = MAX(resumer->sent_end, resumer->journal.cursor.number);
	journal_forget(&resumer->journal, resumer->attempt_start + attempt->consumed);
	journal_rewind(&resumer->journal);
	if (attempt->failed && attempt->may_be_retried && !resumer->stream->failed)
		retry_later(resumer, attempt->failure.text);
	else
		conclude(resumer, stream_failure(attempt));
}

static void
begin_attempt(struct resumer *resumer)
{
	struct origin origin = resumer->stream->origin;

	origin.life = DATA_TRANSIENT;
	origin.cargo.wants_receipts = true;
	origin.cargo.retried |= resumer->ever_connected;
	origin.cargo.resumed |= resumer->journal.oldest.number > 0;
	resumer->attempt_start = resumer->journal.oldest.number;
	resumer->attempt_connected = false;
	resumer->attempt = stream_open_within(resumer->set->stage, &origin, resumer);
	if (!resumer->attempt)
		conclude(resumer, "out of memory");
}

static bool
feed_attempt(struct resumer *resumer)
{
	struct journal *journal = &resumer->journal;
	struct stream *attempt = resumer->attempt;
	struct message messages[BATCH_MAX];
	uint64_t oldest = journal->oldest.number;

	if (attempt->answered)
		return false;
	journal_forget(journal, resumer->attempt_start + stream_consumed(attempt));
	stream_set_drops(attempt, resumer->stream->drops);

	unsigned taken = stream_push(attempt, messages, journal_peek(journal, messages, BATCH_MAX));

	journal_advance(journal, taken);
	if (resumer->stream->ended && journal->cursor.number == journal->end.number &&
	    !attempt->ended) {
		stream_end(attempt, stream_failure(resumer->stream));
		return true;
	}
	return taken || journal->oldest.number != oldest;
}

static bool
advance(struct resumer *resumer)
{
	struct resumer_set *set = resumer->set;

	if (resumer->attempt)
		return feed_attempt(resumer);
	if (resumer->give_up_ns && resumer->stream->failed) {
		conclude(resumer, stream_failure(resumer->stream));
	} else if (resumer->give_up_ns && stage_time_has_come(set->stage, resumer->give_up_ns)) {
		conclude(resumer,
			 stage_error(
				 set->stage,
				 "%s: gave up after %s with %" PRIu64 " messages unconfirmed: %s",
				 set->to, quantity_format(QUANTITY_DURATION, set->patience_ns).text,
				 resumer->journal.end.number - resumer->journal.oldest.number,
				 resumer->last_failure.text));
	} else if (!stage_time_has_come(set->stage, resumer->retry_ns)) {
		return false;
	} else {
		begin_attempt(resumer);
	}
	return true;
}

bool
resumer_set_poll(struct resumer_set *set)
{
	bool busy = false;

	for (struct resumer *resumer = LIST_FIRST(&set->all), *next; resumer; resumer = next) {
		next = LIST_NEXT(resumer, entry);
		busy |= advance(resumer);
	}
	return busy;
}

void
resumer_set_close(struct resumer_set *set)
{
	for (struct resumer *resumer = LIST_FIRST(&set->all), *next; resumer; resumer = next) {
		next = LIST_NEXT(resumer, entry);
		destroy(resumer);
	}
}
