/*
 * A packet's trailer: writing it, and checking it. With a session, packets of types below CONNECT
 * are encrypted and end in a tag. All others end in a CRC, for which a lossless connection
 * writes zeroes. No other file writes or reads a trailer.
 */
#ifndef TRANSPORT_WIRE_SEAL_H
#define TRANSPORT_WIRE_SEAL_H

#include "checksum/crc32c.h"
#include "link/link.h"
#include "transport/connection.h"

/* These three handle only the CRC. A packet that was encrypted has been through seal_open(). */

/* Appends the checksum to the bytes from `start` to `end`, and returns the packet's length. */
uint16_t seal_crc(uint8_t *start, uint8_t *end);

/* True if the CRC is right, or the packet was decrypted. */
bool seal_verify(const struct wire_packet *packet);

/* Copies the body in the same pass. The destination is written even if the check fails. */
bool seal_verify_into(const struct wire_packet *packet, void *destination);

/* Those below that seal return the packet's length. */

static inline bool
seal_uses_crc(const struct connection *connection)
{
	return !connection->session && !connection_is_lossless(connection);
}

/* `crc` is the running CRC of the bytes from `start` to `end`. */
static inline uint16_t
seal_with_crc(const uint8_t *start, uint8_t *end, uint32_t crc)
{
	store32(end, ~crc);
	return end + WIRE_TRAILER_BYTES - start;
}

/* Copies the packet's last bytes to `at`, and appends the CRC in the same pass. */
static inline uint16_t
seal_copy_with_crc(const uint8_t *start, uint8_t *at, const uint8_t *bytes, uint32_t count)
{
	const uint8_t *after_header = start + WIRE_HEADER_BYTES;
	/* In the pieces that were just stored: a load that straddles two stores has to wait. */
	uint32_t crc = crc32c(crc32c(CRC32C_INITIAL, start, WIRE_HEADER_BYTES), after_header,
			      at - after_header);

	return seal_with_crc(start, at + count, crc32c_copy(crc, at, bytes, count));
}

static inline uint16_t
seal_with_zeroes(const uint8_t *start, uint8_t *end)
{
	return seal_with_crc(start, end, ~0u);
}

/* Seals the packet that has just been given a number, whose bytes go from `start` to `end`. */
static inline uint16_t
seal_packet(struct connection *connection, uint8_t *start, uint8_t *end)
{
	const uint8_t *text = start + WIRE_HEADER_BYTES;

	if (connection->session)
		return session_seal(connection->session, connection->next_number - 1, start, text,
				    end - text);
	return seal_uses_crc(connection) ? seal_crc(start, end) : seal_with_zeroes(start, end);
}

/* Copies a body to behind the header of the packet with the next number, and seals that. */
static inline uint16_t
seal_copy(struct connection *connection, uint8_t *packet, const uint8_t *body, uint32_t body_bytes)
{
	uint8_t *at = packet + WIRE_HEADER_BYTES;

	if (connection->session)
		return session_seal(connection->session, connection->next_number, packet, body,
				    body_bytes);
	return seal_uses_crc(connection) ? seal_copy_with_crc(packet, at, body, body_bytes)
					 : seal_with_zeroes(packet, mempcpy(at, body, body_bytes));
}

/*
 * For a datagram from a link without a key: checks the CRC and sets LINK_MARK_VERIFIED, if the type
 * is one whose body is not better checked while it is copied. A wrong CRC is left to seal_verify().
 * A lossless connection's datagram has none to check.
 */
static inline void
seal_verify_early(struct link_datagram *datagram)
{
	uint32_t bytes = datagram->length - WIRE_TRAILER_BYTES;

	if (unlikely(datagram->length < WIRE_HEADER_BYTES + WIRE_TRAILER_BYTES))
		return;
	if (datagram->marks == LINK_MARK_LOSSLESS ||
	    (!datagram->marks &&
	     (datagram->data[0] == WIRE_WHOLE || datagram->data[0] == WIRE_STATUS) &&
	     likely(~crc32c(CRC32C_INITIAL, datagram->data, bytes) ==
		    load32(datagram->data + bytes))))
		datagram->marks = LINK_MARK_VERIFIED;
}

/* For a datagram from a link with a key: whether seal_open() must come before wire_parse(). */
static inline bool
seal_is_encrypted(const struct link_datagram *datagram)
{
	return !(datagram->marks & (LINK_MARK_VERIFIED | LINK_MARK_REPORT)) &&
	       datagram->length >= WIRE_HEADER_BYTES + WIRE_TRAILER_BYTES &&
	       datagram->data[0] < WIRE_CONNECT;
}

/*
 * Decrypts in place, and leaves the datagram laid out as a plain one and marked LINK_MARK_VERIFIED.
 * Returns false, after counting the drop, if it is replayed or not authentic.
 */
bool seal_open(struct session *session, struct transport *transport,
	       struct link_datagram *datagram);

/*
 * The reverse of seal_copy(). Returns false, after counting the drop, if the check fails. The
 * destination may have been written even then. Without one, the body stays in the datagram.
 */
static inline bool
seal_open_copy(struct session *session, struct transport *transport,
	       const struct link_datagram *datagram, uint8_t *destination, uint32_t body_bytes)
{
	uint8_t *body = datagram->data + WIRE_HEADER_BYTES;

	if (session)
		return session_open(session, transport, datagram->data, datagram->length,
				    destination ? destination : body);
	if (datagram->marks & LINK_MARK_LOSSLESS) {
		if (destination)
			memcpy(destination, body, body_bytes);
		return true;
	}

	uint32_t crc = crc32c(CRC32C_INITIAL, datagram->data, WIRE_HEADER_BYTES);

	crc = destination ? crc32c_copy(crc, destination, body, body_bytes)
			  : crc32c(crc, body, body_bytes);
	if (likely(~crc == load32(body + body_bytes)))
		return true;
	transport_count(transport, DROP_CORRUPT);
	return false;
}

#endif
