#include "crypto/keyed_hash.h"

#include <errno.h>

#include <openssl/core_names.h>
#include <openssl/evp.h>

int
keyed_hash_init(struct keyed_hash *hash, const uint8_t key[KEYED_HASH_KEY_BYTES])
{
	size_t digest_bytes = sizeof(uint64_t);
	const OSSL_PARAM parameters[] = {
		OSSL_PARAM_size_t(OSSL_MAC_PARAM_SIZE, &digest_bytes),
		OSSL_PARAM_END,
	};
	EVP_MAC *algorithm = EVP_MAC_fetch(NULL, OSSL_MAC_NAME_SIPHASH, NULL);

	hash->context = algorithm ? EVP_MAC_CTX_new(algorithm) : NULL;
	EVP_MAC_free(algorithm);
	if (hash->context && EVP_MAC_init(hash->context, key, KEYED_HASH_KEY_BYTES, parameters))
		return 0;
	keyed_hash_destroy(hash);
	return -ENOMEM;
}

void
keyed_hash_destroy(struct keyed_hash *hash)
{
	EVP_MAC_CTX_free(hash->context);
	hash->context = NULL;
}

uint64_t
keyed_hash(struct keyed_hash *hash, const void *data, size_t length)
{
	uint64_t digest = 0;
	size_t digest_bytes;

	/* Without a key it starts again from the one it has. None of these can fail by then. */
	EVP_MAC_init(hash->context, NULL, 0, NULL);
	EVP_MAC_update(hash->context, data, length);
	EVP_MAC_final(hash->context, (unsigned char *)&digest, &digest_bytes, sizeof(digest));
	return digest;
}
