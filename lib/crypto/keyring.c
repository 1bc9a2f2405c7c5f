#include "crypto/keyring.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <openssl/crypto.h>

#include "support/error.h"

#define DIGITS (2 * (size_t)NOISE_KEY_BYTES)
#define FILE_BYTES_MAX 1024
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define HEX "0123456789abcdefABCDEF"
#define SPACE " \t\r\n\v\f"

/* No stdio, whose buffer nobody would wipe. Returns the length, or a negative errno. */
static ssize_t
read_text(int fd, char *text, size_t capacity)
{
	size_t length = 0;

	for (ssize_t step;
	     length < capacity && (step = read(fd, text + length, capacity - length));)
		if (step > 0)
			length += (size_t)step;
		else if (errno != EINTR)
			return -errno;
	return (ssize_t)length;
}

static bool
parse(char *text, size_t length, uint8_t *key)
{
	if (length > FILE_BYTES_MAX || strlen(text) != length)
		return false;
	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);
	text += strspn(text, SPACE);
	if (strspn(text, HEX) != DIGITS || text[DIGITS + strspn(text + DIGITS, SPACE)])
		return false;
	text[DIGITS] = '\0';
	return OPENSSL_hexstr2buf_ex(key, NOISE_KEY_BYTES, NULL, text, '\0');
}

bool
key_file_name_is_key(const char *path)
{
	return path && strspn(path + strspn(path, SPACE), HEX) >= DIGITS && !strpbrk(path, "./");
}

int
key_file_read(const char *path, uint8_t *key)
{
	int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	char text[FILE_BYTES_MAX + 2] = "";
	struct stat status = { 0 };
	ssize_t length =
		fd < 0 || fstat(fd, &status) ? -errno : read_text(fd, text, sizeof(text) - 1);
	bool parsed = length >= 0 && parse(text, (size_t)length, key);

	explicit_bzero(text, sizeof(text));
	if (fd >= 0)
		close(fd);
	if (length < 0)
		return error_set((int)length, "cannot read the key file %s: %s", path,
				 strerror((int)-length));
	if (!parsed)
		return error_set(-EINVAL,
				 "%s is not a key file: expected 64 hexadecimal digits in ASCII, "
				 "as weft-ctl keygen writes",
				 path);
	return S_ISREG(status.st_mode) &&
	       (status.st_mode & (S_IRGRP | S_IWGRP | S_IROTH | S_IWOTH));
}

int
key_file_create(const char *path, const uint8_t *key)
{
	const mode_t mode = S_IRUSR | S_IWUSR;
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	char text[DIGITS + 1];

	if (fd < 0)
		return error_set(-errno, "cannot create %s: %s", path, strerror(errno));
	OPENSSL_buf2hexstr_ex(text, sizeof(text), NULL, key, NOISE_KEY_BYTES, '\0');
	for (size_t i = 0; i < DIGITS; i++)
		text[i] |= 'a' - 'A'; /* digits have that bit already */
	text[DIGITS] = '\n';

	/* A short write sets no errno, and only a full disk causes one. */
	errno = ENOSPC;

	int error = fchmod(fd, mode) || write(fd, text, sizeof(text)) != sizeof(text) || fsync(fd)
			    ? errno
			    : 0;

	explicit_bzero(text, sizeof(text));
	close(fd);
	if (!error)
		return 0;
	unlink(path);
	return error_set(-error, "cannot write %s: %s", path, strerror(error));
}
