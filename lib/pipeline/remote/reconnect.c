#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "pipeline/remote/backlog.h"
#include "pipeline/remote/reconnect.h"
#include "support/units.h"

/* From the start of one attempt to that of the next. It doubles while they bring no receipt. */
#define RETRY_MIN_NS (200 * MS_NS)
#define RETRY_MAX_NS (2 * SECOND_NS)

/* Until then a first connect is no outage, however short `reconnect_for` is. */
#define FIRST_CONNECT_NS SECOND_NS

/* After a signal, how long it waits for a connection, and on one for each receipt. */
#define STOP_CONNECT_NS (300 * MS_NS)
#define STOP_RECEIPT_NS (3 * SECOND_NS)

struct resumer {
	struct resumer_set *set;
	struct stream *stream;
	struct journal journal;
	uint64_t confirmed; /* messages */
	uint64_t sent_end; /* those before it may have reached a receiver */
	bool ever_connected;

	struct stream *attempt; /* NULL between two */
	bool connected;
	uint64_t attempt_start; /* the number of its first message */
	uint64_t attempt_ns;
	uint64_t retry_after_ns;

	/*
	 * An outage runs from a failure until the receiver owes no receipt or gives one. A
	 * connection alone does not end it, as a receiver with a full disk accepts every one.
	 */
	bool in_outage;
	uint64_t outage_ns;
	uint64_t progress_ns; /* when it last was seen to be out of one */
	struct error_text last_failure;

	/* Once it has given up. */
	struct error_text verdict;
	bool saves_rest; /* of the stream, and not only what the journal has */
	struct backlog backlog;

	bool is_active;
	LIST_ENTRY(resumer) entry;
	LIST_ENTRY(resumer) active_entry;
};

static uint64_t
unconfirmed(const struct resumer *resumer)
{
	return resumer->journal.end.number - resumer->confirmed;
}

static bool
has_given_up(const struct resumer *resumer)
{
	return resumer->verdict.text[0] != '\0';
}

static unsigned
read_counters(const void *context, struct weft_counter *counters, unsigned capacity)
{
	const struct resumer_set *set = context;
	struct weft_counter ours[] = { { "absent_ns", .is_level = true },
				       { "backlog_messages", .is_level = true },
				       { "backlog_bytes", .is_level = true },
				       { "arena_bytes", .is_level = true } };
	const struct resumer *resumer;

	LIST_FOREACH(resumer, &set->all, entry) {
		if (resumer->in_outage || !resumer->connected)
			ours[0].value =
				MAX(ours[0].value, stage_now_ns(set->stage) - resumer->outage_ns);
		ours[1].value += unconfirmed(resumer);
		ours[2].value += journal_used_bytes(&resumer->journal);
		ours[3].value += set->journal_bytes;
	}
	memcpy(counters, ours, MIN(COUNT_OF(ours), capacity) * sizeof(*ours));
	return COUNT_OF(ours);
}

int
resumer_set_start(struct resumer_set *set, struct error_text *problem)
{
	char name[WEFT_NAME_MAX + 1];

	snprintf(name, sizeof(name), "%s", set->to);
	if (weft_worker_publish(set->stage->worker, "peer", name, read_counters, set))
		return error_text_set(problem, "%s", weft_last_error());
	return 0;
}

void
resumer_note_change(struct resumer *resumer)
{
	if (!resumer->is_active)
		LIST_INSERT_HEAD(&resumer->set->active, resumer, active_entry);
	resumer->is_active = true;
}

static void
deactivate(struct resumer *resumer)
{
	if (resumer->is_active)
		LIST_REMOVE(resumer, active_entry);
	resumer->is_active = false;
}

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
	resumer->outage_ns = resumer->progress_ns = resumer->attempt_ns = stage_now_ns(set->stage);
	LIST_INSERT_HEAD(&set->all, resumer, entry);
	resumer_note_change(resumer);
	return resumer;
}

