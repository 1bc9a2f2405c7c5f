/* What the raw carriers have in common. */
#ifndef PERF_RAW_H
#define PERF_RAW_H

#include "app/perf/carriers/carrier.h"
#include "app/perf/carriers/udp.h"

#define RAW_BURST 32u
#define RAW_DATAGRAM_BYTES 1472u /* over IPv4, at Weft's default MTU */

/* Between two hosts any message may be lost, so each needs a word that says which it is. */
#define RAW_REMOTE_MIN_BYTES 8u

struct raw {
	struct carrier carrier;
	const struct test_context *test;
	struct traffic *traffic;
	struct message_sequence sequence; /* one for the windows of all endpoints together */
	bool receives;

	/* The long message that is going out, and the one that is coming in. */
	uint8_t *unsent;
	uint32_t unsent_bytes;
	uint32_t inbox_count;
	uint32_t inbox_index;
	uint32_t arrived_bytes;

	/*
	 * Of the `filled` frames or batches that are ready, the link has accepted the first
	 * `taken`.
	 */
	unsigned filled;
	unsigned taken;

	union udp_address peer; /* of a remote end */
};

/* A zeroed carrier of `bytes` that starts with a struct raw. NULL after a failure. */
void *raw_allocate(size_t bytes, const struct carrier_ops *ops, const struct test_context *test,
		   struct traffic *traffic);

void raw_start(struct carrier *carrier, uint64_t now_ns);
bool raw_settled(struct carrier *carrier);
void raw_free(struct carrier *carrier);

/*
 * The three steps in which the raw carriers differ. `receive` may leave up to RAW_BURST received
 * mbufs in `spent` and return their number, for `flush` to reuse.
 */
struct rte_mbuf;
typedef unsigned raw_receive_step(struct raw *raw, struct rte_mbuf **spent);
typedef void raw_fill_step(struct raw *raw);
typedef void raw_flush_step(struct raw *raw, struct rte_mbuf **spent, unsigned spent_count);

/* One turn of any raw carrier. The steps are constants, so inlining leaves no indirect call. */
static ALWAYS_INLINE void
raw_turn(struct carrier *carrier, raw_receive_step *receive, raw_fill_step *fill,
	 raw_flush_step *flush)
{
	struct raw *raw = (struct raw *)carrier;
	struct rte_mbuf *spent[RAW_BURST];
	unsigned spent_count = raw->receives ? receive(raw, spent) : 0;

	if (raw->filled == 0)
		fill(raw);
	flush(raw, spent, spent_count);
}

/* Counts the next message as sent and returns it, or returns NULL if none is due. */
static inline uint8_t *
raw_next_message(struct raw *raw)
{
	if (raw->sequence.due == 0 || !raw->traffic->sending)
		return NULL;

	uint8_t *message = payload_at(&raw->traffic->payload, raw->sequence.send_position);

	sequence_sent(&raw->sequence, raw->traffic, 1);
	return message;
}

/* Makes the next message the unsent one, if one is due. */
static inline bool
raw_begin_message(struct raw *raw)
{
	if (raw->sequence.due == 0 || !raw->traffic->sending)
		return false;
	raw->unsent = raw_next_message(raw);
	raw->unsent_bytes = raw->traffic->payload.size_bytes;
	return true;
}

static inline uint8_t *
raw_take_bytes(struct raw *raw, uint32_t length)
{
	raw->unsent += length;
	raw->unsent_bytes -= length;
	return raw->unsent - length;
}

static inline void
raw_next_inbox(struct raw *raw)
{
	if (++raw->inbox_index == raw->inbox_count)
		raw->inbox_index = 0;
}

/* Checks and counts a long message, once all of it is in the inbox. */
static inline void
raw_message_arrived(struct raw *raw, bool intact)
{
	uint8_t *inbox = traffic_inbox(raw->traffic, raw->inbox_index);

	sequence_received(&raw->sequence, raw->traffic, inbox, inbox, raw->arrived_bytes, intact);
	raw->arrived_bytes = 0;
	raw_next_inbox(raw);
}

/* Between two hosts */

uint32_t raw_remote_datagram_bytes(const struct raw *raw);

/* Drops what losses left unfinished in the last slice. */
void raw_forget_losses(struct raw *raw);

/* Checks and counts a message that fits one datagram. */
static inline void
raw_datagram_arrived(struct raw *raw, uint8_t *inbox, const uint8_t *data, uint32_t length)
{
	uint32_t size_bytes = raw->traffic->payload.size_bytes;

	if (length != (size_bytes > RAW_REMOTE_MIN_BYTES ? size_bytes : RAW_REMOTE_MIN_BYTES)) {
		raw->traffic->tally.wrong++;
		return;
	}
	raw->sequence.receive_position = payload_position_of(data);
	sequence_received(&raw->sequence, raw->traffic, inbox, data, size_bytes, true);
}

/* Counts bytes of longer messages, and a message whenever there are enough for one. */
static inline void
raw_bytes_arrived(struct raw *raw, uint32_t length)
{
	uint32_t size_bytes = raw->traffic->payload.size_bytes;

	for (raw->arrived_bytes += length; raw->arrived_bytes >= size_bytes;
	     raw->arrived_bytes -= size_bytes) {
		sequence_react(&raw->sequence, raw->traffic);
		raw_next_inbox(raw);
	}
}

#endif
