#include <inttypes.h>
#include <stdlib.h>

#include "pipeline/pattern.h"
#include "pipeline/stage.h"

struct verify_options {
	uint64_t size;
	uint64_t count;
};

static const struct option_spec verify_options[] = {
	{ "size", OPTION_SIZE, offsetof(struct verify_options, size),
	  .max = WEFT_MESSAGE_LIMIT_DEFAULT,
	  .help = "the length that each message must have (default any)" },
	{ "count", OPTION_COUNT, offsetof(struct verify_options, count),
	  .help = "how many each sender must send (default any number)" },
	{ 0 },
};

struct verify {
	uint8_t *pattern;
	uint64_t errors;
};

struct sender {
	uint64_t number; /* of the next message to check */
	uint32_t start; /* its place in the pattern */
	unsigned checked_ahead; /* checked, but not yet taken by the next stage */
	struct stream *onward;
};

static int
verify_start(struct stage *stage, struct problem *problem)
{
	struct verify *verify = stage->state;

	verify->pattern = pattern_create(PATTERN_PERIOD);
	return verify->pattern ? 0 : problem_set(problem, "out of memory");
}

static void
verify_open(struct stage *stage, struct stream *stream)
{
	struct sender *sender = stream->to_state;
	struct origin origin = stream->origin;

	if (!stage->next)
		return;
	if (origin.life == DATA_LENT)
		origin.life = DATA_TRANSIENT;
	sender->onward = stream_open(stage, &origin, stream);
	if (!sender->onward)
		stream_answer(stream, "out of memory");
}

/* In the middle of a pipeline the stream is answered when the onward one is. */
static void
conclude(struct stream *stream, const char *failure)
{
	struct sender *sender = stream->to_state;

	if (sender->onward)
		stream_end(sender->onward, failure);
	else
		stream_answer(stream, failure);
}

static void
reject(struct stage *stage, struct stream *stream, const struct problem *problem)
{
	struct verify *verify = stage->state;

	verify->errors++;
	conclude(stream, stage_error(stage, "from %s: %s", stream->origin.sender, problem->text));
}

static int
check_messages(const struct stage *stage, struct sender *sender, const struct message *messages,
	       unsigned count, struct problem *problem)
{
	const uint64_t size = ((const struct verify_options *)stage->options)->size;
	const uint8_t *pattern = ((const struct verify *)stage->state)->pattern;
	uint64_t number = sender->number;
	uint32_t start = sender->start;

	for (const struct message *message = messages; message < messages + count; message++) {
		size_t matched = pattern_match(pattern, start + message->offset, message->data,
					       message->length);

		if (matched < message->length)
			return problem_set(problem,
					   "message %" PRIu64
					   " is out of sequence or damaged, at byte %zu",
					   number, message->offset + matched);
		if (size != OPTION_UNSET && message->total != size)
			return problem_set(
				problem, "message %" PRIu64 " has %" PRIu32 " bytes, not %" PRIu64,
				number, message->total, size);
		if (message_ends(message)) {
			start = pattern_next_start(start, message->total);
			number++;
		}
	}
	sender->number = number;
	sender->start = start;
	return 0;
}

static unsigned
verify_push(struct stage *stage, struct stream *stream, const struct message *messages,
	    unsigned count)
{
	struct sender *sender = stream->to_state;
	struct problem problem;

	if (sender->onward && sender->onward->failed)
		return 0;
	if (count > sender->checked_ahead) {
		if (check_messages(stage, sender, messages + sender->checked_ahead,
				   count - sender->checked_ahead, &problem)) {
			reject(stage, stream, &problem);
			return 0;
		}
		sender->checked_ahead = count;
	}

	unsigned taken = sender->onward ? stream_push(sender->onward, messages, count) : count;

	sender->checked_ahead -= taken;
	return taken;
}

static void
verify_end(struct stage *stage, struct stream *stream)
{
	const struct verify_options *options = stage->options;
	const struct sender *sender = stream->to_state;
	struct problem problem;

	if (sender->onward && sender->onward->failed)
		return;
	if (stream->failed || options->count == OPTION_UNSET || options->count == sender->number) {
		conclude(stream, stream_failure(stream));
		return;
	}
	problem_set(&problem, "%" PRIu64 " messages came, not %" PRIu64, sender->number,
		    options->count);
	reject(stage, stream, &problem);
}

static void
verify_answered(struct stage *stage, struct stream *onward)
{
	(void)stage;
	stream_answer(onward->from_state, stream_failure(onward));
}

static unsigned
verify_counters(const struct stage *stage, struct weft_counter *counters)
{
	const struct verify *verify = stage->state;

	counters[0] = (struct weft_counter){ "errors", verify->errors };
	return 1;
}

static void
verify_close(struct stage *stage)
{
	struct verify *verify = stage->state;

	free(verify->pattern);
}

const struct stage_type verify_stage = {
	.name = "verify",
	.help = "a sink or middle stage that checks each generate's sequence and content",
	.roles = STAGE_MIDDLE | STAGE_SINK,
	.options = verify_options,
	.options_bytes = sizeof(struct verify_options),
	.state_bytes = sizeof(struct verify),
	.stream_state_bytes = sizeof(struct sender),
	.start = verify_start,
	.close = verify_close,
	.open = verify_open,
	.push = verify_push,
	.end = verify_end,
	.wants_whole = stage_next_wants_whole,
	.answered = verify_answered,
	.counters = verify_counters,
};
