#include <errno.h>
#include <stdlib.h>

#include "pipeline/plan/plan.h"
#include "pipeline/stages/shared/custom.h"
#include "pipeline/stages/shared/relay.h"
#include "support/sized.h"
#include "support/units.h"

#define RETRY_NS MS_NS

/* The stage is given nothing more while so much of what it emitted waits. */
#define EMITTED_MAX_BYTES (256 * KIB)

struct sender {
	struct relay relay;
	struct stream *stream; /* NULL in a source */
	char *emitted; /* each message after its length */
	size_t emitted_bytes;
	size_t passed_bytes;
	size_t capacity;
	enum {
		SENDER_OPEN,
		SENDER_ENDING,
		SENDER_FLUSHING,
		SENDER_DONE
	} step;
	bool is_active;
	LIST_ENTRY(sender) entry;
	LIST_ENTRY(sender) active_entry;
};

struct weft_stage {
	const struct weft_stage_type *type;
	void *state;
	LIST_HEAD(, sender) senders;
	LIST_HEAD(, sender) active; /* those that have work for the next poll */
	struct sender source;
	bool stopped;
	struct error_text failure;

	/* During a call that may emit. */
	struct sender *sender;
	struct envelope envelope;
	uint32_t cut_bytes; /* that the packet in hand lacks of its original */
};

int
weft_stage_fail(struct weft_stage *stage, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	error_text_vset(&stage->failure, format, arguments);
	va_end(arguments);
	return -ECANCELED;
}

int
weft_stage_emit(struct weft_stage *stage, const void *data, size_t length)
{
	struct sender *sender = stage->sender;

	if (!sender || !sender->relay.onward)
		return -EINVAL;

	uint32_t envelope_bytes =
		stream_format_envelope_bytes(&sender->relay.onward->origin.stream_format);

	if (length > WEFT_MESSAGE_LIMIT_DEFAULT - envelope_bytes)
		return -EMSGSIZE;

	uint32_t total = envelope_bytes + (uint32_t)length;
	size_t needed = sender->emitted_bytes + sizeof(total) + total;

	if (needed > sender->capacity) {
		char *larger = realloc(sender->emitted, MAX(needed, 2 * sender->capacity));

		if (!larger)
			return -ENOMEM;
		sender->emitted = larger;
		sender->capacity = MAX(needed, 2 * sender->capacity);
	}

	char *at = mempcpy(sender->emitted + sender->emitted_bytes, &total, sizeof(total));

	stage->envelope.original_bytes = (uint32_t)length + stage->cut_bytes;
	if (envelope_bytes)
		envelope_write(at, stage->envelope);
	if (length)
		memcpy(at + envelope_bytes, data, length);
	sender->emitted_bytes = needed;
	return 0;
}

/* Returns whether the next stage took any. */
static bool
pass_emitted(struct sender *sender)
{
	size_t before = sender->passed_bytes;

	while (sender->passed_bytes < sender->emitted_bytes) {
		struct message messages[BATCH_MAX];
		size_t offset = sender->passed_bytes;
		unsigned count = 0;
		uint32_t length;

		for (; count < BATCH_MAX && offset < sender->emitted_bytes;
		     offset += sizeof(length) + length) {
			memcpy(&length, sender->emitted + offset, sizeof(length));
			messages[count++] =
				(struct message){ sender->emitted + offset + sizeof(length), length,
						  0, length };
		}

		unsigned taken = stream_push(sender->relay.onward, messages, count);

		for (unsigned i = 0; i < taken; i++)
			sender->passed_bytes += sizeof(length) + messages[i].length;
		if (taken < count)
			return sender->passed_bytes != before;
	}

	bool any = sender->emitted_bytes != 0;

	sender->emitted_bytes = sender->passed_bytes = 0;
	return any;
}

static const char *
reason(const struct weft_stage *custom, int error)
{
	return custom->failure.text[0] ? custom->failure.text : strerror(-error);
}

static void
activate(struct weft_stage *custom, struct sender *sender)
{
	if (sender->is_active || sender->step == SENDER_DONE)
		return;
	sender->is_active = true;
	LIST_INSERT_HEAD(&custom->active, sender, active_entry);
}

static void
deactivate(struct sender *sender)
{
	if (sender->is_active)
		LIST_REMOVE(sender, active_entry);
	sender->is_active = false;
}

static void
let_go(struct sender *sender)
{
	deactivate(sender);
	LIST_REMOVE(sender, entry);
	free(sender->emitted);
	sender->emitted = NULL;
	sender->emitted_bytes = sender->passed_bytes = 0;
	sender->step = SENDER_DONE;
}

static void
conclude(struct sender *sender, const char *failure)
{
	let_go(sender);
	if (sender->stream)
		relay_conclude(sender->stream, failure);
	else
		stream_end(sender->relay.onward, failure);
}

