#include <limits.h>
#include <stdio.h>

#include <jansson.h>
#include <openssl/crypto.h>

#include "crypto/noise.h"
#include "test/support/seeded.h"

struct bytes {
	uint8_t data[128];
	size_t length;
};

static struct bytes
from_hex(const json_t *text)
{
	struct bytes bytes;

	assert_true(OPENSSL_hexstr2buf_ex(bytes.data, sizeof(bytes.data), &bytes.length,
					  json_string_value(text), '\0'));
	return bytes;
}

static const json_t *
member(const json_t *vector, int side, const char *name)
{
	char key[32];

	snprintf(key, sizeof(key), "%s_%s", side == 0 ? "init" : "resp", name);
	return json_object_get(vector, key);
}

static void
replay_vector(const json_t *vector, const struct aead_library *library)
{
	const json_t *messages = json_object_get(vector, "messages");
	struct aead sending[2] = { 0 }, receiving[2] = { 0 };
	struct noise sides[2];

	for (int side = 0; side < 2; side++) {
		struct bytes prologue = from_hex(member(vector, side, "prologue"));
		struct bytes key = from_hex(json_array_get(member(vector, side, "psks"), 0));

		assert_true(noise_begin(&sides[side], side == 0, key.data, prologue.data,
					prologue.length));
	}
	assert_true(json_array_size(messages) > 2);
	for (size_t i = 0; i < json_array_size(messages); i++) {
		struct bytes payload =
			from_hex(json_object_get(json_array_get(messages, i), "payload"));
		struct bytes expected =
			from_hex(json_object_get(json_array_get(messages, i), "ciphertext"));
		struct bytes sealed, opened;
		int side = (int)(i % 2);

		if (i < 2) {
			struct bytes ephemeral = from_hex(member(vector, side, "ephemeral"));

			assert_true(noise_write(&sides[side], ephemeral.data, payload.data,
						payload.length, sealed.data));
			assert_true(noise_read(&sides[!side], sealed.data, opened.data,
					       payload.length));
		} else {
			aead_seal(&sending[side], i / 2 - 1,
				  &(struct aead_job){ NULL, 0, payload.data, sealed.data,
						      payload.length });
			assert_true(aead_open(&receiving[!side], i / 2 - 1,
					      &(struct aead_job){ NULL, 0, sealed.data, opened.data,
								  payload.length }));
		}
		assert_memory_equal(sealed.data, expected.data, expected.length);
		assert_memory_equal(opened.data, payload.data, payload.length);
		for (int each = 0; i == 1 && each < 2; each++) {
			struct bytes hash = from_hex(json_object_get(vector, "handshake_hash"));
			uint8_t keys[2][AEAD_KEY_BYTES];

			assert_memory_equal(sides[each].hash, hash.data, hash.length);
			assert_true(noise_split(&sides[each], keys[0], keys[1]));
			assert_true(aead_set_key(&sending[each], library, keys[0]) &&
				    aead_set_key(&receiving[each], library, keys[1]));
		}
	}
	for (int side = 0; side < 2; side++) {
		aead_forget(&sending[side]);
		aead_forget(&receiving[side]);
	}
}

static void
public_vector_is_reproduced(void **state)
{
	const char *directory = getenv("WEFT_TEST_DATA");
	char path[PATH_MAX];

	(void)state;
	if (!directory) {
		print_message("WEFT_TEST_DATA does not name the public test data\n");
		skip();
	}
	snprintf(path, sizeof(path), "%s/noise-nnpsk0.json", directory);

	json_t *vector = json_load_file(path, 0, NULL);

	assert_non_null(vector);
	replay_vector(vector, &aead_openssl);
	if (aead_ipsec_mb())
		replay_vector(vector, aead_ipsec_mb());
	json_decref(vector);
}

int
main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(public_vector_is_reproduced) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
