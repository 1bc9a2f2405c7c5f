#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "pipeline/remote/backlog.h"
#include "pipeline/remote/connection.h"
#include "pipeline/remote/reconnect.h"
#include "support/units.h"

/* From the start of one attempt to that of the next. It doubles while they bring no receipt. */
#define RETRY_MIN_NS (200 * MS_NS)
#define RETRY_MAX_NS (2 * SECOND_NS)

/* Until then a first connect is no outage, however short `reconnect_for` is. */
#define FIRST_CONNECT_NS SECOND_NS

/* After a signal, the wait for a connection. Once connected, each receipt gets STOP_WAIT_NS. */
#define STOP_CONNECT_NS (300 * MS_NS)

struct reconnect {
	struct reconnect_set *set;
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

	/* These are set once the sender has given up. */
	struct error_text verdict;
	bool saves_rest; /* of the stream, and not only what the journal has */
	struct backlog backlog;

	bool is_active;
	LIST_ENTRY(reconnect) entry;
	LIST_ENTRY(reconnect) active_entry;
};

static uint64_t
unconfirmed(const struct reconnect *reconnect)
{
	return reconnect->journal.end.number - reconnect->confirmed;
}

static bool
has_given_up(const struct reconnect *reconnect)
{
	return reconnect->verdict.text[0] != '\0';
}

static unsigned
read_counters(const void *context, struct weft_counter *counters, unsigned capacity)
{
	const struct reconnect_set *set = context;
	struct weft_counter ours[] = { { "absent_ns", .is_level = true },
				       { "backlog_messages", .is_level = true },
				       { "backlog_bytes", .is_level = true },
				       { "arena_bytes", .is_level = true } };
	const struct reconnect *reconnect;

	LIST_FOREACH(reconnect, &set->all, entry) {
		if (reconnect->in_outage || !reconnect->connected)
			ours[0].value =
				MAX(ours[0].value, stage_now_ns(set->stage) - reconnect->outage_ns);
		ours[1].value += unconfirmed(reconnect);
		ours[2].value += journal_used_bytes(&reconnect->journal);
		ours[3].value += set->journal_bytes;
	}
	memcpy(counters, ours, MIN(COUNT_OF(ours), capacity) * sizeof(*ours));
	return COUNT_OF(ours);
}

int
reconnect_set_start(struct reconnect_set *set, struct error_text *problem)
{
	char name[WEFT_NAME_MAX + 1];

	snprintf(name, sizeof(name), "%s", set->to);
	if (weft_worker_publish(set->stage->worker, "peer", name, read_counters, set))
		return error_text_set(problem, "%s", weft_last_error());
	return 0;
}

void
reconnect_note_change(struct reconnect *reconnect)
{
	if (!reconnect->is_active)
		LIST_INSERT_HEAD(&reconnect->set->active, reconnect, active_entry);
	reconnect->is_active = true;
}

static void
deactivate(struct reconnect *reconnect)
{
	if (reconnect->is_active)
		LIST_REMOVE(reconnect, active_entry);
	reconnect->is_active = false;
}

struct reconnect *
reconnect_create(struct reconnect_set *set, struct stream *stream)
{
	struct reconnect *reconnect = calloc(1, sizeof(*reconnect));

	if (!reconnect || journal_init(&reconnect->journal, set->journal_bytes)) {
		free(reconnect);
		stream_answer(stream, stage_error(set->stage, "out of memory"));
		return NULL;
	}
	reconnect->set = set;
	reconnect->stream = stream;
	reconnect->outage_ns = reconnect->progress_ns = reconnect->attempt_ns =
		stage_now_ns(set->stage);
	LIST_INSERT_HEAD(&set->all, reconnect, entry);
	reconnect_note_change(reconnect);
	return reconnect;
}

static void
destroy(struct reconnect *reconnect)
{
	deactivate(reconnect);
	LIST_REMOVE(reconnect, entry);
	journal_destroy(&reconnect->journal);
	free(reconnect);
}

static void
conclude(struct reconnect *reconnect, const char *failure)
{
	stream_answer(reconnect->stream, failure);
	destroy(reconnect);
}

unsigned
reconnect_push(struct reconnect *reconnect, const struct message *messages, unsigned count)
{
	struct reconnect_set *set = reconnect->set;
	unsigned taken = 0;

	if (has_given_up(reconnect) && !reconnect->saves_rest)
		return 0;
	if (!reconnect->is_active)
		reconnect->progress_ns = stage_now_ns(set->stage);
	reconnect_note_change(reconnect);
	while (taken < count && journal_append(&reconnect->journal, &messages[taken]))
		taken++;
	if (taken == 0 && (uint64_t)messages->length + WEFT_ARENA_OVERHEAD > set->journal_bytes)
		stream_end(reconnect->stream,
			   stage_error(set->stage,
				       "a message of %" PRIu32
				       " bytes does not fit the arena of %s",
				       messages->length,
				       quantity_format(QUANTITY_SIZE, set->journal_bytes).text));
	return taken;
}

