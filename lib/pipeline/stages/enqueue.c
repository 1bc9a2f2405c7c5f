#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "pipeline/run.h"

/* Several pieces fit at once, so that the reader works on one while the next is written. */
#define PIECES_PER_FIFO 4

struct enqueue_options {
	const char *fifo;
};

static const struct option_spec enqueue_options[] = {
	{ "fifo", OPTION_OUTPUT_FIFO, offsetof(struct enqueue_options, fifo), .required = true,
	  .help = "the name of the FIFO" },
	{ 0 },
};

/* It outlives its stream, until the reader has let go of the crossing. */
struct passage {
	struct crossing crossing;
	struct stream *stream; /* NULL once answered */
	bool open_sent;
	bool ended;
	bool end_sent;
	uint32_t cut_bytes; /* how much of the message that was refused is already in the FIFO */
	LIST_ENTRY(passage) entry;
};

struct enqueue {
	struct channel *channel;
	uint32_t piece_bytes;
	unsigned news_seen;
	bool records_owed;
	LIST_HEAD(, passage) passages;
};

static int
enqueue_start(struct stage *stage, struct problem *problem)
{
	struct enqueue *enqueue = stage->state;

	(void)problem;
	enqueue->channel = stage_channel(stage, stage->plan->output_fifo);
	enqueue->channel->writer_bells[enqueue->channel->writer_count++] = stage_bell(stage);
	enqueue->piece_bytes =
		(uint32_t)(weft_fifo_payload_limit(enqueue->channel->fifo) / PIECES_PER_FIFO);
	return 0;
}

static void
fill_payload(struct weft_fifo_payload *payload, struct passage *passage, enum record_kind kind,
	     const struct message *message)
{
	struct record record = { &passage->crossing, message->offset, message->total,
				 message->priority, kind };

	*payload = (struct weft_fifo_payload){ .spans[0] = { (void *)message->data,
							     message->length } };
	memcpy(payload->metadata, &record, sizeof(record));
}

/* Returns how many there was room for. */
static unsigned
put_burst(struct channel *channel, const struct weft_fifo_payload *payloads, unsigned count)
{
	int taken = weft_fifo_put_burst(channel->fifo, payloads, count);

	/* Again after asking, as the reader may have made room just before. */
	if (taken <= 0 && !atomic_load(&channel->room_wanted)) {
		atomic_exchange(&channel->room_wanted, true);
		taken = weft_fifo_put_burst(channel->fifo, payloads, count);
	}
	if (taken <= 0)
		return 0;
	bell_ring(channel->reader_bell);
	return (unsigned)taken;
}

static bool
put_one(struct enqueue *enqueue, struct passage *passage, enum record_kind kind,
	const struct message *message)
{
	struct weft_fifo_payload payload;

	fill_payload(&payload, passage, kind, message);
	return put_burst(enqueue->channel, &payload, 1) == 1;
}

/* Returns whether the reader now knows all that it should. */
static bool
put_owed_records(struct enqueue *enqueue, struct passage *passage)
{
	const struct message nothing = { 0 };

	if (!passage->open_sent)
		passage->open_sent = put_one(enqueue, passage, RECORD_OPEN, &nothing);
	if (passage->open_sent && passage->ended && !passage->end_sent)
		passage->end_sent = put_one(enqueue, passage, RECORD_END, &nothing);
	return passage->open_sent && passage->ended == passage->end_sent;
}

static void
enqueue_open(struct stage *stage, struct stream *stream)
{
	struct enqueue *enqueue = stage->state;
	struct passage *passage = calloc(1, sizeof(*passage));

	if (!passage) {
		stream_answer(stream, stage_error(stage, "out of memory"));
		return;
	}
	passage->stream = stream;
	passage->crossing.origin = stream->origin;
	passage->crossing.origin.life = DATA_TRANSIENT;
	passage->crossing.origin.connection = NULL;
	*(struct passage **)stream->to_state = passage;
	LIST_INSERT_HEAD(&enqueue->passages, passage, entry);
	enqueue->records_owed = true;
	stage_hold(stage);
}

