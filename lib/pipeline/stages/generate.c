#include <stdlib.h>
#include <sys/param.h>

#include "pipeline/plan/plan.h"
#include "pipeline/stages/shared/pattern.h"

/* Keeps a turn of the loop short when the next stage takes all that it is offered. */
#define BATCH_BYTES MIB

struct generate_options {
	uint64_t size;
	uint64_t count;
	uint64_t duration_ns;
};

static const struct option_spec generate_options[] = {
	{ "size", OPTION_SIZE, offsetof(struct generate_options, size), .fallback = "64",
	  .max = WEFT_MESSAGE_LIMIT_DEFAULT, .help = "the length of each message" },
	{ "count", OPTION_COUNT, offsetof(struct generate_options, count),
	  .help = "end after this many messages (default no limit)" },
	{ "duration", OPTION_DURATION, offsetof(struct generate_options, duration_ns),
	  .help = "end after this long (default no limit)" },
	{ 0 },
};

struct generate {
	uint8_t *pattern;
	struct stream *stream;
	bool began;
	bool stopped;
	uint64_t end_ns;
	uint64_t left;
	uint32_t start;
	unsigned batch_limit;
	unsigned batch; /* small while the next stage is slow, so that an end comes promptly */
	unsigned refused;
};

static int
generate_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	const struct generate_options *options = stage->options;

	(void)problem;
	traffic->message_bytes_max = (uint32_t)options->size;
	traffic->contents = CONTENT_BIT(CONTENT_MESSAGES);
	return 0;
}

static int
generate_start(struct stage *stage, struct error_text *problem)
{
	const struct generate_options *options = stage->options;
	struct generate *generate = stage->state;

	generate->left = options->count;
	generate->batch = 1;
	generate->batch_limit = (unsigned)MIN(BATCH_BYTES / (options->size + 1) + 1, BATCH_MAX);
	generate->pattern = pattern_create(options->size);
	return generate->pattern ? 0 : error_text_set(problem, "out of memory");
}

static bool
push_batch(struct generate *generate, uint32_t size)
{
	unsigned count = generate->refused ? generate->refused
					   : (unsigned)MIN(generate->batch, generate->left);
	struct message messages[BATCH_MAX];
	uint32_t start = generate->start;

	if (count == 0)
		return false;
	for (unsigned i = 0; i < count; i++) {
		messages[i] = (struct message){ generate->pattern + start, size, 0, size };
		start = pattern_next_start(start, size);
	}

	unsigned taken = stream_push(generate->stream, messages, count);

	if (taken < count)
		start = (uint32_t)((const uint8_t *)messages[taken].data - generate->pattern);
	generate->start = start;
	generate->left -= taken;
	if (!generate->refused)
		generate->batch =
			MIN(taken == count ? 2 * count : MAX(count / 2, 1), generate->batch_limit);
	generate->refused = count - taken;
	return taken > 0;
}

static bool
generate_poll(struct stage *stage)
{
	const struct generate_options *options = stage->options;
	struct generate *generate = stage->state;

	if (!generate->began) {
		struct origin origin = stage_origin(stage, DATA_CONSTANT);

		generate->began = true;
		generate->end_ns = options->duration_ns == OPTION_UNSET
					   ? UINT64_MAX
					   : stage_now_ns(stage) + options->duration_ns;
		generate->stream = stream_open(stage, &origin, NULL);
		stage_unref(stage);
	}
	if (!generate->stream)
		return false;
	if (generate->refused ||
	    (generate->left && !generate->stopped && !stage_time_has_come(stage, generate->end_ns)))
		return push_batch(generate, (uint32_t)options->size);
	stream_end(generate->stream, NULL);
	generate->stream = NULL;
	return true;
}

static void
generate_stop(struct stage *stage, enum stop_cause cause)
{
	struct generate *generate = stage->state;

	(void)cause;
	generate->stopped = true;
}

static void
generate_answered(struct stage *stage, struct stream *stream)
{
	struct generate *generate = stage->state;

	(void)stream;
	generate->stream = NULL;
}

static void
generate_close(struct stage *stage)
{
	struct generate *generate = stage->state;

	free(generate->pattern);
}

const struct stage_type generate_stage = {
	.name = "generate",
	.help = "a source of messages for verify to check, as fast as they are taken",
	.roles = STAGE_SOURCE,
	.options = generate_options,
	.options_bytes = sizeof(struct generate_options),
	.state_bytes = sizeof(struct generate),
	.check = generate_check,
	.start = generate_start,
	.close = generate_close,
	.poll = generate_poll,
	.stop = generate_stop,
	.answered = generate_answered,
};