uint64_t
reconnect_consumed(const struct reconnect *reconnect)
{
	return reconnect->confirmed;
}

void
reconnect_note_connected(struct stream *attempt)
{
	struct reconnect *reconnect = attempt->from_state;
	struct reconnect_set *set = reconnect->set;
	uint64_t repeats = reconnect->sent_end - MIN(reconnect->attempt_start, reconnect->sent_end);

	if (reconnect->ever_connected) {
		set->reconnects++;
		set->possible_repeats += repeats;
		stage_note(set->stage,
			   "%s: reconnected, and resuming at message %" PRIu64 "; %" PRIu64
			   " may be repeats",
			   set->to, reconnect->attempt_start + 1, repeats);
	} else {
		stage_event(set->stage, EVENT_ROUTINE, "%s: connected", set->to);
	}
	reconnect->connected = true;
	reconnect->ever_connected = true;
	reconnect->last_failure.text[0] = '\0';
}

static void
give_up(struct reconnect *reconnect, const char *verdict, bool saves_rest)
{
	error_text_set(&reconnect->verdict, "%s", verdict);
	reconnect->saves_rest = saves_rest;
	if (reconnect->attempt)
		reconnect->set->abort(reconnect->attempt, verdict);
}

static void
note_progress(struct reconnect *reconnect)
{
	reconnect->in_outage = false;
	reconnect->progress_ns = stage_now_ns(reconnect->set->stage);
}

static bool
take_receipts(struct reconnect *reconnect, uint64_t consumed)
{
	if (reconnect->attempt_start + consumed <= reconnect->confirmed)
		return false;
	journal_forget(&reconnect->journal, reconnect->attempt_start + consumed);
	reconnect->confirmed = reconnect->journal.oldest.number;
	reconnect->retry_after_ns = 0;
	note_progress(reconnect);
	return true;
}

static void
retry_later(struct reconnect *reconnect, const char *failure)
{
	struct reconnect_set *set = reconnect->set;

	if (!reconnect->in_outage)
		reconnect->outage_ns =
			reconnect->connected ? stage_now_ns(set->stage) : reconnect->attempt_ns;
	reconnect->in_outage = true;
	if (strcmp(reconnect->last_failure.text, failure) != 0)
		stage_note(set->stage, "%s: %s; trying again", set->to, failure);
	error_text_set(&reconnect->last_failure, "%s", failure);
	reconnect->retry_after_ns =
		MIN(MAX(2 * reconnect->retry_after_ns, RETRY_MIN_NS), RETRY_MAX_NS);
}

void
reconnect_answered(struct stream *attempt)
{
	struct reconnect *reconnect = attempt->from_state;

	if (!attempt->failed) {
		conclude(reconnect, NULL);
		return;
	}
	reconnect->attempt = NULL;
	if (reconnect->connected)
		reconnect->sent_end = MAX(reconnect->sent_end, reconnect->journal.cursor.number);
	take_receipts(reconnect, attempt->consumed);
	journal_rewind(&reconnect->journal);
	if (!has_given_up(reconnect) && attempt->may_be_retried)
		retry_later(reconnect, attempt->failure.text);
	else if (!has_given_up(reconnect))
		give_up(reconnect, attempt->failure.text, false);
	reconnect->connected = false;
	reconnect_note_change(reconnect);
}

static void
begin_attempt(struct reconnect *reconnect)
{
	struct origin origin = reconnect->stream->origin;

	origin.life = DATA_TRANSIENT;
	origin.stream_format.wants_receipts = true;
	origin.stream_format.retried |= reconnect->ever_connected;
	origin.stream_format.resumed |= reconnect->confirmed > 0;
	reconnect->attempt_start = reconnect->confirmed;
	reconnect->attempt_ns = stage_now_ns(reconnect->set->stage);
	reconnect->attempt = stream_open_within(reconnect->set->stage, &origin, reconnect);
	if (!reconnect->attempt)
		give_up(reconnect, "out of memory", false);
}

