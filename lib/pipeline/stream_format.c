#include <stdatomic.h>
#include <weft.h>

#include "pipeline/stream_format.h"

#define TAG_CONTENT UINT64_C(0xff)
#define TAG_MAY_DROP (UINT64_C(1) << 8)
#define TAG_WANTS_RECEIPTS (UINT64_C(1) << 9)
#define TAG_RESUMED (UINT64_C(1) << 10)
#define TAG_HIGH (UINT64_C(1) << 11)
#define TAG_RETRIED (UINT64_C(1) << 12)
#define TAG_LINK_TYPE_SHIFT 32

#define CHANNEL_MODE 0777u
#define CHANNEL_HAS_MODE (1u << 9)
#define CHANNEL_VOUCHED (1u << 10)
#define CHANNEL_RECORDS (1u << 11)
#define CHANNEL_FROM_TCP (1u << 12)
#define CHANNEL_SERIAL_SHIFT 14

const char *
content_name(enum content content)
{
	static const char *const names[CONTENTS] = {
		[CONTENT_MESSAGES] = "plain messages",
		[CONTENT_BYTES] = "a file's bytes",
		[CONTENT_LINES] = "lines",
		[CONTENT_DATAGRAMS] = "datagrams",
		[CONTENT_PACKETS] = "packets",
		[CONTENT_RECORDS] = "a file's records",
	};

	return names[content];
}

uint64_t
stream_format_to_tag(const struct stream_format *stream_format, uint8_t priority)
{
	uint8_t content = stream_format->content == CONTENT_RECORDS ? CONTENT_MESSAGES
								    : stream_format->content;

	return TAG_PIPELINE | content | (stream_format->may_drop ? TAG_MAY_DROP : 0) |
	       (stream_format->wants_receipts ? TAG_WANTS_RECEIPTS : 0) |
	       (stream_format->retried ? TAG_RETRIED : 0) |
	       (stream_format->resumed ? TAG_RESUMED : 0) | (priority == WEFT_HIGH ? TAG_HIGH : 0) |
	       (uint64_t)stream_format->link_type << TAG_LINK_TYPE_SHIFT;
}

uint32_t
stream_format_to_channel(const struct stream_format *stream_format)
{
	static atomic_uint serial;

	return atomic_fetch_add(&serial, 1) << CHANNEL_SERIAL_SHIFT |
	       (stream_format->has_mode ? CHANNEL_HAS_MODE | stream_format->mode : 0) |
	       (stream_format->unvouched ? 0 : CHANNEL_VOUCHED) |
	       (stream_format->is_from_tcp ? CHANNEL_FROM_TCP : 0) |
	       (stream_format->content == CONTENT_RECORDS ? CHANNEL_RECORDS : 0);
}

bool
stream_format_from_hello(uint64_t tag, uint32_t channel, struct stream_format *stream_format,
			 uint8_t *priority)
{
	/* Another program's close is its own word that it has finished. */
	if (!(tag & TAG_PIPELINE)) {
		tag = TAG_PIPELINE;
		channel = CHANNEL_VOUCHED;
	}
	*stream_format = (struct stream_format){
		.content = (tag & TAG_CONTENT) < CONTENTS ? tag & TAG_CONTENT : CONTENT_MESSAGES,
		.may_drop = tag & TAG_MAY_DROP,
		.wants_receipts = tag & TAG_WANTS_RECEIPTS,
		.retried = tag & TAG_RETRIED,
		.resumed = tag & TAG_RESUMED,
		.unvouched = !(channel & CHANNEL_VOUCHED),
		.is_from_tcp = channel & CHANNEL_FROM_TCP,
		.has_mode = channel & CHANNEL_HAS_MODE,
		.mode = channel & CHANNEL_MODE,
		.link_type = (uint32_t)(tag >> TAG_LINK_TYPE_SHIFT),
	};
	if (stream_format->content == CONTENT_MESSAGES && (channel & CHANNEL_RECORDS))
		stream_format->content = CONTENT_RECORDS;
	*priority = tag & TAG_HIGH ? WEFT_HIGH : WEFT_LOW;
	return stream_format_to_tag(stream_format, *priority) == tag;
}