static void
destroy(struct resumer *resumer)
{
	deactivate(resumer);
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

	if (has_given_up(resumer) && !resumer->saves_rest)
		return 0;
	if (!resumer->is_active)
		resumer->progress_ns = stage_now_ns(set->stage);
	resumer_note_change(resumer);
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
	return resumer->confirmed;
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
	} else if (resumer->in_outage) {
		stage_note(set->stage, "%s: connected", set->to);
	}
	resumer->connected = true;
	resumer->ever_connected = true;
	resumer->last_failure.text[0] = '\0';
}

static void
give_up(struct resumer *resumer, const char *verdict, bool saves_rest)
{
	error_text_set(&resumer->verdict, "%s", verdict);
	resumer->saves_rest = saves_rest;
	if (resumer->attempt)
		resumer->set->abort(resumer->attempt, verdict);
}

static void
note_progress(struct resumer *resumer)
{
	resumer->in_outage = false;
	resumer->progress_ns = stage_now_ns(resumer->set->stage);
}

static bool
take_receipts(struct resumer *resumer, uint64_t consumed)
{
	if (resumer->attempt_start + consumed <= resumer->confirmed)
		return false;
	journal_forget(&resumer->journal, resumer->attempt_start + consumed);
	resumer->confirmed = resumer->journal.oldest.number;
	resumer->retry_after_ns = 0;
	note_progress(resumer);
	return true;
}

static void
retry_later(struct resumer *resumer, const char *failure)
{
	struct resumer_set *set = resumer->set;

	if (!resumer->in_outage)
		resumer->outage_ns =
			resumer->connected ? stage_now_ns(set->stage) : resumer->attempt_ns;
	resumer->in_outage = true;
	if (strcmp(resumer->last_failure.text, failure) != 0)
		stage_note(set->stage, "%s: %s; trying again", set->to, failure);
	error_text_set(&resumer->last_failure, "%s", failure);
	resumer->retry_after_ns = MIN(MAX(2 * resumer->retry_after_ns, RETRY_MIN_NS), RETRY_MAX_NS);
}

void
resumer_answered(struct stream *attempt)
{
	struct resumer *resumer = attempt->from_state;

	if (!attempt->failed) {
		conclude(resumer, NULL);
		return;
	}
	resumer->attempt = NULL;
	if (resumer->connected)
		resumer->sent_end = MAX(resumer->sent_end, resumer->journal.cursor.number);
	take_receipts(resumer, attempt->consumed);
	journal_rewind(&resumer->journal);
	if (!has_given_up(resumer) && attempt->may_be_retried)
		retry_later(resumer, attempt->failure.text);
	else if (!has_given_up(resumer))
		give_up(resumer, attempt->failure.text, false);
	resumer->connected = false;
	resumer_note_change(resumer);
}

static void
begin_attempt(struct resumer *resumer)
{
	struct origin origin = resumer->stream->origin;

	origin.life = DATA_TRANSIENT;
	origin.cargo.wants_receipts = true;
	origin.cargo.retried |= resumer->ever_connected;
	origin.cargo.resumed |= resumer->confirmed > 0;
	resumer->attempt_start = resumer->confirmed;
	resumer->attempt_ns = stage_now_ns(resumer->set->stage);
	resumer->attempt = stream_open_within(resumer->set->stage, &origin, resumer);
	if (!resumer->attempt)
		give_up(resumer, "out of memory", false);
}

static bool
feed_attempt(struct resumer *resumer)
{
	const struct stream *stream = resumer->stream;
	struct journal *journal = &resumer->journal;
	struct stream *attempt = resumer->attempt;
	struct message messages[BATCH_MAX];
	bool busy = take_receipts(resumer, stream_consumed(attempt));

	stream_set_drops(attempt, stream->drops);

	unsigned taken = stream_push(attempt, messages, journal_peek(journal, messages, BATCH_MAX));

	journal_advance(journal, taken);
	/* A failure is passed on only after the last receipt, since none follows it. */
	if (stream->ended && !attempt->ended &&
	    (stream->failed ? resumer->confirmed : journal->cursor.number) == journal->end.number) {
		stream_end(attempt, stream_failure(stream));
		return true;
	}
	if (resumer->connected && !stream->ended && unconfirmed(resumer) == 0) {
		note_progress(resumer);
		deactivate(resumer);
	}
	return busy || taken;
}

