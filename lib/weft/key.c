#include "weft/key.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <weft_eal.h>

#include "platform/entropy.h"
#include "support/error.h"

int
weft_key_create(const char *path)
{
	uint8_t key[NOISE_KEY_BYTES];

	entropy_fill(key, sizeof(key));

	int result = key_file_create(path, key);

	explicit_bzero(key, sizeof(key));
	return result;
}

int
weft_key_check(const char *path)
{
	uint8_t key[NOISE_KEY_BYTES];
	struct stat status;

	if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
		return 0;

	int result = key_file_read(path, key);

	explicit_bzero(key, sizeof(key));
	return result;
}

/* NULL, with the last error set, if the environment names one that is not there. */
static const struct aead_library *
choose_library(void)
{
	const struct aead_library *fastest = aead_ipsec_mb() ? aead_ipsec_mb() : &aead_openssl;
	const char *name = secure_getenv("WEFT_CIPHER_LIBRARY");

	if (!name || !name[0] || strcmp(name, fastest->name) == 0)
		return fastest;
	if (strcmp(name, aead_openssl.name) == 0)
		return &aead_openssl;
	error_set(-EINVAL, "WEFT_CIPHER_LIBRARY is \"%s\"; expected \"openssl\"%s", name,
		  aead_ipsec_mb() ? " or \"ipsec-mb\"" : "");
	return NULL;
}

int
keyring_load(const struct weft_link_options *options, struct keyring **keyring)
{
	const char *const paths[KEYRING_KEYS_MAX] = { options->key_file, options->spare_key_file };

	*keyring = NULL;
	if (!options->key_file)
		return 0;

	struct keyring *fresh = malloc(sizeof(*fresh));

	if (!fresh)
		return error_set(-ENOMEM, "out of memory");
	*fresh = (struct keyring){ choose_library(), KEYRING_EPOCH_BITS };

	int result = fresh->library ? 0 : -EINVAL;

	for (; result >= 0 && fresh->count < KEYRING_KEYS_MAX && paths[fresh->count];
	     fresh->count++)
		result = key_file_read(paths[fresh->count], fresh->keys[fresh->count]);
	if (result < 0) {
		keyring_free(fresh);
		return result;
	}
	*keyring = fresh;
	return 0;
}

void
keyring_free(struct keyring *keyring)
{
	if (keyring)
		explicit_bzero(keyring, sizeof(*keyring));
	free(keyring);
}
