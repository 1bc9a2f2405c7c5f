#include <string.h>

#include "pipeline/run/run.h"

/* A payload that wraps around the FIFO's end is passed on as two pieces. */
#define PAYLOADS_MAX (BATCH_MAX / 2)

struct dequeue_options {
	const char *fifo;
	uint64_t size;
};

static const struct option_spec dequeue_options[] = {
	{ "fifo", OPTION_INPUT_FIFO, offsetof(struct dequeue_options, fifo), .required = true,
	  .help = "the name of the FIFO" },
	{ "size", OPTION_SIZE, offsetof(struct dequeue_options, size), .fallback = "4MiB",
	  .min = KIB, .max = GIB, .help = "how much it holds; longer messages pass in pieces" },
	{ 0 },
};

struct dequeue {
	struct channel *channel;
	bool half_taken; /* the first of the oldest payload's two pieces has been */
	bool ended;
	LIST_HEAD(, crossing) awaiting_receipts;
};

static int
dequeue_check(struct plan_stage *stage, struct traffic *traffic, struct error_text *problem)
{
	const struct dequeue_options *options = stage->options;

	(void)traffic;
	(void)problem;
	stage->input_fifo->bytes = options->size;
	stage->buffer_bytes = options->size;
	return 0;
}

static int
dequeue_start(struct stage *stage, struct error_text *problem)
{
	struct dequeue *dequeue = stage->state;

	(void)problem;
	dequeue->channel = stage_channel(stage, stage->plan->input_fifo);
	return 0;
}

static struct record
record_of(const struct weft_fifo_payload *payload)
{
	struct record record;

	memcpy(&record, payload->metadata, sizeof(record));
	return record;
}

/* Once it is released the crossing may be freed at any moment. */
static void
release_if_done(struct crossing *crossing)
{
	if (crossing->end_seen && !crossing->downstream)
		completions_add(crossing->completions, &crossing->on_release);
}

static void
answer(struct crossing *crossing, const char *failure)
{
	if (failure)
		error_text_set(&crossing->answer_failure, "%s", failure);
	crossing->downstream = NULL;
	atomic_store(&crossing->answered, true);
	completions_add(crossing->completions, &crossing->on_answer);
	release_if_done(crossing);
}

static void
take_control(struct stage *stage, struct record record)
{
	struct crossing *crossing = record.crossing;
	const char *failure = crossing->end_failure.text;

	if (record.kind == RECORD_OPEN) {
		crossing->downstream = stream_open(stage, &crossing->origin, crossing);
		if (!crossing->downstream)
			answer(crossing, "out of memory");
		return;
	}
	if (record.kind == RECORD_DROPS) {
		if (crossing->downstream)
			stream_set_drops(crossing->downstream,
					 (struct drops){ atomic_load(&crossing->lost),
							 atomic_load(&crossing->allowed) });
		return;
	}
	crossing->end_seen = true;
	if (crossing->downstream)
		stream_end(crossing->downstream, failure[0] ? failure : NULL);
	else
		release_if_done(crossing);
}

/* Offers the run of one stream's data that `payloads` starts with. Returns how many are done. */
static unsigned
take_data(struct dequeue *dequeue, const struct weft_fifo_payload *payloads, unsigned count)
{
	struct crossing *crossing = record_of(payloads).crossing;
	struct message messages[BATCH_MAX];
	unsigned message_count = 0;

	for (unsigned i = 0; i < count; i++) {
		const struct iovec *spans = payloads[i].spans;
		struct record record = record_of(&payloads[i]);
		struct message message = { spans[0].iov_base, (uint32_t)spans[0].iov_len,
					   record.offset, record.total, record.priority };

		if (record.crossing != crossing || record.kind != RECORD_DATA)
			break;
		messages[message_count++] = message;
		if (spans[1].iov_len)
			messages[message_count++] =
				(struct message){ spans[1].iov_base, (uint32_t)spans[1].iov_len,
						  record.offset + message.length, record.total,
						  record.priority };
	}

	unsigned taken = dequeue->half_taken;
	unsigned done = 0;

	taken += crossing->downstream ? stream_push(crossing->downstream, messages + taken,
						    message_count - taken)
				      : message_count - taken;
	while (taken && taken >= 1u + (payloads[done].spans[1].iov_len != 0))
		taken -= 1u + (payloads[done++].spans[1].iov_len != 0);
	dequeue->half_taken = taken;
	if (crossing->downstream && crossing->origin.cargo.wants_receipts &&
	    !crossing->awaits_receipt) {
		crossing->awaits_receipt = true;
		LIST_INSERT_HEAD(&dequeue->awaiting_receipts, crossing, receipts_entry);
	}
	return done;
}