static bool
feed_attempt(struct reconnect *reconnect)
{
	const struct stream *stream = reconnect->stream;
	struct journal *journal = &reconnect->journal;
	struct stream *attempt = reconnect->attempt;
	struct message messages[BATCH_MAX];
	bool busy = take_receipts(reconnect, stream_consumed(attempt));

	stream_set_drops(attempt, stream->drops);

	unsigned taken = stream_push(attempt, messages, journal_peek(journal, messages, BATCH_MAX));

	journal_advance(journal, taken);
	/* A failure is passed on only after the last receipt, since none follows it. */
	if (stream->ended && !attempt->ended &&
	    (stream->failed ? reconnect->confirmed : journal->cursor.number) ==
		    journal->end.number) {
		stream_end(attempt, stream_failure(stream));
		return true;
	}
	if (reconnect->connected && !stream->ended && unconfirmed(reconnect) == 0) {
		note_progress(reconnect);
		deactivate(reconnect);
	}
	return busy || taken;
}

/* Gives up if a signal or `reconnect_for` calls for that, and returns whether it has. */
static bool
check_deadlines(struct reconnect *reconnect)
{
	const struct reconnect_set *set = reconnect->set;
	struct stage *stage = set->stage;

	if (set->stopped_ns &&
	    stage_time_has_come(stage,
				MAX(set->stopped_ns, reconnect->progress_ns) +
					(reconnect->connected ? STOP_WAIT_NS : STOP_CONNECT_NS))) {
		give_up(reconnect, "the sender was stopped", true);
	} else if (reconnect->connected ||
		   (!reconnect->in_outage &&
		    !stage_time_has_come(stage, reconnect->attempt_ns + FIRST_CONNECT_NS))) {
		return false;
	} else if (reconnect->stream->failed) {
		give_up(reconnect, stream_failure(reconnect->stream), true);
	} else if (stage_time_has_come(stage, reconnect->outage_ns + set->reconnect_for_ns)) {
		give_up(reconnect,
			stage_error(stage,
				    "%s: gave up after %s with %" PRIu64
				    " messages unconfirmed: %s",
				    set->to,
				    quantity_format(QUANTITY_DURATION, set->reconnect_for_ns).text,
				    unconfirmed(reconnect),
				    reconnect->last_failure.text[0] ? reconnect->last_failure.text
								    : "no answer"),
			true);
		/* The source ends, and what it has already read joins the backlog. */
		stage_break(stage, reconnect->verdict.text);
	}
	return has_given_up(reconnect);
}

static bool
save(struct reconnect *reconnect)
{
	const struct reconnect_set *set = reconnect->set;
	const struct journal *journal = &reconnect->journal;
	const char *failure = reconnect->verdict.text;
	bool busy = backlog_take(&reconnect->backlog, reconnect->stream, &reconnect->journal);

	if (journal->cursor.number != journal->end.number ||
	    (reconnect->saves_rest && !reconnect->stream->ended) ||
	    !backlog_close(&reconnect->backlog, set->stage))
		return busy;
	/* A stop is no failure if it leaves nothing unconfirmed. */
	if (reconnect->saves_rest && !stage_has_failed(set->stage))
		failure = unconfirmed(reconnect) == 0
				  ? NULL
				  : stage_error(set->stage,
						"%s: stopped with %" PRIu64 " messages unconfirmed",
						set->to, unconfirmed(reconnect));
	conclude(reconnect, failure);
	return true;
}

static bool
advance(struct reconnect *reconnect)
{
	if (has_given_up(reconnect))
		return !reconnect->attempt && save(reconnect);
	if (reconnect->attempt && reconnect->attempt->answered)
		return false;

	bool busy = reconnect->attempt && feed_attempt(reconnect);

	if (!reconnect->is_active || check_deadlines(reconnect) || reconnect->attempt ||
	    !stage_time_has_come(reconnect->set->stage,
				 reconnect->attempt_ns + reconnect->retry_after_ns) ||
	    !lookup_refresh(reconnect->set->lookup))
		return busy;
	begin_attempt(reconnect);
	return true;
}

bool
reconnect_set_poll(struct reconnect_set *set)
{
	bool busy = false;

	if (!set->stopped_ns && stage_is_stopping(set->stage))
		set->stopped_ns = stage_now_ns(set->stage);
	for (struct reconnect *reconnect = LIST_FIRST(&set->active), *next; reconnect;
	     reconnect = next) {
		next = LIST_NEXT(reconnect, active_entry);
		busy |= advance(reconnect);
	}
	return busy;
}

void
reconnect_set_close(struct reconnect_set *set)
{
	for (struct reconnect *reconnect = LIST_FIRST(&set->all), *next; reconnect;
	     reconnect = next) {
		struct journal *journal = &reconnect->journal;

		next = LIST_NEXT(reconnect, entry);
		journal_rewind(journal);
		while (journal->cursor.number != journal->end.number ||
		       !backlog_close(&reconnect->backlog, set->stage))
			if (!backlog_take(&reconnect->backlog, reconnect->stream, journal))
				usleep(1000);
		destroy(reconnect);
	}
}
