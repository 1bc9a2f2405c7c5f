#include "transport/wire/seal.h"

uint16_t
seal_crc(uint8_t *start, uint8_t *end)
{
	return seal_with_crc(start, end, crc32c(CRC32C_INITIAL, start, end - start));
}

bool
seal_verify(const struct wire_packet *packet)
{
	const uint8_t *end = packet->body + packet->body_bytes;

	return packet->verified ||
	       ~crc32c(CRC32C_INITIAL, packet->start, end - packet->start) == load32(end);
}

bool
seal_verify_into(const struct wire_packet *packet, void *destination)
{
	if (packet->verified) {
		memcpy(destination, packet->body, packet->body_bytes);
		return true;
	}

	uint32_t crc = crc32c(CRC32C_INITIAL, packet->start, packet->body - packet->start);

	crc = crc32c_copy(crc, destination, packet->body, packet->body_bytes);
	return ~crc == load32(packet->body + packet->body_bytes);
}

bool
seal_open(struct session *session, struct transport *transport, struct link_datagram *datagram)
{
	if (!session_open(session, transport, datagram->data, datagram->length,
			  datagram->data + WIRE_HEADER_BYTES))
		return false;
	datagram->length -= SESSION_EXTRA_BYTES;
	datagram->marks = (datagram->marks & ~LINK_MARK_LOSSLESS) | LINK_MARK_VERIFIED;
	return true;
}
