/*
 * A token bucket. A message passes when the bucket holds its length, or is full, and may leave it
 * in debt: so one that is larger than the burst passes too, and those after it pay.
 */
#include "pipeline/stages/shared/relay.h"
#include "pipeline/wait_queue.h"
#include "support/units.h"

#define OVERSLEEP_NS MS_NS

struct limit_options {
	uint64_t rate;
	uint64_t burst_bytes;
};

static const struct option_spec limit_options[] = {
	{ "rate", OPTION_RATE, offsetof(struct limit_options, rate), .required = true, .min = 1,
	  .help = "the sustained rate of payload, shared by all senders" },
	{ "burst", OPTION_SIZE, offsetof(struct limit_options, burst_bytes), .fallback = "64KiB",
	  .min = 1, .max = 64 * GIB, .help = "how much may pass at once after a pause" },
	{ 0 },
};

struct limit {
	double tokens; /* bytes */
	uint64_t filled_ns;
	struct wait_queue waiting; /* for tokens, so that senders take turns */
};

static int
limit_start(struct stage *stage, struct error_text *problem)
{
	const struct limit_options *options = stage->options;
	struct limit *limit = stage->state;

	(void)problem;
	limit->tokens = (double)options->burst_bytes;
	limit->filled_ns = stage_now_ns(stage);
	return 0;
}

/* An empty message costs a byte, or any number of them would pass at once. */
static double
cost(const struct stream *stream, const struct message *message)
{
	return MAX(stream_payload(stream, message).length, 1);
}

static unsigned
limit_push(struct stage *stage, struct stream *stream, const struct message *messages,
	   unsigned count)
{
	const struct limit_options *options = stage->options;
	const double bytes_per_ns = (double)options->rate / 8 / SECOND_NS;
	const double burst = (double)options->burst_bytes;
	struct limit *limit = stage->state;
	uint64_t now_ns = stage_now_ns(stage);
	unsigned affordable = 0;

	if (!wait_queue_admits(&limit->waiting, stream))
		return 0;

	/*
	 * What came due while the loop overslept is not lost to a bucket that was being waited on.
	 */
	double ceiling = stream->wait_queue ? burst + bytes_per_ns * OVERSLEEP_NS : burst;

	limit->tokens = MIN(limit->tokens + (double)(now_ns - limit->filled_ns) * bytes_per_ns,
			    MAX(ceiling, limit->tokens));
	limit->filled_ns = now_ns;

	double tokens = limit->tokens;

	while (affordable < count && tokens >= MIN(cost(stream, &messages[affordable]), burst))
		tokens -= cost(stream, &messages[affordable++]);

	unsigned taken = stream_push(relay_onward(stream), messages, affordable);

	for (unsigned i = 0; i < taken; i++)
		limit->tokens -= cost(stream, &messages[i]);
	if (affordable)
		wait_queue_leave(stream);
	if (taken == affordable && taken < count) {
		double lacking = MIN(cost(stream, &messages[taken]), burst) - limit->tokens;

		wait_queue_join(&limit->waiting, stream);
		stage_time_has_come(stage, now_ns + 1 + (uint64_t)(lacking / bytes_per_ns));
	}
	return taken;
}

const struct stage_type limit_stage = {
	.name = "limit",
	.help = "a middle stage that holds messages to a rate, and drops none",
	.roles = STAGE_MIDDLE,
	.options = limit_options,
	.options_bytes = sizeof(struct limit_options),
	.state_bytes = sizeof(struct limit),
	.stream_state_bytes = sizeof(struct relay),
	.start = limit_start,
	.open = relay_open,
	.push = limit_push,
	.end = relay_end,
	.dropped = relay_dropped,
	.consumed = relay_consumed,
	.wants_whole = stage_next_wants_whole,
	.answered = relay_answered,
};
