#include "pipeline/file/input_check.h"

#include <errno.h>
#include <fcntl.h>
#include <isa-l/crc64.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

/* Once a page has been written back, the next store to it changes the times again. */
#define WRITEBACK_SECONDS 60

/* A read lease is refused while anyone can write. Only the file's owner may ask for one. */
static bool
may_have_writer(int fd, const struct stat *status)
{
	/* A writer that comes just now must not draw SIGIO, which would end the process. */
	if (fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0)
		return fcntl(fd, F_SETLEASE, F_UNLCK) != 0;
	return errno == EAGAIN ||
	       (status->st_size > 0 && time(NULL) - status->st_mtime < WRITEBACK_SECONDS);
}

void
input_check_begin(struct input_check *check, int fd, const struct stat *status)
{
	*check = (struct input_check){ fd, *status, may_have_writer(fd, status),
				       lseek(fd, 0, SEEK_CUR) };
}

void
input_check_add(struct input_check *check, const void *data, size_t length)
{
	check->crc = crc64_ecma_refl(check->crc, data, length);
	check->read_bytes += length;
}

static bool
same_time(struct timespec one, struct timespec other)
{
	return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

static bool
reads_the_same(const struct input_check *check)
{
	struct input_check again = { 0 };
	char block[64 << 10];

	while (again.read_bytes < check->read_bytes) {
		ssize_t length = pread(check->fd, block,
				       MIN(sizeof(block), check->read_bytes - again.read_bytes),
				       check->start + (off_t)again.read_bytes);

		if (length <= 0)
			return false;
		input_check_add(&again, block, (size_t)length);
	}
	return again.crc == check->crc;
}

int
input_check_end(const struct input_check *check, struct error_text *problem)
{
	const struct stat *before = &check->before;
	struct stat after;

	if (fstat(check->fd, &after))
		return error_text_set(problem, "%s", strerror(errno));
	if (after.st_size < before->st_size)
		return error_text_set(problem, "it shrank from %jd to %jd bytes while it was read",
				      (intmax_t)before->st_size, (intmax_t)after.st_size);

	bool grew = after.st_size > before->st_size;

	if (!grew && !check->may_be_mapped && same_time(after.st_ctim, before->st_ctim))
		return 0;
	/* The times cannot tell an append or a chmod from a rewrite, but the content can. */
	if (!reads_the_same(check))
		return error_text_set(problem, "it was rewritten while it was read");
	/* The writer may yet come to the part that has been read. */
	if (!grew && !same_time(after.st_mtim, before->st_mtim))
		return error_text_set(problem, "its modification time changed while it was read");
	return grew ? INPUT_GREW : 0;
}
