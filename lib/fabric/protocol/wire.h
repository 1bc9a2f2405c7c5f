/* The provider's own messages, which doc/mpi.md describes. They all use the high flow. */
#ifndef FABRIC_PROTOCOL_WIRE_H
#define FABRIC_PROTOCOL_WIRE_H

#include <endian.h>
#include <stddef.h>
#include <stdint.h>

#define WIRE_VERSION 1

/* Longer messages are announced, and then follow on the low flow in chunks. */
#define EAGER_BYTES_MAX (64u << 10)
#define CHUNK_BYTES_MAX (8u << 20)

enum header_type {
	HEADER_EAGER = 1,
	HEADER_ANNOUNCE,
	HEADER_READY, /* send so many bytes of the announced message */
	HEADER_DONE,
	HEADER_BATCHED, /* as EAGER, but it has a length, and another header may follow */
};

#define HEADER_TAGGED 0x01
#define HEADER_HAS_DATA 0x02
#define HEADER_DONE_ON_ARRIVAL 0x04
#define HEADER_DONE_ON_MATCH 0x08
#define HEADER_TAKES_BATCHES 0x10 /* the sender of this header understands BATCHED */

struct header {
	uint8_t type;
	uint8_t flags;
	uint16_t reserved;
	uint32_t id; /* of the send, among its connection's */
	uint64_t tag;
	uint64_t data;
	uint64_t length; /* not sent for EAGER, whose payload stands here */
};

#define HEADER_EAGER_BYTES offsetof(struct header, length)

static inline size_t
header_bytes(const struct header *header)
{
	return header->type == HEADER_EAGER ? HEADER_EAGER_BYTES : sizeof(*header);
}

/* To or from the wire's byte order. */
static inline struct header
header_swapped(struct header header)
{
	return (struct header){ header.type,	       header.flags,	    0,
				htole32(header.id),    htole64(header.tag), htole64(header.data),
				htole64(header.length) };
}

#endif
