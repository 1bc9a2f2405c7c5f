/* The packet formats of doc/protocol.md. */
#ifndef TRANSPORT_WIRE_WIRE_H
#define TRANSPORT_WIRE_WIRE_H

#include <stdbool.h>

#include "support/bytes.h"
#include "window/window.h"

#define WIRE_VERSION 1

#define WIRE_HEADER_BYTES 20
#define WIRE_TRAILER_BYTES 4
#define WIRE_ACK_BYTES 24
#define WIRE_RANGE_BYTES 4
#define WIRE_RANGES_MAX 127
#define WIRE_RANGES_SKIP 0x80 /* beside their count: lower ones are left out */
#define WIRE_HELLO_BYTES 44
#define WIRE_SENDER_BYTES 8 /* the index and token that start a hello in every version */
#define WIRE_COOKIE_BYTES 16
#define WIRE_LENGTH_BYTES 2 /* before each message of a WHOLE segment */
#define WIRE_TOTAL_BYTES 4 /* before a long message */
#define WIRE_STRIDE_MIN 1024
#define WIRE_PART_PREFIX_BYTES 4
#define WIRE_PART_BYTES 1152u
#define WIRE_MESSAGES_MAX 512 /* in a segment, so that the least credit covers any */

/* What a message, or a fragment of one, costs in credit beyond its bytes. */
#define WIRE_CHARGE_BYTES 64
#define WIRE_CREDIT_MIN (64u << 10)
#define WIRE_CREDIT_MAX (1u << 30)
#define WIRE_BEAT_NS (UINT64_C(1) << 21)
#define WIRE_TIMEOUT_MIN_MS 10
#define WIRE_TIMEOUT_MAX_MS 3600000

/* Counters start just below their wrap, so that a fault there shows in the first moments. */
#define WIRE_ORIGIN 0xfffffff0u
#define WIRE_CREDIT_ORIGIN 0xfffb0000u

enum wire_type {
	WIRE_WHOLE = 1,
	WIRE_FIRST,
	WIRE_MORE,
	WIRE_PART,
	WIRE_STATUS = 8,
	WIRE_RESET,
	WIRE_CHALLENGE,
	WIRE_RESPONSE,
	WIRE_CONNECT = 16,
	WIRE_COOKIE,
	WIRE_ACCEPT,
	WIRE_REFUSE,
	WIRE_UNKNOWN,
};

#define WIRE_FLAG_HIGH 0x01 /* the segment's priority */
#define WIRE_FLAG_ACK(priority) (0x02 << (priority))
#define WIRE_FLAG_STARVED 0x08 /* this segment leaves the flow without credit for a full one */
#define WIRE_FLAG_ASK 0x10 /* answer with a STATUS */
#define WIRE_FLAGS_KNOWN 0x1f

/* Offered and required on a link that has a key. */
#define WIRE_FEATURE_KEY 0x01

/* A flow may have WINDOW_SPAN segments outstanding, and not only WIRE_NARROW_SPAN. */
#define WIRE_FEATURE_WIDE 0x02
#define WIRE_NARROW_SPAN 32768u

/* CHALLENGE and RESPONSE may be sent, and the connection's addresses may change. */
#define WIRE_FEATURE_MIGRATION 0x04

/* A nonce fills the detail and sequence fields, so no packet is shorter than a CHALLENGE. */
#define WIRE_NONCE_MASK ((UINT64_C(1) << 48) - 1)

/* Offered only in shared memory: no CRC, cwnd, repairs or migration. See transport/lossless.h. */
#define WIRE_FEATURE_LOSSLESS 0x08

/* Every feature that this release offers. */
#define WIRE_FEATURES_KNOWN \
	(WIRE_FEATURE_KEY | WIRE_FEATURE_WIDE | WIRE_FEATURE_MIGRATION | WIRE_FEATURE_LOSSLESS)

/* In the detail of STATUS and RESET. A bit once set stays set. */
#define WIRE_END 0x01
#define WIRE_END_SEEN 0x02
#define WIRE_CONFIRM 0x04
#define WIRE_CONFIRM_SEEN 0x08