/* Returns whether the call succeeded. */
static bool
judge(struct stage *stage, struct sender *sender, int result)
{
	struct weft_stage *custom = stage->state;

	custom->sender = NULL;
	if (result == -EAGAIN)
		stage_time_has_come(stage, stage_now_ns(stage) + RETRY_NS);
	else if (result < 0)
		conclude(sender, stage_error(stage, "%s", reason(custom, result)));
	custom->failure.text[0] = '\0';
	return result >= 0;
}

static int
custom_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	(void)problem;
	traffic->may_be_longer = true;
	if (stage->type->roles == STAGE_SOURCE)
		traffic->contents = CONTENT_BIT(CONTENT_MESSAGES);
	return 0;
}

static int
custom_start(struct stage *stage, struct error_text *problem)
{
	struct weft_stage *custom = stage->state;

	custom->type = &((const struct custom_type *)stage->type)->theirs;
	custom->state = stage->plan->options;

	int error = custom->type->start ? custom->type->start(custom, custom->state) : 0;

	return error < 0 ? error_text_set(problem, "%s", reason(custom, error)) : 0;
}

static void
custom_open(struct stage *stage, struct stream *stream)
{
	struct weft_stage *custom = stage->state;
	struct sender *sender = stream->to_state;
	struct origin origin = stream->origin;

	origin.life = DATA_TRANSIENT;
	if (stage->next && !(sender->relay.onward = stream_open(stage, &origin, stream))) {
		stream_answer(stream, "out of memory");
		return;
	}
	sender->stream = stream;
	LIST_INSERT_HEAD(&custom->senders, sender, entry);
}

static bool
take(struct stage *stage, struct stream *stream, const struct message *message)
{
	const struct message payload = stream_payload(stream, message);
	struct weft_stage *custom = stage->state;

	custom->sender = stream->to_state;
	custom->envelope = payload.data == message->data ? (struct envelope){ 0 }
							 : envelope_read(message->data);
	custom->cut_bytes = custom->envelope.original_bytes -
			    MIN(payload.length, custom->envelope.original_bytes);

	const struct weft_stage_message theirs = {
		payload.data,
		payload.length,
		stream->origin.sender,
		custom->envelope.time_ns,
		custom->envelope.original_bytes,
		stream->origin.stream_format.link_type,
	};

	return judge(stage, stream->to_state, custom->type->take(custom, custom->state, &theirs));
}

static unsigned
custom_push(struct stage *stage, struct stream *stream, const struct message *messages,
	    unsigned count)
{
	struct sender *sender = stream->to_state;
	unsigned taken = 0;

	while (taken < count && sender->step == SENDER_OPEN &&
	       sender->emitted_bytes < EMITTED_MAX_BYTES && take(stage, stream, &messages[taken]))
		taken++;
	pass_emitted(sender);
	if (sender->emitted_bytes)
		activate(stage->state, sender);
	return taken;
}

static void
custom_end(struct stage *stage, struct stream *stream)
{
	struct weft_stage *custom = stage->state;
	struct sender *sender = stream->to_state;

	if (sender->step == SENDER_OPEN)
		sender->step =
			custom->type->end && !stream->failed ? SENDER_ENDING : SENDER_FLUSHING;
	activate(custom, sender);
}

static void
produce(struct stage *stage, struct sender *sender)
{
	struct weft_stage *custom = stage->state;

	custom->sender = sender;

	int result =
		custom->stopped ? WEFT_STAGE_END : custom->type->produce(custom, custom->state);

	if (judge(stage, sender, result == 0 && !sender->emitted_bytes ? -EAGAIN : result) &&
	    result == WEFT_STAGE_END)
		sender->step = SENDER_FLUSHING;
}

static bool
advance(struct stage *stage, struct sender *sender)
{
	struct weft_stage *custom = stage->state;

	if (sender->step == SENDER_OPEN && !sender->stream && !sender->emitted_bytes)
		produce(stage, sender);
	if (sender->step == SENDER_ENDING && !sender->emitted_bytes) {
		custom->sender = sender;
		custom->cut_bytes = 0;
		if (judge(stage, sender,
			  custom->type->end(custom, custom->state, sender->stream->origin.sender)))
			sender->step = SENDER_FLUSHING;
	}

	bool busy = pass_emitted(sender);

	if (sender->emitted_bytes ? sender->relay.onward->parked
				  : sender->stream && sender->step == SENDER_OPEN)
		deactivate(sender);
	if (sender->step != SENDER_FLUSHING || sender->emitted_bytes)
		return busy;
	conclude(sender, sender->stream ? stream_failure(sender->stream) : NULL);
	return true;
}

static void
begin_source(struct stage *stage)
{
	struct origin origin = stage_origin(stage, DATA_TRANSIENT);
	struct weft_stage *custom = stage->state;

	custom->source.relay.onward = stream_open(stage, &origin, NULL);
	if (custom->source.relay.onward)
		LIST_INSERT_HEAD(&custom->senders, &custom->source, entry);
	else
		custom->source.step = SENDER_DONE;
	activate(custom, &custom->source);
	stage_unref(stage);
}

