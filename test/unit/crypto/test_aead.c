#include "crypto/aead.h"
#include "crypto/replay.h"
#include "test/support/seeded.h"

#define HEADER_BYTES 20
#define TEXT_MAX 9000

static void
the_two_libraries_open_each_others_packets(struct random *random)
{
	const struct aead_library *libraries[] = { &aead_openssl, aead_ipsec_mb() };
	static uint8_t text[TEXT_MAX], sealed[2][TEXT_MAX + AEAD_TAG_BYTES];
	uint8_t key[AEAD_KEY_BYTES], next[2][AEAD_KEY_BYTES], header[HEADER_BYTES];
	size_t length = random_size(random, TEXT_MAX);
	uint64_t number = random_next(random);
	struct aead sides[2] = { 0 };

	if (!libraries[1]) {
		print_message("intel-ipsec-mb is not in this build, or cannot run here\n");
		skip();
		return;
	}
	random_fill(random, key, sizeof(key));
	random_fill(random, header, sizeof(header));
	random_fill(random, text, length);
	for (int i = 0; i < 2; i++) {
		assert_true(aead_set_key(&sides[i], libraries[i], key));
		aead_seal(&sides[i], number,
			  &(struct aead_job){ header, sizeof(header), text, sealed[i], length });
		aead_next_key(&sides[i], next[i]);
	}
	assert_memory_equal(sealed[0], sealed[1], length + AEAD_TAG_BYTES);
	assert_memory_equal(next[0], next[1], AEAD_KEY_BYTES);
	assert_memory_not_equal(next[0], key, AEAD_KEY_BYTES);
	for (int i = 0; i < 2; i++) {
		static uint8_t opened[TEXT_MAX];
		const struct aead_job in_place = { header, sizeof(header), sealed[!i], sealed[!i],
						   length };

		assert_false(aead_open(
			&sides[i], number + 1,
			&(struct aead_job){ header, sizeof(header), sealed[!i], opened, length }));
		assert_true(aead_open(&sides[i], number, &in_place));
		assert_memory_equal(sealed[!i], text, length);
		aead_forget(&sides[i]);
	}
}

static void
replay_window_agrees_with_a_plain_list(struct random *random)
{
	enum {
		NUMBERS = 200000
	};
	static bool seen[NUMBERS];
	struct replay replay = { 0 };

	memset(seen, 0, sizeof(seen));
	while (replay.highest < NUMBERS - 3 * REPLAY_REACH) {
		uint64_t distance =
			random_size(random, random_percent(random, 1) ? 2 * REPLAY_REACH : 200);
		uint64_t number = random_percent(random, 30) || distance > replay.highest
					  ? replay.highest + distance
					  : replay.highest - distance;

		assert_int_equal(replay_has_seen(&replay, number),
				 seen[number] || number + REPLAY_REACH <= replay.highest);
		if (!replay_has_seen(&replay, number))
			replay_note(&replay, number);
		seen[number] = true;
	}
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		seeded_test(the_two_libraries_open_each_others_packets, 2000),
		seeded_test(replay_window_agrees_with_a_plain_list, 20),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