/* In the sequence field of RESET and REFUSE. */
enum wire_reason {
	WIRE_REASON_APPLICATION = 1,
	WIRE_REASON_ABANDONED,
	WIRE_REASON_SILENCE,
	WIRE_REASON_PROTOCOL,
	WIRE_REASON_MEMORY,
	WIRE_REASON_MESSAGE_LIMIT,
	WIRE_REASON_NO_LISTENER,
	WIRE_REASON_ENDPOINT_LIMIT,
	WIRE_REASON_VERSION,
	WIRE_REASON_FEATURES,
	WIRE_REASON_PARAMETERS,
	WIRE_REASON_STALLED,
	WIRE_REASON_NOT_ALLOWED,
	WIRE_REASON_KEY_WRONG,
	WIRE_REASON_KEY_NEEDED,
	WIRE_REASON_KEY_UNKNOWN,
};

struct wire_header {
	uint8_t type;
	uint8_t flags;
	uint16_t detail; /* WHOLE: messages. STATUS, RESET: closing bits. Handshake: version */
	uint32_t index; /* the receiver's */
	uint32_t token; /* the receiver's */
	uint32_t number;
	uint32_t sequence;
};

struct wire_ack {
	uint32_t next; /* every segment before it has arrived */
	uint32_t credit_limit;
	uint32_t consumed;
	uint32_t echo; /* the highest packet number that brought this flow a segment */
	uint16_t delay_us; /* since that packet was read */
	uint16_t wait_us; /* the longest that it may have waited to be read */
	uint8_t congested; /* packets marked by ECN */
	uint8_t beat;
	uint8_t duplicates;
	uint8_t range_count;
	bool skips_ranges;
	const uint8_t *ranges;
};

struct wire_part {
	uint16_t segment_bytes;
	uint8_t type; /* the segment's */
	uint8_t index;
};

struct wire_hello {
	uint32_t index; /* the sender's */
	uint32_t token; /* the sender's */
	uint32_t features_offered;
	uint32_t features_required;
	uint32_t channel;
	uint32_t message_limit_bytes;
	uint32_t timeout_ms;
	uint32_t credit_bytes;
	uint32_t packet_bytes;
	uint64_t tag;
};

/* A received packet. Nothing in it is to be believed until seal_verify() has passed. */
struct wire_packet {
	struct wire_header header;
	const uint8_t *start;
	const uint8_t *acks[2]; /* by priority, or NULL */
	const uint8_t *body;
	uint32_t body_bytes;
	bool verified; /* its CRC or its tag has already been checked */
};

static inline bool
wire_is_segment(unsigned type)
{
	return type >= WIRE_WHOLE && type <= WIRE_MORE;
}

static inline bool
wire_is_well_formed(const struct wire_header *header)
{
	if (header->type >= WIRE_CONNECT)
		return header->type <= WIRE_UNKNOWN && !header->flags;
	if (header->flags & ~WIRE_FLAGS_KNOWN)
		return false;
	if (wire_is_segment(header->type))
		return header->type != WIRE_WHOLE ||
		       (header->detail && header->detail <= WIRE_MESSAGES_MAX);
	return header->type == WIRE_PART ||
	       (header->type >= WIRE_STATUS && header->type <= WIRE_RESPONSE);
}

static inline uint64_t
wire_nonce(const struct wire_header *header)
{
	return (uint64_t)header->detail << 32 | header->sequence;
}

/* The number with this low half that is nearest to the highest so far. */
static inline uint64_t
wire_full_number(uint64_t highest, uint32_t number)
{
	return highest + (int32_t)(number - (uint32_t)highest);
}

static inline uint16_t
wire_microseconds(uint64_t duration_ns)
{
	if (duration_ns < 1000)
		return 0;
	return duration_ns < UINT16_MAX * UINT64_C(1000) ? duration_ns / 1000 : UINT16_MAX;
}

