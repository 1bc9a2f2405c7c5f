#include <weft.h>

#include "pipeline/content.h"

#define TAG_CONTENT UINT64_C(0xff)
#define TAG_MAY_DROP (UINT64_C(1) << 8)
#define TAG_WANTS_RECEIPTS (UINT64_C(1) << 9)
#define TAG_RESUMED (UINT64_C(1) << 10)
#define TAG_HIGH (UINT64_C(1) << 11)
#define TAG_RETRIED (UINT64_C(1) << 12)
#define TAG_LINK_TYPE_SHIFT 32

const char *
content_name(enum content content)
{
	static const char *const names[CONTENTS] = {
		[CONTENT_MESSAGES] = "plain messages",
		[CONTENT_BYTES] = "a file's bytes",
		[CONTENT_LINES] = "lines",
		[CONTENT_DATAGRAMS] = "datagrams",
		[CONTENT_PACKETS] = "packets",
	};

	return names[content];
}

uint64_t
cargo_to_tag(const struct cargo *cargo, uint8_t priority)
{
	return TAG_PIPELINE | cargo->content | (cargo->may_drop ? TAG_MAY_DROP : 0) |
	       (cargo->wants_receipts ? TAG_WANTS_RECEIPTS : 0) |
	       (cargo->retried ? TAG_RETRIED : 0) | (cargo->resumed ? TAG_RESUMED : 0) |
	       (priority == WEFT_HIGH ? TAG_HIGH : 0) |
	       (uint64_t)cargo->link_type << TAG_LINK_TYPE_SHIFT;
}

bool
cargo_from_tag(uint64_t tag, struct cargo *cargo, uint8_t *priority)
{
	if (!(tag & TAG_PIPELINE))
		tag = TAG_PIPELINE;
	*cargo = (struct cargo){
		.content = (tag & TAG_CONTENT) < CONTENTS ? tag & TAG_CONTENT : CONTENT_MESSAGES,
		.may_drop = tag & TAG_MAY_DROP,
		.wants_receipts = tag & TAG_WANTS_RECEIPTS,
		.retried = tag & TAG_RETRIED,
		.resumed = tag & TAG_RESUMED,
		.link_type = (uint32_t)(tag >> TAG_LINK_TYPE_SHIFT),
	};
	*priority = tag & TAG_HIGH ? WEFT_HIGH : WEFT_LOW;
	return cargo_to_tag(cargo, *priority) == tag;
}
