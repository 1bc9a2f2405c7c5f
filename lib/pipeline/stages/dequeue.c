#include <string.h>

#include "pipeline/fifo/named_fifo.h"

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
	struct named_fifo *named_fifo;
	bool half_taken; /* the first of the oldest payload's two pieces has been */
	bool ended;
	LIST_HEAD(, fifo_stream) awaiting_receipts;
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
	dequeue->named_fifo = stage_fifo(stage, stage->plan->input_fifo);
	return 0;
}

static struct record
record_of(const struct weft_fifo_payload *payload)
{
	struct record record;

	memcpy(&record, payload->metadata, sizeof(record));
	return record;
}

/* The writer may free the stream at any moment after its release. */
static void
release_if_done(struct fifo_stream *fifo_stream)
{
	if (fifo_stream->end_seen && !fifo_stream->downstream)
		completions_add(fifo_stream->completions, &fifo_stream->on_release);
}

static void
answer(struct fifo_stream *fifo_stream, const char *failure)
{
	if (failure)
		error_text_set(&fifo_stream->answer_failure, "%s", failure);
	fifo_stream->downstream = NULL;
	atomic_store(&fifo_stream->answered, true);
	completions_add(fifo_stream->completions, &fifo_stream->on_answer);
	release_if_done(fifo_stream);
}

static void
take_control(struct stage *stage, struct record record)
{
	struct fifo_stream *fifo_stream = record.fifo_stream;
	const char *failure = fifo_stream->end_failure.text;

	if (record.kind == RECORD_OPEN) {
		fifo_stream->downstream = stream_open(stage, &fifo_stream->origin, fifo_stream);
		if (!fifo_stream->downstream)
			answer(fifo_stream, "out of memory");
		return;
	}
	if (record.kind == RECORD_DROPS) {
		if (fifo_stream->downstream)
			stream_set_drops(fifo_stream->downstream,
					 (struct drops){ atomic_load(&fifo_stream->lost),
							 atomic_load(&fifo_stream->allowed) });
		return;
	}
	fifo_stream->end_seen = true;
	if (fifo_stream->downstream)
		stream_end(fifo_stream->downstream, failure[0] ? failure : NULL);
	else
		release_if_done(fifo_stream);
}

/* Offers the run of one stream's data that `payloads` starts with. Returns how many are done. */
static unsigned
take_data(struct dequeue *dequeue, const struct weft_fifo_payload *payloads, unsigned count)
{
	struct fifo_stream *fifo_stream = record_of(payloads).fifo_stream;
	struct message messages[BATCH_MAX];
	unsigned message_count = 0;

	for (unsigned i = 0; i < count; i++) {
		const struct iovec *spans = payloads[i].spans;
		struct record record = record_of(&payloads[i]);
		struct message message = { spans[0].iov_base, (uint32_t)spans[0].iov_len,
					   record.offset, record.total, record.priority };

		if (record.fifo_stream != fifo_stream || record.kind != RECORD_DATA)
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

	taken += fifo_stream->downstream ? stream_push(fifo_stream->downstream, messages + taken,
						       message_count - taken)
					 : message_count - taken;
	while (taken && taken >= 1u + (payloads[done].spans[1].iov_len != 0))
		taken -= 1u + (payloads[done++].spans[1].iov_len != 0);
	dequeue->half_taken = taken;
	if (fifo_stream->downstream && fifo_stream->origin.stream_format.wants_receipts &&
	    !fifo_stream->awaits_receipt) {
		fifo_stream->awaits_receipt = true;
		LIST_INSERT_HEAD(&dequeue->awaiting_receipts, fifo_stream, receipts_entry);
	}
	return done;
}

static void
end(struct stage *stage)
{
	struct dequeue *dequeue = stage->state;

	/* A writer may have failed with no stream open to carry the news. */
	if (atomic_load(&dequeue->named_fifo->writer_failed) && !stage_has_failed(stage))
		stage_error(stage, "a writer of the FIFO \"%s\" has failed",
			    stage->plan->input_fifo->name);
	dequeue->ended = true;
	stage_unref(stage);
}

static void
pass_receipts(struct dequeue *dequeue)
{
	for (struct fifo_stream *fifo_stream = LIST_FIRST(&dequeue->awaiting_receipts), *next;
	     fifo_stream; fifo_stream = next) {
		uint64_t consumed = stream_consumed(fifo_stream->downstream);

		next = LIST_NEXT(fifo_stream, receipts_entry);
		fifo_stream->awaits_receipt = consumed < fifo_stream->downstream->taken;
		if (!fifo_stream->awaits_receipt)
			LIST_REMOVE(fifo_stream, receipts_entry);
		if (consumed !=
		    atomic_load_explicit(&fifo_stream->consumed, memory_order_relaxed)) {
			atomic_store(&fifo_stream->consumed, consumed);
			wakeup_signal(fifo_stream->completions->wakeup);
		}
	}
}

static bool
dequeue_poll(struct stage *stage)
{
	struct dequeue *dequeue = stage->state;
	struct named_fifo *named_fifo = dequeue->named_fifo;
	struct weft_fifo_payload payloads[PAYLOADS_MAX];
	unsigned count = (unsigned)weft_fifo_peek_burst(named_fifo->fifo, payloads, PAYLOADS_MAX);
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
		weft_fifo_release(named_fifo->fifo, done);
		if (atomic_exchange(&named_fifo->room_wanted, false))
			named_fifo_wake_writers(named_fifo);
	}

	pass_receipts(dequeue);
	/* A writer finishes only after its last record has been read. */
	if (count == 0 && !dequeue->ended && atomic_load(&named_fifo->unfinished_writers) == 0)
		end(stage);
	return done > 0;
}

/*
 * A dequeue ends when its writers do. On a signal they end by themselves, and on a failure it tells
 * them to.
 */
static void
dequeue_stop(struct stage *stage, enum stop_cause cause)
{
	struct named_fifo *named_fifo = ((struct dequeue *)stage->state)->named_fifo;

	if (cause != STOP_FAILURE)
		return;
	error_text_set(&named_fifo->breakage, "%s", stage_breakage(stage));
	atomic_store(&named_fifo->broken, true);
	named_fifo_wake_writers(named_fifo);
}

static void
dequeue_answered(struct stage *stage, struct stream *stream)
{
	struct fifo_stream *fifo_stream = stream->from_state;

	(void)stage;
	if (fifo_stream->awaits_receipt)
		LIST_REMOVE(fifo_stream, receipts_entry);
	answer(fifo_stream, stream_failure(stream));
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
