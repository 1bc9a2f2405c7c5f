#include <inttypes.h>
#include <stdlib.h>

#include "pipeline/stage.h"
#include "pipeline/stages/shared/pattern.h"
#include "pipeline/stages/shared/relay.h"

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
	struct relay relay;
	uint64_t number; /* of the next message to check */
	uint32_t start; /* its place in the pattern */
	unsigned checked_ahead; /* checked, but not yet taken by the next stage */
};

static int
verify_start(struct stage *stage, struct error_text *problem)
{
	struct verify *verify = stage->state;

	verify->pattern = pattern_create(PATTERN_PERIOD);
	return verify->pattern ? 0 : error_text_set(problem, "out of memory");
}

static void
reject(struct stage *stage, struct stream *stream, const struct error_text *problem)
{
	struct verify *verify = stage->state;

	verify->errors++;
	relay_conclude(stream,
		       stage_error(stage, "from %s: %s", stream->origin.sender, problem->text));
}

static int
check_messages(const struct stage *stage, const struct stream *stream,
	       const struct message *messages, unsigned count, struct error_text *problem)
{
	const uint64_t size = ((const struct verify_options *)stage->options)->size;
	const uint8_t *pattern = ((const struct verify *)stage->state)->pattern;
	struct sender *sender = stream->to_state;
	uint64_t number = sender->number;
	uint32_t start = sender->start;

	for (const struct message *message = messages; message < messages + count; message++) {
		const struct message payload = stream_payload(stream, message);
		size_t matched = pattern_match(pattern, start + payload.offset, payload.data,
					       payload.length);

		if (matched < payload.length)
			return error_text_set(problem,
					      "message %" PRIu64
					      " is out of sequence or damaged, at byte %zu",
					      number, payload.offset + matched);
		if (size != OPTION_UNSET && payload.total != size)
			return error_text_set(
				problem, "message %" PRIu64 " has %" PRIu32 " bytes, not %" PRIu64,
				number, payload.total, size);
		if (message_ends(message)) {
			start = pattern_next_start(start, payload.total);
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
	struct error_text problem;

	if (sender->relay.onward && sender->relay.onward->failed)
		return 0;
	if (count > sender->checked_ahead) {
		if (check_messages(stage, stream, messages + sender->checked_ahead,
				   count - sender->checked_ahead, &problem)) {
			reject(stage, stream, &problem);
			return 0;
		}
		sender->checked_ahead = count;
	}

	unsigned taken =
		sender->relay.onward ? stream_push(sender->relay.onward, messages, count) : count;

	sender->checked_ahead -= taken;
	return taken;
}

static void
verify_end(struct stage *stage, struct stream *stream)
{
	const struct verify_options *options = stage->options;
	const struct sender *sender = stream->to_state;
	struct error_text problem;

	if (sender->relay.onward && sender->relay.onward->failed)
		return;
	if (stream->failed || options->count == OPTION_UNSET || options->count == sender->number) {
		relay_conclude(stream, stream_failure(stream));
		return;
	}
	error_text_set(&problem, "%" PRIu64 " messages came, not %" PRIu64, sender->number,
		       options->count);
	reject(stage, stream, &problem);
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
	.open = relay_open,
	.push = verify_push,
	.end = verify_end,
	.wants_whole = stage_next_wants_whole,
	.dropped = relay_dropped,
	.consumed = relay_consumed,
	.answered = relay_answered,
	.counters = verify_counters,
};
