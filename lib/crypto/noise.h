/*
 * Noise_NNpsk0_25519_AESGCM_SHA256 (revision 34 of the Noise Protocol Framework), on OpenSSL:
 *
 *   -> psk, e
 *   <- e, ee
 *
 * A step returns false for a message that is not authentic, or for lack of memory, and has then
 * spoilt its state: try a message on a copy. The caller wipes every state and key.
 */
#ifndef CRYPTO_NOISE_H
#define CRYPTO_NOISE_H

#include "crypto/aead.h"

#define NOISE_KEY_BYTES 32

/* What a message has besides its payload. */
#define NOISE_OVERHEAD_BYTES (NOISE_KEY_BYTES + AEAD_TAG_BYTES)

struct noise {
	uint8_t chaining_key[NOISE_KEY_BYTES];
	uint8_t hash[NOISE_KEY_BYTES];
	uint8_t key[NOISE_KEY_BYTES];
	uint8_t ephemeral[NOISE_KEY_BYTES]; /* this side's private key */
	uint8_t peer_ephemeral[NOISE_KEY_BYTES];
	bool is_initiator;
};

bool noise_begin(struct noise *noise, bool is_initiator, const uint8_t *shared_key,
		 const void *prologue, size_t prologue_bytes);

/* Each side writes once and reads once. `ephemeral` is NOISE_KEY_BYTES of fresh randomness. */
bool noise_write(struct noise *noise, const uint8_t *ephemeral, const uint8_t *payload,
		 size_t payload_bytes, uint8_t *message);
bool noise_read(struct noise *noise, const uint8_t *message, uint8_t *payload,
		size_t payload_bytes);

/* After both messages: the keys for what this side sends, and for what it receives. */
bool noise_split(const struct noise *noise, uint8_t *send_key, uint8_t *receive_key);

#endif