static bool
custom_poll(struct stage *stage)
{
	struct weft_stage *custom = stage->state;
	bool busy = false;

	if (custom->type->role == WEFT_SOURCE && custom->source.step == SENDER_OPEN &&
	    !custom->source.relay.onward)
		begin_source(stage);
	for (struct sender *sender = LIST_FIRST(&custom->active), *next; sender; sender = next) {
		next = LIST_NEXT(sender, active_entry);
		busy |= advance(stage, sender);
	}
	return busy;
}

static void
custom_stop(struct stage *stage, enum stop_cause cause)
{
	if (cause == STOP_SIGNAL)
		((struct weft_stage *)stage->state)->stopped = true;
}

static uint64_t
custom_consumed(struct stage *stage, struct stream *stream)
{
	const struct sender *sender = stream->to_state;

	return sender->emitted_bytes || sender->step == SENDER_DONE ? stream->consumed
								    : relay_consumed(stage, stream);
}

static struct sender *
sender_of(struct weft_stage *custom, const struct stream *onward)
{
	const struct stream *stream = onward->from_state;

	return stream ? stream->to_state : &custom->source;
}

static void
custom_woken(struct stage *stage, struct stream *onward)
{
	activate(stage->state, sender_of(stage->state, onward));
}

static void
custom_answered(struct stage *stage, struct stream *onward)
{
	struct sender *sender = sender_of(stage->state, onward);

	if (sender->step != SENDER_DONE)
		let_go(sender);
	if (onward->from_state)
		relay_answered(stage, onward);
}

static void
custom_close(struct stage *stage)
{
	struct weft_stage *custom = stage->state;

	while (!LIST_EMPTY(&custom->senders))
		let_go(LIST_FIRST(&custom->senders));
	if (custom->type->close)
		custom->type->close(custom->state);
}

static int
read_keys(struct custom_type *custom, struct error_text *problem)
{
	static const struct {
		enum option_type type;
		size_t bytes;
	} types[] = {
		[WEFT_KEY_COUNT] = { OPTION_COUNT, sizeof(uint64_t) },
		[WEFT_KEY_SIZE] = { OPTION_SIZE, sizeof(uint64_t) },
		[WEFT_KEY_DURATION] = { OPTION_DURATION, sizeof(uint64_t) },
		[WEFT_KEY_RATE] = { OPTION_RATE, sizeof(uint64_t) },
		[WEFT_KEY_FLAG] = { OPTION_FLAG, sizeof(bool) },
		[WEFT_KEY_TEXT] = { OPTION_TEXT, sizeof(char *) },
	};
	const struct weft_stage_type *theirs = &custom->theirs;

	for (size_t i = 0; theirs->keys && theirs->keys[i].name; i++) {
		const struct weft_stage_key *key = &theirs->keys[i];

		if (i == OPTIONS_MAX)
			return error_text_set(problem, "the stage \"%s\" has more than %d keys",
					      theirs->name, OPTIONS_MAX);
		if ((unsigned)key->type >= COUNT_OF(types) ||
		    key->offset + types[key->type].bytes > theirs->state_bytes)
			return error_text_set(problem,
					      "the key \"%s\" of the stage \"%s\" has an unknown "
					      "type, or lies outside its state",
					      key->name, theirs->name);
		custom->options[i] = (struct option_spec){
			key->name,
			types[key->type].type,
			key->offset,
			.required = !key->fallback,
			.fallback = key->fallback,
			.min = key->min,
			.max = key->max,
			.help = key->help ? key->help : "",
		};
	}
	return 0;
}

int
custom_type_init(struct custom_type *custom, const struct weft_stage_type *theirs,
		 struct error_text *problem)
{
	static const unsigned roles[] = {
		[WEFT_SOURCE] = STAGE_SOURCE, [WEFT_MIDDLE] = STAGE_MIDDLE, [WEFT_SINK] = STAGE_SINK
	};

	const char *cause = sized_read(&custom->theirs, sizeof(custom->theirs), theirs);

	if (cause)
		return error_text_set(problem, "in a stage's type, %s", cause);
	theirs = &custom->theirs;
	if (!theirs->name || theirs->role < WEFT_SOURCE || theirs->role > WEFT_SINK ||
	    (theirs->role == WEFT_SOURCE ? !theirs->produce : !theirs->take))
		return error_text_set(
			problem,
			"a stage needs a name, a role, and `produce` or `take` for that role");
	custom->type = (struct stage_type){
		.name = theirs->name,
		.help = theirs->help ? theirs->help : "",
		.roles = roles[theirs->role],
		.options = custom->options,
		.options_bytes = theirs->state_bytes,
		.state_bytes = sizeof(struct weft_stage),
		.stream_state_bytes = sizeof(struct sender),
		.check = custom_check,
		.start = custom_start,
		.close = custom_close,
		.poll = custom_poll,
		.stop = custom_stop,
		.open = custom_open,
		.push = custom_push,
		.end = custom_end,
		.dropped = relay_dropped,
		.consumed = custom_consumed,
		.wants_whole = stage_always,
		.answered = custom_answered,
		.woken = custom_woken,
	};
	return read_keys(custom, problem);
}
