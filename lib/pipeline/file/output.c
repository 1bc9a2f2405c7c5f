#include "pipeline/file/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "pipeline/file/standard_fds.h"

#define PARTIAL_SUFFIX ".partial"
#define PARTIAL_NUMBER_MAX 9999
#define ACL_ATTRIBUTE "system.posix_acl_access"

/* The longest sleep between two looks at a pipe. Nothing tells a writer that one is empty. */
#define PIPE_POLL_MAX_US 20000

enum method {
	METHOD_STANDARD_OUTPUT,
	METHOD_IN_PLACE,
	METHOD_APPEND,
	METHOD_CREATE,
	METHOD_REPLACE,
};

void
output_directory(const char *path, char *directory)
{
	const char *slash = strrchr(path, '/');

	if (slash)
		snprintf(directory, PATH_MAX, "%.*s", (int)(slash - path + 1), path);
	else
		snprintf(directory, PATH_MAX, "./");
}

int
output_follow_links(const char *path, char *target)
{
	char directory[PATH_MAX];
	char link[PATH_MAX];
	struct statfs filesystem;

	if (snprintf(target, PATH_MAX, "%s", path) >= PATH_MAX)
		return -ENAMETOOLONG;
	for (int i = 0; i < MAXSYMLINKS; i++) {
		ssize_t length = readlink(target, link, sizeof(link) - 1);

		if (length < 0)
			return errno == EINVAL || errno == ENOENT ? 0 : -errno;
		link[length] = '\0';
		output_directory(target, directory);
		if (statfs(directory, &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC)
			return OUTPUT_DESCRIPTOR;
		if (snprintf(target, PATH_MAX, "%s%s", link[0] == '/' ? "" : directory, link) >=
		    PATH_MAX)
			return -ENAMETOOLONG;
	}
	return -ELOOP;
}

/* Returns a method or -errno. `existing` is filled for METHOD_REPLACE. */
static int
choose_method(struct output *output, const char *path, enum output_policy policy,
	      struct stat *existing)
{
	char directory[PATH_MAX];

	*output = (struct output){ .fd = -1 };
	if (strcmp(path, "-") == 0) {
		snprintf(output->name, sizeof(output->name), "standard output");
		return standard_fd_is_usable(STDOUT_FILENO) ? METHOD_STANDARD_OUTPUT : -EBADF;
	}
	snprintf(output->name, sizeof(output->name), "%s", path);

	int followed = output_follow_links(path, output->target);

	if (followed < 0)
		return followed;

	/* Through `path`, so that the kernel's rules on following links apply. */
	bool exists = stat(path, existing) == 0;

	if (exists ? eaccess(path, W_OK) : errno != ENOENT)
		return -errno;
	if (exists && S_ISDIR(existing->st_mode))
		return -EISDIR;
	if (exists && !S_ISREG(existing->st_mode))
		return METHOD_IN_PLACE;
	output->has_path = followed != OUTPUT_DESCRIPTOR;
	if (exists && (policy == OUTPUT_APPEND || !output->has_path ||
		       (policy == OUTPUT_CONTINUE && existing->st_size > 0)))
		return METHOD_APPEND;
	output_directory(output->target, directory);
	if (eaccess(directory, W_OK | X_OK))
		return -errno;
	if (policy == OUTPUT_APPEND)
		return METHOD_APPEND;
	if (strlen(basename(output->target)) + strlen(PARTIAL_SUFFIX) > NAME_MAX)
		return -ENAMETOOLONG;
	return exists ? METHOD_REPLACE : METHOD_CREATE;
}

static int
refuse(const struct output *output, int error, struct error_text *problem)
{
	return error_text_set(problem, "cannot write %s: %s", output->name, strerror(error));
}

int
output_check(const char *path, enum output_policy policy, struct error_text *problem)
{
	struct output output;
	struct stat existing;
	int method = choose_method(&output, path, policy, &existing);

	return method < 0 ? refuse(&output, -method, problem) : 0;
}

/* Never opens a file that is there: it may be the user's, or another transfer's. */
static int
create_partial(struct output *output, mode_t mode)
{
	for (unsigned number = 0; number <= PARTIAL_NUMBER_MAX; number++) {
		snprintf(output->partial, sizeof(output->partial), "%s" PARTIAL_SUFFIX "%s%.0u",
			 output->target, number ? "." : "", number);

		int fd = open(output->partial, O_RDWR | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC,
			      mode);

		if (fd >= 0) {
			/* Tells take_partial_name() in another process that this one is in use. */
			flock(fd, LOCK_EX);
			output->displaced = number > 0;
			return fd;
		}
		if (errno != EEXIST)
			break;
	}
	return -1;
}

/*
 * Copies the owner, mode and ACL as far as this user and the filesystem allow, but never so that
 * more people can read the file.
 */
static void
copy_permissions(const struct output *output, const struct stat *existing)
{
	mode_t mode = existing->st_mode & ACCESSPERMS;
	char acl[XATTR_SIZE_MAX];
	ssize_t acl_bytes = getxattr(output->target, ACL_ATTRIBUTE, acl, sizeof(acl));

	if (acl_bytes < 0)
		fremovexattr(output->fd, ACL_ATTRIBUTE);
	if ((fchown(output->fd, existing->st_uid, existing->st_gid) &&
	     fchown(output->fd, (uid_t)-1, existing->st_gid)) ||
	    (acl_bytes > 0 && fsetxattr(output->fd, ACL_ATTRIBUTE, acl, (size_t)acl_bytes, 0)))
		mode &= ~(mode_t)S_IRWXG;
	fchmod(output->fd, mode);
}

int
output_open(struct output *output, const char *path, enum output_policy policy, mode_t mode,
	    struct error_text *problem)
{
	const int flags = O_NOCTTY | O_CLOEXEC;
	struct stat existing = { 0 };
	int method = choose_method(output, path, policy, &existing);

	if (method < 0)
		return refuse(output, -method, problem);
	if (method == METHOD_STANDARD_OUTPUT)
		output->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	else if (method == METHOD_IN_PLACE)
		output->fd = open(path, flags | O_WRONLY);
	else if (method == METHOD_APPEND)
		output->fd =
			open(path,
			     flags | O_APPEND | O_CREAT |
				     (eaccess(path, R_OK) && errno == EACCES ? O_WRONLY : O_RDWR),
			     mode);
	else
		output->fd =
			create_partial(output, method == METHOD_REPLACE ? S_IRUSR | S_IWUSR : mode);
	if (output->fd < 0)
		return refuse(output, errno, problem);
	if (method == METHOD_REPLACE)
		copy_permissions(output, &existing);
	fstat(output->fd, &output->opened);
	return 0;
}

/* Returns the events of poll(), or -1 if the wait is to end. */
static int
await_reader(const struct output *output, short events, long timeout_us)
{
	struct pollfd watched = { output->fd, events };

	ppoll(&watched, 1, &(struct timespec){ .tv_nsec = timeout_us * 1000 }, NULL);
	return output->cancelled && atomic_load(output->cancelled) ? -1 : watched.revents;
}

int
output_write(struct output *output, const void *data, size_t length, struct error_text *problem)
{
	while (length) {
		ssize_t written = write(output->fd, data, length);

		if (written >= 0) {
			data = (const char *)data + written;
			length -= (size_t)written;
			output->written_bytes += (uint64_t)written;
		} else if (errno == EAGAIN) {
			if (await_reader(output, POLLOUT, PIPE_POLL_MAX_US) < 0)
				return refuse(output, ECANCELED, problem);
		} else if (errno != EINTR) {
			return refuse(output, errno, problem);
		}
	}
	return 0;
}

int
output_drain(struct output *output, struct error_text *problem)
{
	bool is_socket = S_ISSOCK(output->opened.st_mode);

	if (!is_socket && !S_ISFIFO(output->opened.st_mode))
		return 0;
	for (long timeout_us = 0;; timeout_us = MIN(2 * timeout_us + 50, PIPE_POLL_MAX_US)) {
		int events = await_reader(output, 0, timeout_us);
		int unread = 0;

		if (events < 0)
			return refuse(output, ECANCELED, problem);
		ioctl(output->fd, is_socket ? TIOCOUTQ : FIONREAD, &unread);
		/* A socket's reader takes what it has not read with it, and leaves an error. */
		if (unread ? events : is_socket && await_reader(output, 0, 0) & POLLERR)
			return error_text_set(problem,
					      "cannot write %s: its reader left before the end",
					      output->name);
		if (!unread)
			return 0;
	}
}

static bool
is_at(const struct output *output, const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && status.st_dev == output->opened.st_dev &&
	       status.st_ino == output->opened.st_ino;
}

bool
output_has_its_name(const struct output *output)
{
	return !output->has_path ||
	       is_at(output, output->partial[0] ? output->partial : output->name);
}

int
output_explain_lost_name(const struct output *output, struct error_text *problem)
{
	return error_text_set(problem, "cannot write %s: %s was moved or removed", output->name,
			      output->partial[0] ? output->partial : "it");
}

int
output_copy_end(const struct output *from, uint64_t bytes, struct output *to,
		struct error_text *problem)
{
	off_t end = lseek(from->fd, 0, SEEK_CUR);
	char block[BUFSIZ];

	for (ssize_t length; bytes; bytes -= (uint64_t)length) {
		length = pread(from->fd, block, MIN(bytes, sizeof(block)), end - (off_t)bytes);
		if (length <= 0)
			return error_text_set(problem, "cannot read the end of %s: %s", from->name,
					      length ? strerror(errno) : "it has shrunk");
		if (output_write(to, block, (size_t)length, problem))
			return -1;
	}
	return 0;
}

bool
output_take_back(struct output *output, uint64_t bytes)
{
	off_t end = lseek(output->fd, 0, SEEK_CUR);
	struct stat status;

	if (bytes == 0 || fstat(output->fd, &status) || status.st_size != end ||
	    ftruncate(output->fd, end - (off_t)bytes))
		return bytes == 0;
	output->written_bytes -= MIN(bytes, output->written_bytes);
	return true;
}

/* Pipes, terminals and some filesystems' directories have nothing to sync. Returns an errno. */
static int
sync_descriptor(int fd)
{
	return fsync(fd) && errno != EINVAL ? errno : 0;
}

static int
sync_directory(const struct output *output)
{
	char directory[PATH_MAX];

	output_directory(output->target, directory);

	int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	/* A directory that may be written but not read can only be synced with all the rest. */
	if (fd < 0)
		return syncfs(output->fd) ? errno : 0;

	int error = sync_descriptor(fd);

	close(fd);
	return error;
}

/* Looks before and after, as the name may come to mean another transfer's file at any moment. */
static int
rename_partial(struct output *output, struct error_text *problem)
{
	bool is_ours = is_at(output, output->partial);

	if (is_ours && rename(output->partial, output->target))
		return refuse(output, errno, problem);
	if (!is_ours || !is_at(output, output->target))
		return output_explain_lost_name(output, problem);
	output->partial[0] = '\0';
	return 0;
}

/* A file that came as a descriptor cannot be opened again. One that never had a name is wanted. */
static bool
was_removed(const struct output *output)
{
	struct stat status;

	return !output->has_path && S_ISREG(output->opened.st_mode) && output->opened.st_nlink &&
	       fstat(output->fd, &status) == 0 && status.st_nlink == 0;
}

int
output_sync(struct output *output, bool publish, struct error_text *problem)
{
	int error = sync_descriptor(output->fd);

	if (error)
		return refuse(output, error, problem);
	if (was_removed(output))
		return error_text_set(problem, "cannot write %s: its file has been removed",
				      output->name);
	if (!publish || output->named_on_disk)
		return 0;
	if (output->partial[0] && rename_partial(output, problem))
		return -1;
	if (output->has_path)
		error = sync_directory(output);
	output->named_on_disk = !error;
	return error ? refuse(output, error, problem) : 0;
}

int
output_commit(struct output *output, struct error_text *problem)
{
	if (output_sync(output, true, problem))
		return -1;
	close(output->fd);
	return 0;
}

/* Swaps names with an earlier PATH.partial, unless a running transfer is writing that. */
static bool
take_partial_name(const struct output *output, const char *wanted)
{
	struct stat status;

	if (lstat(wanted, &status) || !S_ISREG(status.st_mode))
		return false;

	int fd = open(wanted, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return false;

	bool taken = flock(fd, LOCK_EX | LOCK_NB) == 0 &&
		     renameat2(AT_FDCWD, output->partial, AT_FDCWD, wanted, RENAME_EXCHANGE) == 0;

	close(fd);
	return taken;
}

void
output_abandon(struct output *output, struct error_text *problem)
{
	char wanted[OUTPUT_PATH_BYTES];

	snprintf(wanted, sizeof(wanted), "%s" PARTIAL_SUFFIX, output->target);
	if (!output->partial[0]) {
		error_text_append(problem, "; %" PRIu64 " bytes were written",
				  output->written_bytes);
	} else if (!output_has_its_name(output)) {
		error_text_append(problem,
				  "; the %" PRIu64 " bytes that arrived are no longer in %s",
				  output->written_bytes, output->partial);
	} else if (output->written_bytes == 0) {
		unlink(output->partial);
		error_text_append(problem, "; nothing was written");
	} else {
		bool swapped = output->displaced && take_partial_name(output, wanted);

		error_text_append(problem, "; the %" PRIu64 " bytes that arrived are kept as %s",
				  output->written_bytes, swapped ? wanted : output->partial);
		if (swapped)
			error_text_append(problem, ", and the earlier file of that name as %s",
					  output->partial);
	}
	close(output->fd);
}
