/*
 * AES-256-GCM with Noise's nonces, from either of two libraries. One thread at a time for each key.
 */
#ifndef CRYPTO_AEAD_H
#define CRYPTO_AEAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define AEAD_KEY_BYTES 32
#define AEAD_TAG_BYTES 16
#define AEAD_NONCE_BYTES 12

#define AEAD_STATE_BYTES 1280
#define AEAD_STATE_ALIGNMENT 64

/* A `struct aead` must not be moved while it has a key. */
struct aead {
	const struct aead_library *library; /* NULL without a key */
	void *state;
	uint8_t room[AEAD_STATE_BYTES + AEAD_STATE_ALIGNMENT];
};

/* `to` may be `from`. Either has the tag after `length` bytes if it is the sealed side. */
struct aead_job {
	const uint8_t *header;
	size_t header_bytes;
	const uint8_t *from;
	uint8_t *to;
	size_t length;
};

struct aead_library {
	const char *name;
	/* Returns false for lack of memory, which only the first key of a `struct aead` needs. */
	bool (*set_key)(struct aead *aead, const uint8_t *key);
	void (*release)(struct aead *aead);
	void (*seal)(struct aead *aead, const uint8_t *nonce, const struct aead_job *job);
	bool (*open)(struct aead *aead, const uint8_t *nonce, const struct aead_job *job);
};

extern const struct aead_library aead_openssl;

/* NULL if Weft was built without it, or the processor lacks the AES instructions. Any thread. */
const struct aead_library *aead_ipsec_mb(void);

/* On a zeroed one, or one that has a key from the same library. False for lack of memory. */
bool aead_set_key(struct aead *aead, const struct aead_library *library, const uint8_t *key);

/* Wipes it. A zeroed one is left alone. */
void aead_forget(struct aead *aead);

/* No number may be used twice with one key. */
void aead_seal(struct aead *aead, uint64_t number, const struct aead_job *job);

/* `to` is written even if it fails, and must then not be used. */
bool aead_open(struct aead *aead, uint64_t number, const struct aead_job *job);

/* Noise's REKEY: the key that follows this one's. */
void aead_next_key(struct aead *aead, uint8_t *key);

#endif