/* Returns whether it has given up. */
static bool
check_deadlines(struct resumer *resumer)
{
	const struct resumer_set *set = resumer->set;
	struct stage *stage = set->stage;

	if (set->stopped_ns &&
	    stage_time_has_come(stage,
				MAX(set->stopped_ns, resumer->progress_ns) +
					(resumer->connected ? STOP_RECEIPT_NS : STOP_CONNECT_NS))) {
		give_up(resumer, "the sender was stopped", true);
	} else if (resumer->connected ||
		   (!resumer->in_outage &&
		    !stage_time_has_come(stage, resumer->attempt_ns + FIRST_CONNECT_NS))) {
		return false;
	} else if (resumer->stream->failed) {
		give_up(resumer, stream_failure(resumer->stream), true);
	} else if (stage_time_has_come(stage, resumer->outage_ns + set->patience_ns)) {
		give_up(resumer,
			stage_error(
				stage,
				"%s: gave up after %s with %" PRIu64 " messages unconfirmed: %s",
				set->to, quantity_format(QUANTITY_DURATION, set->patience_ns).text,
				unconfirmed(resumer),
				resumer->last_failure.text[0] ? resumer->last_failure.text
							      : "no answer"),
			true);
		/* The source ends, and what it has already read joins the backlog. */
		stage_break(stage, resumer->verdict.text);
	}
	return has_given_up(resumer);
}

static bool
save(struct resumer *resumer)
{
	const struct resumer_set *set = resumer->set;
	const struct journal *journal = &resumer->journal;
	const char *failure = resumer->verdict.text;
	bool busy = backlog_take(&resumer->backlog, resumer->stream, &resumer->journal);

	if (journal->cursor.number != journal->end.number ||
	    (resumer->saves_rest && !resumer->stream->ended) ||
	    !backlog_close(&resumer->backlog, set->stage))
		return busy;
	/* A stop is no failure if it leaves nothing unconfirmed. */
	if (resumer->saves_rest && !stage_has_failed(set->stage))
		failure = unconfirmed(resumer) == 0
				  ? NULL
				  : stage_error(set->stage,
						"%s: stopped with %" PRIu64 " messages unconfirmed",
						set->to, unconfirmed(resumer));
	conclude(resumer, failure);
	return true;
}

static bool
advance(struct resumer *resumer)
{
	if (has_given_up(resumer))
		return !resumer->attempt && save(resumer);
	if (resumer->attempt && resumer->attempt->answered)
		return false;

	bool busy = resumer->attempt && feed_attempt(resumer);

	if (!resumer->is_active || check_deadlines(resumer) || resumer->attempt ||
	    !stage_time_has_come(resumer->set->stage,
				 resumer->attempt_ns + resumer->retry_after_ns))
		return busy;
	begin_attempt(resumer);
	return true;
}

bool
resumer_set_poll(struct resumer_set *set)
{
	bool busy = false;

	if (!set->stopped_ns && stage_is_stopping(set->stage))
		set->stopped_ns = stage_now_ns(set->stage);
	for (struct resumer *resumer = LIST_FIRST(&set->active), *next; resumer; resumer = next) {
		next = LIST_NEXT(resumer, active_entry);
		busy |= advance(resumer);
	}
	return busy;
}

void
resumer_set_close(struct resumer_set *set)
{
	for (struct resumer *resumer = LIST_FIRST(&set->all), *next; resumer; resumer = next) {
		struct journal *journal = &resumer->journal;

		next = LIST_NEXT(resumer, entry);
		journal_rewind(journal);
		while (journal->cursor.number != journal->end.number ||
		       !backlog_close(&resumer->backlog, set->stage))
			if (!backlog_take(&resumer->backlog, resumer->stream, journal))
				usleep(1000);
		destroy(resumer);
	}
}
