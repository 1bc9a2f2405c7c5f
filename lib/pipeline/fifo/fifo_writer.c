#include "pipeline/fifo/fifo_writer.h"

/* Several pieces fit at once, so that the reader works on one while the next is written. */
#define PIECES_PER_FIFO 4

void
fifo_writer_open(struct fifo_writer *fifo_writer, struct named_fifo *named_fifo,
		 const struct origin *origin, bool all_or_none)
{
	fifo_writer->named_fifo = named_fifo;
	fifo_writer->piece_bytes = (uint32_t)(weft_fifo_payload_limit(named_fifo->fifo) /
					      (all_or_none ? 1 : PIECES_PER_FIFO));
	fifo_writer->fifo_stream.origin = *origin;
	fifo_writer->fifo_stream.origin.life = DATA_TRANSIENT;
	fifo_writer->fifo_stream.origin.reply_path = NULL;
}

static void
fill_payload(struct weft_fifo_payload *payload, struct fifo_writer *fifo_writer,
	     enum record_kind kind, const struct message *message)
{
	struct record record = { &fifo_writer->fifo_stream, message->offset, message->total,
				 message->priority, kind };

	*payload = (struct weft_fifo_payload){ .spans[0] = { (void *)message->data,
							     message->length } };
	memcpy(payload->metadata, &record, sizeof(record));
}

/* Returns how many there was room for. */
static unsigned
put_burst(struct named_fifo *named_fifo, const struct weft_fifo_payload *payloads, unsigned count)
{
	int taken = weft_fifo_put_burst(named_fifo->fifo, payloads, count);

	/* Tries again after asking for a wakeup, as the reader may have just made room. */
	if (taken <= 0 && !atomic_load(&named_fifo->room_wanted)) {
		atomic_exchange(&named_fifo->room_wanted, true);
		taken = weft_fifo_put_burst(named_fifo->fifo, payloads, count);
	}
	if (taken <= 0)
		return 0;
	wakeup_signal(named_fifo->reader_wakeup);
	return (unsigned)taken;
}

static bool
put_one(struct fifo_writer *fifo_writer, enum record_kind kind, const struct message *message)
{
	struct weft_fifo_payload payload;

	fill_payload(&payload, fifo_writer, kind, message);
	return put_burst(fifo_writer->named_fifo, &payload, 1) == 1;
}

bool
fifo_writer_catch_up(struct fifo_writer *fifo_writer)
{
	const struct message nothing = { 0 };

	if (!fifo_writer->open_sent &&
	    !(fifo_writer->open_sent = put_one(fifo_writer, RECORD_OPEN, &nothing)))
		return false;
	if (fifo_writer->drops_owed &&
	    (fifo_writer->drops_owed = !put_one(fifo_writer, RECORD_DROPS, &nothing)))
		return false;
	if (fifo_writer->ended && !fifo_writer->end_sent)
		fifo_writer->end_sent = put_one(fifo_writer, RECORD_END, &nothing);
	return fifo_writer->ended == fifo_writer->end_sent;
}

/* Returns 1 once the last piece is in. */
static unsigned
put_in_pieces(struct fifo_writer *fifo_writer, const struct message *message)
{
	while (fifo_writer->cut_bytes < message->length) {
		struct message piece = *message;

		piece.data = (const char *)message->data + fifo_writer->cut_bytes;
		piece.offset += fifo_writer->cut_bytes;
		piece.length =
			MIN(message->length - fifo_writer->cut_bytes, fifo_writer->piece_bytes);
		if (!put_one(fifo_writer, RECORD_DATA, &piece))
			return 0;
		fifo_writer->cut_bytes += piece.length;
	}
	fifo_writer->cut_bytes = 0;
	return 1;
}

/* Puts in the short messages that `messages` starts with. Returns how many. */
static unsigned
put_short(struct fifo_writer *fifo_writer, const struct message *messages, unsigned count)
{
	struct weft_fifo_payload payloads[BATCH_MAX];
	unsigned length = 0;

	do
		fill_payload(&payloads[length], fifo_writer, RECORD_DATA, &messages[length]);
	while (++length < count && messages[length].length <= fifo_writer->piece_bytes);
	return put_burst(fifo_writer->named_fifo, payloads, length);
}

unsigned
fifo_writer_put(struct fifo_writer *fifo_writer, const struct message *messages, unsigned count)
{
	unsigned taken = 0;

	if (fifo_writer->ended || !fifo_writer_catch_up(fifo_writer))
		return 0;
	for (unsigned put = 1; put && taken < count; taken += put)
		put = messages[taken].length > fifo_writer->piece_bytes
			      ? put_in_pieces(fifo_writer, &messages[taken])
			      : put_short(fifo_writer, &messages[taken], count - taken);
	if (fifo_writer->fifo_stream.origin.stream_format.wants_receipts)
		for (unsigned i = 0; i < taken; i++)
			fifo_writer->messages += message_ends(&messages[i]);
	return taken;
}

void
fifo_writer_set_drops(struct fifo_writer *fifo_writer, struct drops drops)
{
	if (fifo_writer->ended)
		return;
	atomic_store(&fifo_writer->fifo_stream.lost, drops.lost);
	atomic_store(&fifo_writer->fifo_stream.allowed, drops.allowed);
	fifo_writer->drops_owed = true;
}

void
fifo_writer_end(struct fifo_writer *fifo_writer, const char *failure)
{
	if (failure && !fifo_writer->ended)
		error_text_set(&fifo_writer->fifo_stream.end_failure, "%s", failure);
	fifo_writer->ended = true;
}
