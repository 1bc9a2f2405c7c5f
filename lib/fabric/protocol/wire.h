/* The provider's own messages, which doc/provider.md describes. They all use the high flow. */
#ifndef FABRIC_PROTOCOL_WIRE_H
#define FABRIC_PROTOCOL_WIRE_H

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "fabric/protocol/arithmetic.h"

#define WIRE_VERSION 1

/* Longer messages, reads and writes have their bytes follow on the low flow, in chunks. */
#define EAGER_BYTES_MAX (64u << 10)
#define CHUNK_BYTES_MAX (8u << 20)

/* To announce a message of this size would save its receiver little, so none ever is. */
#define ALWAYS_EAGER_BYTES 256

/* Of the memory that one atomic changes. A comparison sends twice as much. */
#define ATOMIC_BYTES_MAX (EAGER_BYTES_MAX / 2)

/* The most that a connection's unanswered requests may ask for in DONE messages. */
#define REPLY_BYTES_MAX (4u << 20)

enum header_type {
	HEADER_EAGER = 1,
	HEADER_ANNOUNCE,
	HEADER_READY, /* send so many bytes of the announced message, or of the long write */
	HEADER_DONE, /* `data` is 0 or an error; a short read's or a fetch's bytes follow */
	HEADER_BATCHED, /* as EAGER, but it has a length, and another header may follow */
	HEADER_FULL, /* `data` is 1 while messages are to be announced, and then 0 */
	HEADER_WRITE,
	HEADER_READ,
	HEADER_ATOMIC,
};

#define HEADER_TAGGED 0x01
#define HEADER_HAS_DATA 0x02
#define HEADER_DONE_ON_ARRIVAL 0x04
#define HEADER_DONE_ON_MATCH 0x08
#define HEADER_EXTENDED 0x10 /* the sender of this header takes BATCHED and FULL */
#define HEADER_FETCHES 0x20 /* of an atomic */

struct header {
	uint8_t type;
	uint8_t flags;
	uint8_t datatype; /* of an atomic, as is the next */
	uint8_t op;
	uint32_t id; /* of the operation, among its connection's */
	uint64_t tag; /* or a region's key */
	uint64_t data;
	uint64_t length; /* not sent for EAGER, whose payload stands here */
	uint64_t offset; /* in a region; sent only for the one-sided types */
};

static inline bool
header_is_one_sided(const struct header *header)
{
	return header->type >= HEADER_WRITE;
}

static inline size_t
header_bytes(const struct header *header)
{
	if (header->type == HEADER_EAGER)
		return offsetof(struct header, length);
	return header_is_one_sided(header) ? sizeof(*header) : offsetof(struct header, offset);
}

/* What follows the header in the high flow. */
static inline uint64_t
header_payload_bytes(const struct header *header)
{
	switch (header->type) {
	case HEADER_EAGER:
	case HEADER_BATCHED:
	case HEADER_DONE:
		return header->length;
	case HEADER_WRITE:
		return header->length <= EAGER_BYTES_MAX ? header->length : 0;
	case HEADER_ATOMIC:
		return header->length * arithmetic_operand_count(header->op);
	default:
		return 0;
	}
}

/* What follows the DONE that answers the header, if the request succeeds. */
static inline uint64_t
header_reply_bytes(const struct header *header)
{
	bool returns_bytes = header->type == HEADER_READ || header->flags & HEADER_FETCHES;

	return returns_bytes && header->length <= EAGER_BYTES_MAX ? header->length : 0;
}

/* To or from the wire's byte order. */
static inline struct header
header_swapped(struct header header)
{
	header.id = htole32(header.id);
	header.tag = htole64(header.tag);
	header.data = htole64(header.data);
	header.length = htole64(header.length);
	header.offset = htole64(header.offset);
	return header;
}

#endif
