#include <string.h>

#include <openssl/evp.h>

#include "crypto/aead.h"

static bool
set_key(struct aead *aead, const uint8_t *key)
{
	const EVP_CIPHER *cipher = aead->state ? NULL : EVP_aes_256_gcm();

	if (!aead->state)
		aead->state = EVP_CIPHER_CTX_new();
	return aead->state && EVP_EncryptInit_ex2(aead->state, cipher, key, NULL, NULL);
}

static void
release(struct aead *aead)
{
	EVP_CIPHER_CTX_free(aead->state);
}

static bool
run(EVP_CIPHER_CTX *context, bool sealing, const uint8_t *nonce, const struct aead_job *job)
{
	int bytes;

	return EVP_CipherInit_ex2(context, NULL, NULL, nonce, sealing, NULL) &&
	       (!job->header_bytes ||
		EVP_CipherUpdate(context, NULL, &bytes, job->header, (int)job->header_bytes)) &&
	       (!job->length ||
		EVP_CipherUpdate(context, job->to, &bytes, job->from, (int)job->length));
}

static void
seal(struct aead *aead, const uint8_t *nonce, const struct aead_job *job)
{
	int bytes;

	/* Whatever goes wrong, plain text must not leave. */
	if (!run(aead->state, true, nonce, job) ||
	    !EVP_CipherFinal_ex(aead->state, job->to + job->length, &bytes) ||
	    EVP_CIPHER_CTX_ctrl(aead->state, EVP_CTRL_AEAD_GET_TAG, AEAD_TAG_BYTES,
				job->to + job->length) <= 0)
		memset(job->to, 0, job->length + AEAD_TAG_BYTES);
}

static bool
open_sealed(struct aead *aead, const uint8_t *nonce, const struct aead_job *job)
{
	int bytes;

	return run(aead->state, false, nonce, job) &&
	       EVP_CIPHER_CTX_ctrl(aead->state, EVP_CTRL_AEAD_SET_TAG, AEAD_TAG_BYTES,
				   (void *)(job->from + job->length)) > 0 &&
	       EVP_CipherFinal_ex(aead->state, job->to + job->length, &bytes) > 0;
}

const struct aead_library aead_openssl = { "openssl", set_key, release, seal, open_sealed };
