#include "transport/wire/wire.h"

uint8_t *
wire_write_part(uint8_t *at, struct wire_part part)
{
	store16(at, part.segment_bytes);
	at[2] = part.type;
	at[3] = part.index;
	return at + WIRE_PART_PREFIX_BYTES;
}

struct wire_part
wire_read_part(const uint8_t *at)
{
	return (struct wire_part){ load16(at), at[2], at[3] };
}

uint8_t *
wire_write_hello(uint8_t *at, const struct wire_hello *hello)
{
	store32(at, hello->index);
	store32(at + 4, hello->token);
	store32(at + 8, hello->features_offered);
	store32(at + 12, hello->features_required);
	store32(at + 16, hello->channel);
	store32(at + 20, hello->message_limit_bytes);
	store32(at + 24, hello->timeout_ms);
	store32(at + 28, hello->credit_bytes);
	store32(at + 32, hello->packet_bytes);
	store64(at + 36, hello->tag);
	return at + WIRE_HELLO_BYTES;
}

struct wire_hello
wire_read_hello(const uint8_t *at)
{
	return (struct wire_hello){
		.index = load32(at),
		.token = load32(at + 4),
		.features_offered = load32(at + 8),
		.features_required = load32(at + 12),
		.channel = load32(at + 16),
		.message_limit_bytes = load32(at + 20),
		.timeout_ms = load32(at + 24),
		.credit_bytes = load32(at + 28),
		.packet_bytes = load32(at + 32),
		.tag = load64(at + 36),
	};
}
