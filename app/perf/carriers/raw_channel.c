/* The bare channel of a shm link: a record for each message, or for each part of a long one. */
#include "app/perf/carriers/raw.h"
#include "channel/channel.h"

#define PART_BYTES (16 * KIB - CHANNEL_LINE_BYTES)

/* Blocks go back after each burst, so a burst of parts is short. */
#define BURST_BYTES (8 * PART_BYTES)

static void
receive_part(struct raw *raw, const struct channel_record *record)
{
	uint32_t size_bytes = raw->traffic->payload.size_bytes;
	uint32_t length = MIN(size_bytes - raw->arrived_bytes, record->length);

	memcpy(traffic_inbox(raw->traffic, raw->inbox_index) + raw->arrived_bytes, record->data,
	       length);
	raw->arrived_bytes += length;
	if (raw->arrived_bytes == size_bytes)
		raw_message_arrived(raw, length == record->length);
}

static unsigned
receive(struct raw *raw, struct rte_mbuf **spent __rte_unused)
{
	struct channel *channel = raw->test->raw_channel;
	struct traffic *traffic = raw->traffic;
	struct channel_record record;

	traffic_begin_burst(traffic);
	for (unsigned count = 0, bytes = 0;
	     count < RAW_BURST && bytes < BURST_BYTES && channel_read(channel, &record);
	     count++, bytes += record.length) {
		if (traffic->inbox_stride_bytes)
			receive_part(raw, &record);
		else
			sequence_received(&raw->sequence, traffic, traffic_inbox(traffic, 0),
					  record.data, record.length, true);
	}
	channel_release(channel, 0);
	return 0;
}

/* Writes straight into the ring, so there is nothing left to flush. */
static void
fill(struct raw *raw)
{
	struct channel *channel = raw->test->raw_channel;

	for (unsigned count = 0, bytes = 0; count < RAW_BURST && bytes < BURST_BYTES; count++) {
		uint32_t length = MIN(raw->unsent_bytes ? raw->unsent_bytes
							: raw->traffic->payload.size_bytes,
				      PART_BYTES);

		if (!raw->unsent_bytes && (!raw->sequence.due || !raw->traffic->sending))
			return;

		uint8_t *at = channel_reserve(channel, length);

		if (!at || (!raw->unsent_bytes && !raw_begin_message(raw)))
			return;
		channel_copy(at, raw_take_bytes(raw, length), length);
		channel_commit(channel, length, 0);
		bytes += length;
	}
}

static void
flush(struct raw *raw __rte_unused, struct rte_mbuf **spent __rte_unused,
      unsigned spent_count __rte_unused)
{
}

static void
channel_turn(struct carrier *carrier)
{
	raw_turn(carrier, receive, fill, flush);
}

/* Weft has a channel of its own, and so leaves nothing to clear. */
static void
prepare(struct carrier *carrier __rte_unused)
{
}

static const struct carrier_ops raw_ops = {
	.prepare = prepare,
	.start = raw_start,
	.turn = channel_turn,
	.settled = raw_settled,
	.destroy = raw_free,
};

struct carrier *
raw_channel_create(const struct test_context *test, struct traffic *traffic)
{
	return raw_allocate(sizeof(struct raw), &raw_ops, test, traffic);
}
