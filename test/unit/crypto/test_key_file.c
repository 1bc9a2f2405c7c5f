#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "crypto/keyring.h"
#include "support/error.h"
#include "test/support/seeded.h"

#define HALF "00112233445566778899aabbccddeeff"
#define UPPER_HALF "00112233445566778899AABBCCDDEEFF"

static int
read_as(const char *text, size_t length, mode_t mode)
{
	int fd = memfd_create("key", 0);
	uint8_t key[NOISE_KEY_BYTES] = { 0 };
	char path[32];

	assert_true(write(fd, text, length) == (ssize_t)length && fchmod(fd, mode) == 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

	int result = key_file_read(path, key);

	close(fd);
	for (unsigned i = 0; result >= 0 && i < sizeof(key); i++)
		assert_int_equal(key[i], i % 16 * 0x11);
	assert_true(result >= 0 || !strstr(error_last(), "2233"));
	return result;
}

#define READ(text) read_as(text, sizeof(text) - 1, 0600)

static void
space_and_case_do_not_matter(void **state)
{
	(void)state;
	assert_int_equal(READ(HALF HALF), 0);
	assert_int_equal(READ(" \t" UPPER_HALF HALF " \r\n\r\n"), 0);
	assert_int_equal(READ("\xef\xbb\xbf" HALF HALF "\r\n"), 0);
}

static void
anything_else_is_refused_without_being_shown(void **state)
{
	(void)state;
	assert_int_equal(READ(""), -EINVAL);
	assert_int_equal(READ(HALF), -EINVAL);
	assert_int_equal(READ(HALF HALF "0"), -EINVAL);
	assert_int_equal(READ(HALF " " HALF), -EINVAL);
	assert_int_equal(READ(HALF HALF "\n" HALF HALF "\n"), -EINVAL);
	assert_int_equal(READ(HALF HALF "\0more"), -EINVAL);
	assert_int_equal(key_file_read("/dev/zero", (uint8_t[NOISE_KEY_BYTES]){ 0 }), -EINVAL);
}

static void
file_that_others_can_read_is_pointed_out(void **state)
{
	(void)state;
	assert_int_equal(read_as(HALF HALF, 64, 0640), 1);
	assert_int_equal(read_as(HALF HALF, 64, 0604), 1);
}

int
main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(space_and_case_do_not_matter),
		cmocka_unit_test(anything_else_is_refused_without_being_shown),
		cmocka_unit_test(file_that_others_can_read_is_pointed_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
