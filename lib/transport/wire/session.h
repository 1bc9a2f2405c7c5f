/*
 * A connection's keys: the key exchange inside its handshake, and then the sealing of its packets.
 */
#ifndef TRANSPORT_WIRE_SESSION_H
#define TRANSPORT_WIRE_SESSION_H

#include "crypto/keyring.h"
#include "crypto/replay.h"
#include "transport/transport.h"

/* What sealing adds to a packet beyond the checksum that it replaces. */
#define SESSION_EXTRA_BYTES (AEAD_TAG_BYTES - WIRE_TRAILER_BYTES)

#define SESSION_CONNECT_BYTES NOISE_OVERHEAD_BYTES
#define SESSION_ACCEPT_BYTES (NOISE_OVERHEAD_BYTES + WIRE_HELLO_BYTES)

struct session {
	const struct keyring *keyring;
	bool has_keys;
	bool has_connect; /* in `message` */
	uint64_t send_epoch;
	uint64_t receive_epoch;
	struct aead sending;
	struct aead receiving;
	uint8_t earlier_key[AEAD_KEY_BYTES]; /* of the epoch before, for late packets */
	uint8_t receive_key[AEAD_KEY_BYTES];
	struct replay replay;

	struct noise noise; /* while connecting */
	uint8_t message[SESSION_ACCEPT_BYTES]; /* this side's of the exchange, for repeats */
};

struct session *session_create(struct transport *transport, const struct keyring *keyring);
void session_destroy(struct transport *transport, struct session *session);

/* Forgets an exchange that came to nothing. */
void session_restart(struct session *session);

/*
 * Each `hello` is as on the wire. The functions that write fill `message`, and return false for
 * lack of memory. Those that read return false for a message that is not authentic, and then change
 * nothing.
 */
bool session_write_connect(struct session *session, struct transport *transport,
			   const uint8_t *hello);
bool session_read_connect(const struct keyring *keyring, const uint8_t *hello,
			  const uint8_t *message, struct noise *noise);
bool session_write_accept(struct session *session, struct transport *transport, struct noise *noise,
			  const uint8_t *hello);
bool session_read_accept(struct session *session, const uint8_t *message, uint8_t *hello);

/*
 * Encrypts `length` bytes into the packet after its header, from there or from elsewhere, and
 * returns the packet's length. Each call must have a higher number.
 */
uint16_t session_seal(struct session *session, uint64_t number, uint8_t *packet,
		      const uint8_t *text, size_t length);

/*
 * Decrypts what follows the header, in place or not. On failure it counts the drop and returns
 * false, and `text` is spoilt.
 */
bool session_open(struct session *session, struct transport *transport, const uint8_t *packet,
		  size_t length, uint8_t *text);

#endif
