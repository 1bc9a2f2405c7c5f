#include "crypto/aead.h"

#include <endian.h>
#include <string.h>

struct nonce {
	uint8_t bytes[AEAD_NONCE_BYTES];
};

static struct nonce
nonce_of(uint64_t number)
{
	struct nonce nonce = { { 0 } };

	number = htobe64(number);
	memcpy(nonce.bytes + sizeof(nonce) - sizeof(number), &number, sizeof(number));
	return nonce;
}

bool
aead_set_key(struct aead *aead, const struct aead_library *library, const uint8_t *key)
{
	aead->library = library;
	if (library->set_key(aead, key))
		return true;
	aead_forget(aead);
	return false;
}

void
aead_forget(struct aead *aead)
{
	if (!aead->library)
		return;
	if (aead->library->release)
		aead->library->release(aead);
	explicit_bzero(aead, sizeof(*aead));
}

void
aead_seal(struct aead *aead, uint64_t number, const struct aead_job *job)
{
	struct nonce nonce = nonce_of(number);

	aead->library->seal(aead, nonce.bytes, job);
}

bool
aead_open(struct aead *aead, uint64_t number, const struct aead_job *job)
{
	struct nonce nonce = nonce_of(number);

	return aead->library->open(aead, nonce.bytes, job);
}

void
aead_next_key(struct aead *aead, uint8_t *key)
{
	uint8_t block[AEAD_KEY_BYTES + AEAD_TAG_BYTES] = { 0 };

	aead_seal(aead, UINT64_MAX,
		  &(struct aead_job){ .from = block, .to = block, .length = AEAD_KEY_BYTES });
	memcpy(key, block, AEAD_KEY_BYTES);
	explicit_bzero(block, sizeof(block));
}
