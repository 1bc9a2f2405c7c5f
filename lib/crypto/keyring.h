/* The keys of a link, and the files that they are kept in. */
#ifndef CRYPTO_KEYRING_H
#define CRYPTO_KEYRING_H

#include "crypto/noise.h"

#define KEYRING_KEYS_MAX 2

/* Half of what RFC 9001 allows one AES-GCM key, for packets four times as long as Weft's. */
#define KEYRING_EPOCH_BITS 22

struct keyring {
	const struct aead_library *library;
	unsigned epoch_bits; /* a packet key serves 2 to this many packets; only tests change it */
	unsigned count;
	uint8_t keys[KEYRING_KEYS_MAX][NOISE_KEY_BYTES]; /* connects use the first */
};

/* The functions below set the last error, which never shows what the file holds. */

/* Returns 0, 1 if others can read the file, or a negative errno. */
int key_file_read(const char *path, uint8_t *key);

/* -EEXIST if anything has that name. */
int key_file_create(const char *path, const uint8_t *key);

/* Whether the user gave a key in place of its file's name, which no message may then repeat. */
bool key_file_name_is_key(const char *path);

#endif
