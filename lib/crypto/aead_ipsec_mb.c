#include "crypto/aead.h"

#ifdef WEFT_HAS_IPSEC_MB

#include <pthread.h>

#include <intel-ipsec-mb.h>
#include <openssl/crypto.h>

_Static_assert(sizeof(struct gcm_key_data) <= AEAD_STATE_BYTES, "the expanded key must fit");

/* The manager is needed only to choose these for the processor. */
static struct {
	aes_gcm_pre_t expand;
	aes_gcm_enc_dec_t encrypt;
	aes_gcm_enc_dec_t decrypt;
} gcm;

static void
choose_functions(void)
{
	IMB_MGR *manager = __builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul")
				   ? alloc_mb_mgr(0)
				   : NULL;

	if (!manager)
		return;
	init_mb_mgr_auto(manager, NULL);
	if (imb_get_errno(manager) == 0) {
		gcm.expand = manager->gcm256_pre;
		gcm.encrypt = manager->gcm256_enc;
		gcm.decrypt = manager->gcm256_dec;
	}
	free_mb_mgr(manager);
}

static bool
set_key(struct aead *aead, const uint8_t *key)
{
	aead->state = aead->room + -(uintptr_t)aead->room % AEAD_STATE_ALIGNMENT;
	gcm.expand(key, aead->state);
	return true;
}

static void
seal(struct aead *aead, const uint8_t *nonce, const struct aead_job *job)
{
	struct gcm_context_data context;

	gcm.encrypt(aead->state, &context, job->to, job->from, job->length, nonce, job->header,
		    job->header_bytes, job->to + job->length, AEAD_TAG_BYTES);
}

static bool
open_sealed(struct aead *aead, const uint8_t *nonce, const struct aead_job *job)
{
	struct gcm_context_data context;
	uint8_t tag[AEAD_TAG_BYTES];

	gcm.decrypt(aead->state, &context, job->to, job->from, job->length, nonce, job->header,
		    job->header_bytes, tag, sizeof(tag));
	return CRYPTO_memcmp(tag, job->from + job->length, sizeof(tag)) == 0;
}

const struct aead_library *
aead_ipsec_mb(void)
{
	static const struct aead_library library = { "ipsec-mb", set_key, NULL, seal, open_sealed };
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, choose_functions);
	return gcm.expand ? &library : NULL;
}

#else

const struct aead_library *
aead_ipsec_mb(void)
{
	return NULL;
}

#endif