/* Returns 1 once the last piece is in. */
static unsigned
put_in_pieces(struct enqueue *enqueue, struct passage *passage, const struct message *message)
{
	while (passage->cut_bytes < message->length) {
		struct message piece = *message;

		piece.data = (const char *)message->data + passage->cut_bytes;
		piece.offset += passage->cut_bytes;
		piece.length = MIN(message->length - passage->cut_bytes, enqueue->piece_bytes);
		if (!put_one(enqueue, passage, RECORD_DATA, &piece))
			return 0;
		passage->cut_bytes += piece.length;
	}
	passage->cut_bytes = 0;
	return 1;
}

/* Puts in the short messages that `messages` starts with. Returns how many. */
static unsigned
put_short(struct enqueue *enqueue, struct passage *passage, const struct message *messages,
	  unsigned count)
{
	struct weft_fifo_payload payloads[BATCH_MAX];
	unsigned length = 0;

	do
		fill_payload(&payloads[length], passage, RECORD_DATA, &messages[length]);
	while (++length < count && messages[length].length <= enqueue->piece_bytes);

	return put_burst(enqueue->channel, payloads, length);
}

static unsigned
enqueue_push(struct stage *stage, struct stream *stream, const struct message *messages,
	     unsigned count)
{
	struct enqueue *enqueue = stage->state;
	struct passage *passage = *(struct passage **)stream->to_state;
	unsigned taken = 0;

	if (!put_owed_records(enqueue, passage))
		return 0;
	for (unsigned put = 1; put && taken < count; taken += put)
		put = messages[taken].length > enqueue->piece_bytes
			      ? put_in_pieces(enqueue, passage, &messages[taken])
			      : put_short(enqueue, passage, &messages[taken], count - taken);
	return taken;
}

static void
enqueue_end(struct stage *stage, struct stream *stream)
{
	struct enqueue *enqueue = stage->state;
	struct passage *passage = *(struct passage **)stream->to_state;

	if (stream->failed)
		passage->crossing.end_failure = stream->failure;
	passage->ended = true;
	enqueue->records_owed = true;
}

static void
advance(struct stage *stage, struct passage *passage)
{
	struct enqueue *enqueue = stage->state;
	struct crossing *crossing = &passage->crossing;
	bool released = atomic_load(&crossing->released);

	if (passage->stream && atomic_load(&crossing->answered)) {
		const char *failure = crossing->answer_failure.text;

		stream_answer(passage->stream, failure[0] ? failure : NULL);
		passage->stream = NULL;
		passage->ended = true;
	}
	if (released) {
		LIST_REMOVE(passage, entry);
		free(passage);
		stage_release(stage);
	} else if (!put_owed_records(enqueue, passage)) {
		enqueue->records_owed = true;
	}
}

static bool
enqueue_poll(struct stage *stage)
{
	struct enqueue *enqueue = stage->state;
	struct channel *channel = enqueue->channel;
	unsigned news = atomic_load_explicit(&channel->news, memory_order_acquire);
	bool has_news = news != enqueue->news_seen;

	if (!has_news && !enqueue->records_owed)
		return false;
	enqueue->news_seen = news;
	enqueue->records_owed = false;
	if (atomic_load(&channel->broken))
		stage_break(stage, channel->breakage.text);
	for (struct passage *passage = LIST_FIRST(&enqueue->passages), *next; passage;
	     passage = next) {
		next = LIST_NEXT(passage, entry);
		advance(stage, passage);
	}
	return has_news;
}

static void
enqueue_finish(struct stage *stage)
{
	struct enqueue *enqueue = stage->state;

	if (stage->pipeline->first_error.text[0])
		atomic_store(&enqueue->channel->writer_failed, true);
	atomic_fetch_sub(&enqueue->channel->unfinished_writers, 1);
}

static void
enqueue_close(struct stage *stage)
{
	struct enqueue *enqueue = stage->state;

	for (struct passage *passage = LIST_FIRST(&enqueue->passages), *next; passage;
	     passage = next) {
		next = LIST_NEXT(passage, entry);
		free(passage);
	}
}

const struct stage_type enqueue_stage = {
	.name = "enqueue",
	.help = "a sink that passes messages to the dequeue of a FIFO, on any lcore",
	.roles = STAGE_SINK,
	.options = enqueue_options,
	.options_bytes = sizeof(struct enqueue_options),
	.state_bytes = sizeof(struct enqueue),
	.stream_state_bytes = sizeof(struct passage *),
	.start = enqueue_start,
	.close = enqueue_close,
	.poll = enqueue_poll,
	.finish = enqueue_finish,
	.open = enqueue_open,
	.push = enqueue_push,
	.end = enqueue_end,
};