/* The credit that a segment takes. `messages` counts only for a WHOLE one. */
static inline uint32_t
wire_charge(unsigned type, uint32_t body_bytes, uint32_t messages)
{
	if (type == WIRE_WHOLE)
		return body_bytes + messages * (WIRE_CHARGE_BYTES - WIRE_LENGTH_BYTES);
	return body_bytes + WIRE_CHARGE_BYTES;
}

static inline uint8_t *
wire_write_header(uint8_t *at, const struct wire_header *header)
{
	/* In whole words: the checksum reads them at once, and would stall on narrower stores. */
	store64(at, header->type | header->flags << 8 | (uint32_t)header->detail << 16 |
			    (uint64_t)header->index << 32);
	store64(at + 8, header->token | (uint64_t)header->number << 32);
	store32(at + 16, header->sequence);
	return at + WIRE_HEADER_BYTES;
}

static inline struct wire_header
wire_read_header(const uint8_t *data)
{
	return (struct wire_header){
		.type = data[0],
		.flags = data[1],
		.detail = load16(data + 2),
		.index = load32(data + 4),
		.token = load32(data + 8),
		.number = load32(data + 12),
		.sequence = load32(data + 16),
	};
}

/* Finds the parts of a packet. Returns false if the packet is too short to have them. */
static inline bool
wire_parse(struct wire_packet *packet, const uint8_t *data, uint32_t length)
{
	if (length < WIRE_HEADER_BYTES + WIRE_TRAILER_BYTES)
		return false;

	uint32_t offset = WIRE_HEADER_BYTES;
	uint32_t end = length - WIRE_TRAILER_BYTES;

	packet->header = wire_read_header(data);
	for (unsigned priority = 0; priority < 2; priority++) {
		packet->acks[priority] = NULL;
		if (!(packet->header.flags & WIRE_FLAG_ACK(priority)))
			continue;
		if (offset + WIRE_ACK_BYTES > end)
			return false;
		packet->acks[priority] = data + offset;
		offset += WIRE_ACK_BYTES +
			  (data[offset + WIRE_ACK_BYTES - 1] & WIRE_RANGES_MAX) * WIRE_RANGE_BYTES;
		if (offset > end)
			return false;
	}
	packet->verified = false;
	packet->start = data;
	packet->body = data + offset;
	packet->body_bytes = end - offset;
	return true;
}

/* Writes all but the ranges, and returns where they go. */
static inline uint8_t *
wire_write_ack(uint8_t *at, const struct wire_ack *ack)
{
	uint64_t ranges = ack->range_count | (ack->skips_ranges ? WIRE_RANGES_SKIP : 0);

	/* In whole words, like the header. */
	store64(at, ack->next | (uint64_t)ack->credit_limit << 32);
	store64(at + 8, ack->consumed | (uint64_t)ack->echo << 32);
	store64(at + 16, ack->delay_us | (uint64_t)ack->wait_us << 16 |
				 (uint64_t)ack->congested << 32 | (uint64_t)ack->beat << 40 |
				 (uint64_t)ack->duplicates << 48 | ranges << 56);
	return at + WIRE_ACK_BYTES;
}

/* Whether the ack at `at` has no ranges. */
static inline bool
wire_ack_is_plain(const uint8_t *at)
{
	return !at[WIRE_ACK_BYTES - 1];
}

static inline struct wire_ack
wire_read_ack(const uint8_t *at)
{
	return (struct wire_ack){
		.next = load32(at),
		.credit_limit = load32(at + 4),
		.consumed = load32(at + 8),
		.echo = load32(at + 12),
		.delay_us = load16(at + 16),
		.wait_us = load16(at + 18),
		.congested = at[20],
		.beat = at[21],
		.duplicates = at[22],
		.range_count = at[23] & WIRE_RANGES_MAX,
		.skips_ranges = at[23] & WIRE_RANGES_SKIP,
		.ranges = at + WIRE_ACK_BYTES,
	};
}

uint8_t *wire_write_part(uint8_t *at, struct wire_part part);
struct wire_part wire_read_part(const uint8_t *at);

uint8_t *wire_write_hello(uint8_t *at, const struct wire_hello *hello);
struct wire_hello wire_read_hello(const uint8_t *at);

#endif
