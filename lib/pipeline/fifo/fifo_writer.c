#include "pipeline/fifo/fifo_writer.h"

/* Several pieces fit at once, so that the reader works on one while the next is written. */
#define PIECES_PER_FIFO 4

void
passage_open(struct passage *passage, struct channel *channel, const struct origin *origin,
	     bool all_or_none)
{
	passage->channel = channel;
	passage->piece_bytes = (uint32_t)(weft_fifo_payload_limit(channel->fifo) /
					  (all_or_none ? 1 : PIECES_PER_FIFO));
	passage->crossing.origin = *origin;
	passage->crossing.origin.life = DATA_TRANSIENT;
	passage->crossing.origin.connection = NULL;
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
put_one(struct passage *passage, enum record_kind kind, const struct message *message)
{
	struct weft_fifo_payload payload;

	fill_payload(&payload, passage, kind, message);
	return put_burst(passage->channel, &payload, 1) == 1;
}

bool
passage_catch_up(struct passage *passage)
{
	const struct message nothing = { 0 };

	if (!passage->open_sent && !(passage->open_sent = put_one(passage, RECORD_OPEN, &nothing)))
		return false;
	if (passage->drops_owed &&
	    (passage->drops_owed = !put_one(passage, RECORD_DROPS, &nothing)))
		return false;
	if (passage->ended && !passage->end_sent)
		passage->end_sent = put_one(passage, RECORD_END, &nothing);
	return passage->ended == passage->end_sent;
}

/* Returns 1 once the last piece is in. */
static unsigned
put_in_pieces(struct passage *passage, const struct message *message)
{
	while (passage->cut_bytes < message->length) {
		struct message piece = *message;

		piece.data = (const char *)message->data + passage->cut_bytes;
		piece.offset += passage->cut_bytes;
		piece.length = MIN(message->length - passage->cut_bytes, passage->piece_bytes);
		if (!put_one(passage, RECORD_DATA, &piece))
			return 0;
		passage->cut_bytes += piece.length;
	}
	passage->cut_bytes = 0;
	return 1;
}

/* Puts in the short messages that `messages` starts with. Returns how many. */
static unsigned
put_short(struct passage *passage, const struct message *messages, unsigned count)
{
	struct weft_fifo_payload payloads[BATCH_MAX];
	unsigned length = 0;

	do
		fill_payload(&payloads[length], passage, RECORD_DATA, &messages[length]);
	while (++length < count && messages[length].length <= passage->piece_bytes);
	return put_burst(passage->channel, payloads, length);
}

unsigned
passage_put(struct passage *passage, const struct message *messages, unsigned count)
{
	unsigned taken = 0;

	if (passage->ended || !passage_catch_up(passage))
		return 0;
	for (unsigned put = 1; put && taken < count; taken += put)
		put = messages[taken].length > passage->piece_bytes
			      ? put_in_pieces(passage, &messages[taken])
			      : put_short(passage, &messages[taken], count - taken);
	if (passage->crossing.origin.cargo.wants_receipts)
		for (unsigned i = 0; i < taken; i++)
			passage->messages += message_ends(&messages[i]);
	return taken;
}

void
passage_set_drops(struct passage *passage, struct drops drops)
{
	if (passage->ended)
		return;
	atomic_store(&passage->crossing.lost, drops.lost);
	atomic_store(&passage->crossing.allowed, drops.allowed);
	passage->drops_owed = true;
}

void
passage_end(struct passage *passage, const char *failure)
{
	if (failure && !passage->ended)
		error_text_set(&passage->crossing.end_failure, "%s", failure);
	passage->ended = true;
}
