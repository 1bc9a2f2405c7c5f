/* SipHash-2-4, from OpenSSL. One thread at a time. */
#ifndef CRYPTO_KEYED_HASH_H
#define CRYPTO_KEYED_HASH_H

#include <stddef.h>
#include <stdint.h>

#define KEYED_HASH_KEY_BYTES 16

struct keyed_hash {
	struct evp_mac_ctx_st *context;
};

/* -ENOMEM if OpenSSL cannot provide it. */
int keyed_hash_init(struct keyed_hash *hash, const uint8_t key[KEYED_HASH_KEY_BYTES]);
void keyed_hash_destroy(struct keyed_hash *hash);

/* Allocates nothing. */
uint64_t keyed_hash(struct keyed_hash *hash, const void *data, size_t length);

#endif
