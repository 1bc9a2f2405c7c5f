/*
 * What a stream's messages are, and how that crosses a connection. doc/protocol.md has the format.
 */
#ifndef PIPELINE_STREAM_FORMAT_H
#define PIPELINE_STREAM_FORMAT_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum content {
	CONTENT_MESSAGES,
	CONTENT_BYTES, /* of one file, cut anywhere */
	CONTENT_LINES,
	CONTENT_DATAGRAMS, /* each after an envelope */
	CONTENT_PACKETS, /* likewise */
	CONTENT_RECORDS, /* of a file; in a tag they are CONTENT_MESSAGES */
	CONTENTS,
};

#define CONTENT_BIT(content) (1u << (content))
#define CONTENT_ANY (CONTENT_BIT(CONTENTS) - 1)

/* What may be answered with bytes. A sender takes its replies to be of the kind that it sent. */
#define CONTENT_UNFRAMED (CONTENT_BIT(CONTENT_BYTES) | CONTENT_BIT(CONTENT_MESSAGES))

#define LINK_TYPE_ETHERNET 1

struct stream_format {
	uint8_t content;
	bool may_drop; /* stream_set_drops() may be called */
	bool wants_receipts; /* stream_consumed() will be, and what it leaves out may come again */
	bool retried; /* it follows a stream that was cut off */
	bool resumed; /* and some of that one was consumed */
	bool unvouched; /* as from a pipe: an end in good order may be the producer's death */
	bool is_from_tcp; /* its sender stores no replies, and may wait for their end */
	bool has_mode; /* it comes from a file */
	uint16_t mode; /* that file's permission bits */
	uint32_t link_type; /* of packets, as in a pcap file's header */
};

/* Whether it comes from a pipe or a live source, and so may have no end. */
static inline bool
stream_format_is_feed(const struct stream_format *stream_format)
{
	return stream_format->unvouched || stream_format->may_drop;
}

/* For errors: "a file's bytes". */
const char *content_name(enum content content);

/* The tag of an endpoint that listens, and part of every other. */
#define TAG_PIPELINE (UINT64_C(1) << 15)

uint64_t stream_format_to_tag(const struct stream_format *stream_format, uint8_t priority);

/* What the tag has no room for. Each call gives another channel, until they wrap. Any thread. */
uint32_t stream_format_to_channel(const struct stream_format *stream_format);

/* Returns false for a tag from a later release. */
bool stream_format_from_hello(uint64_t tag, uint32_t channel, struct stream_format *stream_format,
			      uint8_t *priority);

#define ENVELOPE_BYTES 16u

struct envelope {
	uint64_t time_ns; /* since 1970 */
	uint32_t original_bytes;
	uint32_t flow; /* of a datagram: a hash of its source's address and port */
};

_Static_assert(sizeof(struct envelope) == ENVELOPE_BYTES, "it is copied whole");

static inline uint32_t
stream_format_envelope_bytes(const struct stream_format *stream_format)
{
	return stream_format->content == CONTENT_DATAGRAMS ||
			       stream_format->content == CONTENT_PACKETS
		       ? ENVELOPE_BYTES
		       : 0;
}

static inline void
envelope_write(void *at, struct envelope envelope)
{
	envelope = (struct envelope){ htole64(envelope.time_ns), htole32(envelope.original_bytes),
				      htole32(envelope.flow) };
	memcpy(at, &envelope, sizeof(envelope));
}

static inline struct envelope
envelope_read(const void *at)
{
	struct envelope envelope;

	memcpy(&envelope, at, sizeof(envelope));
	return (struct envelope){ le64toh(envelope.time_ns), le32toh(envelope.original_bytes),
				  le32toh(envelope.flow) };
}

#endif
