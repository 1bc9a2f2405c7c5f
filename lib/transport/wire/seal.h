/*
 * A packet's trailer: writing it, and checking it. With a session, packets of types below CONNECT
 * are encrypted and end in a tag. All others end in a CRC. No other file writes or reads a trailer.
 */
#ifndef TRANSPORT_WIRE_SEAL_H
#define TRANSPORT_WIRE_SEAL_H

#include "checksum/crc32c.h"
#include "link/link.h"
#include "transport/wire/session.h"

/* These three handle only the CRC. A packet that was encrypted has been through seal_open(). */

/* Appends the checksum to the bytes from `start` to `end`, and returns the packet's length. */
uint16_t seal_crc(uint8_t *start, uint8_t *end);

/* True if the CRC is right, or the packet was decrypted. */
bool seal_verify(const struct wire_packet *packet);

/* Copies the body in the same pass. The destination is written even if the check fails. */
bool seal_verify_into(const struct wire_packet *packet, void *destination);

/* Below, `session` is NULL on a link without a key. Those that seal return the packet's length. */

/* Whether packets end in a CRC, which a writer can sum as it copies and give to seal_with_crc(). */
static inline bool
seal_uses_crc(const struct session *session)
{
	return !session;
}

/* `crc` is the running CRC of the bytes from `start` to `end`. */
static inline uint16_t
seal_with_crc(const uint8_t *start, uint8_t *end, uint32_t crc)
{
	store32(end, ~crc);
	return end + WIRE_TRAILER_BYTES - start;
}

/* Seals the packet with this number, whose bytes go from `start` to `end`. */
uint16_t seal_packet(struct session *session, uint64_t number, uint8_t *start, uint8_t *end);

/* Copies a body to behind the packet's header, and seals the packet in the same pass. */
static inline uint16_t
seal_copy(struct session *session, uint64_t number, uint8_t *packet, const uint8_t *body,
	  uint32_t body_bytes)
{
	uint8_t *at = packet + WIRE_HEADER_BYTES;

	if (session)
		return session_seal(session, number, packet, body, body_bytes);
	return seal_with_crc(packet, at + body_bytes,
			     crc32c_copy(crc32c(CRC32C_INITIAL, packet, WIRE_HEADER_BYTES), at,
					 body, body_bytes));
}

/* For a datagram from a link with a key: whether seal_open() must come before wire_parse(). */
static inline bool
seal_is_encrypted(const struct link_datagram *datagram)
{
	return !(datagram->marks & LINK_MARK_OPENED) &&
	       datagram->length >= WIRE_HEADER_BYTES + WIRE_TRAILER_BYTES &&
	       datagram->data[0] < WIRE_CONNECT;
}

/*
 * Decrypts in place, and leaves the datagram laid out as a plain one and marked LINK_MARK_OPENED.
 * Returns false, after counting the drop, if it is replayed or not authentic.
 */
bool seal_open(struct session *session, struct transport *transport,
	       struct link_datagram *datagram);

/*
 * The reverse of seal_copy(). Returns false, after counting the drop, if the check fails. The
 * destination may have been written even then.
 */
static inline bool
seal_open_copy(struct session *session, struct transport *transport,
	       const struct link_datagram *datagram, uint8_t *destination, uint32_t body_bytes)
{
	const uint8_t *body = datagram->data + WIRE_HEADER_BYTES;

	if (session)
		return session_open(session, transport, datagram->data, datagram->length,
				    destination);
	if (likely(~crc32c_copy(crc32c(CRC32C_INITIAL, datagram->data, WIRE_HEADER_BYTES),
				destination, body, body_bytes) == load32(body + body_bytes)))
		return true;
	transport_count(transport, DROP_CORRUPT);
	return false;
}

#endif