static void
end(struct stage *stage)
{
	struct dequeue *dequeue = stage->state;

	/* A writer may have failed with no stream open to carry the news. */
	if (atomic_load(&dequeue->channel->writer_failed) && !stage_has_failed(stage))
		stage_error(stage, "a writer of the FIFO \"%s\" has failed",
			    stage->plan->input_fifo->name);
	dequeue->ended = true;
	stage_release(stage);
}

static void
pass_receipts(struct dequeue *dequeue)
{
	for (struct crossing *crossing = LIST_FIRST(&dequeue->awaiting_receipts), *next; crossing;
	     crossing = next) {
		uint64_t consumed = stream_consumed(crossing->downstream);

		next = LIST_NEXT(crossing, receipts_entry);
		crossing->awaits_receipt = consumed < crossing->downstream->taken;
		if (!crossing->awaits_receipt)
			LIST_REMOVE(crossing, receipts_entry);
		if (consumed != atomic_load_explicit(&crossing->consumed, memory_order_relaxed)) {
			atomic_store(&crossing->consumed, consumed);
			bell_ring(crossing->completions->bell);
		}
	}
}

static bool
dequeue_poll(struct stage *stage)
{
	struct dequeue *dequeue = stage->state;
	struct channel *channel = dequeue->channel;
	struct weft_fifo_payload payloads[PAYLOADS_MAX];
	unsigned count = (unsigned)weft_fifo_peek_burst(channel->fifo, payloads, PAYLOADS_MAX);
	unsigned done = 0;

	for (unsigned step = 1; step && done < count; done += step) {
		struct record record = record_of(&payloads[done]);

		if (record.kind == RECORD_DATA) {
			step = take_data(dequeue, &payloads[done], count - done);
		} else {
			take_control(stage, record);
			step = 1;
		}
	}
	if (done) {
		weft_fifo_release(channel->fifo, done);
		if (atomic_exchange(&channel->room_wanted, false))
			channel_wake_writers(channel);
	}

	pass_receipts(dequeue);
	/* A writer finishes only after its last record has been read. */
	if (count == 0 && !dequeue->ended && atomic_load(&channel->unfinished_writers) == 0)
		end(stage);
	return done > 0;
}

/*
 * It ends when its writers do: on a signal they end by themselves, and on a failure it tells them.
 */
static void
dequeue_stop(struct stage *stage, enum stop_cause cause)
{
	struct channel *channel = ((struct dequeue *)stage->state)->channel;

	if (cause != STOP_FAILURE)
		return;
	channel->breakage = stage->pipeline->breakage;
	atomic_store(&channel->broken, true);
	channel_wake_writers(channel);
}

static void
dequeue_answered(struct stage *stage, struct stream *stream)
{
	struct crossing *crossing = stream->from_state;

	(void)stage;
	if (crossing->awaits_receipt)
		LIST_REMOVE(crossing, receipts_entry);
	answer(crossing, stream_failure(stream));
}

const struct stage_type dequeue_stage = {
	.name = "dequeue",
	.help = "a source of what is enqueued to a FIFO",
	.roles = STAGE_SOURCE,
	.options = dequeue_options,
	.options_bytes = sizeof(struct dequeue_options),
	.state_bytes = sizeof(struct dequeue),
	.check = dequeue_check,
	.start = dequeue_start,
	.poll = dequeue_poll,
	.stop = dequeue_stop,
	.answered = dequeue_answered,
};
