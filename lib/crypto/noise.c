#include "crypto/noise.h"

#include <string.h>

#include <openssl/evp.h>
#include <openssl/hmac.h>

#define PROTOCOL_NAME "Noise_NNpsk0_25519_AESGCM_SHA256"

_Static_assert(sizeof(PROTOCOL_NAME) - 1 == NOISE_KEY_BYTES,
	       "so the name is the first hash as it is");

static bool
mix_hash(struct noise *noise, const void *data, size_t length)
{
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	bool done = context && EVP_DigestInit_ex2(context, EVP_sha256(), NULL) &&
		    EVP_DigestUpdate(context, noise->hash, sizeof(noise->hash)) &&
		    EVP_DigestUpdate(context, data, length) &&
		    EVP_DigestFinal_ex(context, noise->hash, NULL);

	EVP_MD_CTX_free(context);
	return done;
}

/* HKDF. OpenSSL's own refuses the empty input that the split needs. `outputs` ends with NULL. */
static bool
derive(const uint8_t *chaining_key, const uint8_t *input, size_t input_bytes,
       uint8_t *const *outputs)
{
	uint8_t key[NOISE_KEY_BYTES];
	uint8_t block[NOISE_KEY_BYTES + 1];
	bool done =
		HMAC(EVP_sha256(), chaining_key, NOISE_KEY_BYTES, input, input_bytes, key, NULL);

	for (size_t i = 0, kept = 0; done && outputs[i]; i++, kept = NOISE_KEY_BYTES) {
		block[kept] = (uint8_t)(i + 1);
		done = HMAC(EVP_sha256(), key, sizeof(key), block, kept + 1, outputs[i], NULL);
		memcpy(block, outputs[i], NOISE_KEY_BYTES);
	}
	explicit_bzero(key, sizeof(key));
	explicit_bzero(block, sizeof(block));
	return done;
}

static bool
mix_key(struct noise *noise, const uint8_t *input)
{
	return derive(noise->chaining_key, input, NOISE_KEY_BYTES,
		      (uint8_t *[]){ noise->chaining_key, noise->key, NULL });
}

bool
noise_begin(struct noise *noise, bool is_initiator, const uint8_t *shared_key, const void *prologue,
	    size_t prologue_bytes)
{
	uint8_t hashed[NOISE_KEY_BYTES];

	*noise = (struct noise){ .is_initiator = is_initiator };
	memcpy(noise->hash, PROTOCOL_NAME, sizeof(noise->hash));
	memcpy(noise->chaining_key, PROTOCOL_NAME, sizeof(noise->chaining_key));

	bool done = mix_hash(noise, prologue, prologue_bytes) &&
		    derive(noise->chaining_key, shared_key, NOISE_KEY_BYTES,
			   (uint8_t *[]){ noise->chaining_key, hashed, noise->key, NULL }) &&
		    mix_hash(noise, hashed, sizeof(hashed));

	explicit_bzero(hashed, sizeof(hashed));
	return done;
}

static EVP_PKEY *
private_key(const struct noise *noise)
{
	return EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, noise->ephemeral,
					    NOISE_KEY_BYTES);
}

/* OpenSSL refuses a peer's key that would make the secret zero. */
static bool
mix_secret(struct noise *noise, EVP_PKEY *ours)
{
	EVP_PKEY *theirs = EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, noise->peer_ephemeral,
						       NOISE_KEY_BYTES);
	EVP_PKEY_CTX *context = ours && theirs ? EVP_PKEY_CTX_new(ours, NULL) : NULL;
	uint8_t secret[NOISE_KEY_BYTES];
	size_t bytes = sizeof(secret);
	bool done = context && EVP_PKEY_derive_init(context) > 0 &&
		    EVP_PKEY_derive_set_peer(context, theirs) > 0 &&
		    EVP_PKEY_derive(context, secret, &bytes) > 0 && mix_key(noise, secret);

	explicit_bzero(secret, sizeof(secret));
	EVP_PKEY_CTX_free(context);
	EVP_PKEY_free(theirs);
	return done;
}

/* With a shared key, an ephemeral one goes into the cipher's key too. */
static bool
mix_ephemeral(struct noise *noise, const uint8_t *public_key)
{
	return mix_hash(noise, public_key, NOISE_KEY_BYTES) && mix_key(noise, public_key);
}

/* Each key encrypts one payload, so the nonce is 0. */
static bool
pass_payload(struct noise *noise, bool sealing, const uint8_t *from, uint8_t *to, size_t length)
{
	const struct aead_job job = { noise->hash, sizeof(noise->hash), from, to, length };
	struct aead aead = { 0 };
	bool done = aead_set_key(&aead, &aead_openssl, noise->key);

	if (done && sealing)
		aead_seal(&aead, 0, &job);
	else if (done)
		done = aead_open(&aead, 0, &job);
	aead_forget(&aead);
	return done && mix_hash(noise, sealing ? to : from, length + AEAD_TAG_BYTES);
}

bool
noise_write(struct noise *noise, const uint8_t *ephemeral, const uint8_t *payload,
	    size_t payload_bytes, uint8_t *message)
{
	size_t bytes = NOISE_KEY_BYTES;

	memcpy(noise->ephemeral, ephemeral, NOISE_KEY_BYTES);

	EVP_PKEY *ours = private_key(noise);
	bool done = ours && EVP_PKEY_get_raw_public_key(ours, message, &bytes) &&
		    mix_ephemeral(noise, message) &&
		    (noise->is_initiator || mix_secret(noise, ours)) &&
		    pass_payload(noise, true, payload, message + NOISE_KEY_BYTES, payload_bytes);

	EVP_PKEY_free(ours);
	return done;
}

bool
noise_read(struct noise *noise, const uint8_t *message, uint8_t *payload, size_t payload_bytes)
{
	EVP_PKEY *ours = noise->is_initiator ? private_key(noise) : NULL;

	memcpy(noise->peer_ephemeral, message, NOISE_KEY_BYTES);

	bool done = mix_ephemeral(noise, message) &&
		    (!noise->is_initiator || mix_secret(noise, ours)) &&
		    pass_payload(noise, false, message + NOISE_KEY_BYTES, payload, payload_bytes);

	EVP_PKEY_free(ours);
	return done;
}

bool
noise_split(const struct noise *noise, uint8_t *send_key, uint8_t *receive_key)
{
	return derive(noise->chaining_key, noise->chaining_key, 0,
		      noise->is_initiator ? (uint8_t *[]){ send_key, receive_key, NULL }
					  : (uint8_t *[]){ receive_key, send_key, NULL });
}
