#include "drivers/shm/names.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/error.h"

#define OWNER_ONLY (S_IRUSR | S_IWUSR)

/* Anyone who can read the folder can keep its lock, so the wait for it has an end. */
#define LOCK_TRIES 200
#define LOCK_PAUSE_US 500

static struct unix_address
address_of(const struct shm_names *names, uint16_t port)
{
	char name[sizeof(names->folder) + sizeof("/" SHM_FILE_PREFIX "65535")];
	struct unix_address address;

	if (names->folder[0])
		snprintf(name, sizeof(name), "%s/" SHM_FILE_PREFIX "%u", names->folder, port);
	else
		snprintf(name, sizeof(name), "weft-shm/%u/%u", names->user, port);
	unix_address_set(&address, name, !names->folder[0]);
	return address;
}

/* Without the lock, two processes could each take the other's new socket for the stale one. */
static DIR *
lock_folder(const struct shm_names *names)
{
	DIR *folder = names->folder[0] ? opendir(names->folder) : NULL;

	for (unsigned i = 0; folder && i < LOCK_TRIES; i++) {
		if (flock(dirfd(folder), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
			break;
		usleep(LOCK_PAUSE_US);
	}
	return folder;
}

static void
remove_stale_sockets(const struct shm_names *names)
{
	DIR *folder = lock_folder(names);

	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		if (strncmp(entry->d_name, SHM_FILE_PREFIX, strlen(SHM_FILE_PREFIX)) != 0)
			continue;

		const struct unix_address address =
			address_of(names, (uint16_t)strtoul(entry->d_name + strlen(SHM_FILE_PREFIX),
							    NULL, 10));

		unix_remove_if_stale(&address);
	}
	closedir(folder);
}

/* Whoever may replace a socket in the folder may as well connect to it. */
static struct unix_access
access_in(const struct stat *folder)
{
	if (folder->st_mode & S_ISVTX || !(folder->st_mode & (S_IWGRP | S_IWOTH)))
		return (struct unix_access){ OWNER_ONLY, (gid_t)-1 };
	/* If only its owner and group can enter the folder, it decides by itself. */
	if (folder->st_mode & S_IWOTH || !(folder->st_mode & S_IXOTH))
		return (struct unix_access){ DEFFILEMODE, (gid_t)-1 };
	return (struct unix_access){ OWNER_ONLY | S_IRGRP | S_IWGRP, folder->st_gid };
}

int
shm_names_init(struct shm_names *names, const char *folder)
{
	char path[PATH_MAX];
	struct stat status;

	*names = (struct shm_names){ .access.mode = OWNER_ONLY, .user = geteuid() };
	if (!folder)
		return 0;
	if (!realpath(folder, path) || stat(path, &status) < 0)
		return error_set(-errno, "cannot use the folder %s: %s", folder, strerror(errno));
	if (!S_ISDIR(status.st_mode))
		return error_set(
			-ENOTDIR,
			"%s is not a folder; a server's socket needs the driver \"shared\"",
			folder);
	if (strlen(path) > SHM_FOLDER_LENGTH_MAX)
		return error_set(
			-ENAMETOOLONG,
			"%s is too long for a socket's folder, which has at most %zu bytes", path,
			SHM_FOLDER_LENGTH_MAX);
	if (faccessat(AT_FDCWD, path, W_OK | X_OK, AT_EACCESS) < 0)
		return error_set(-errno, "cannot make sockets in %s: %s", folder, strerror(errno));
	memcpy(names->folder, path, strlen(path));
	names->access = access_in(&status);
	if (names->access.group != (gid_t)-1 && names->user != 0 &&
	    names->access.group != getegid() && !group_member(names->access.group))
		return error_set(
			-EACCES,
			"%s is for the members of its group; join it, or close the folder to "
			"others with `chmod o-rx`",
			folder);
	remove_stale_sockets(names);
	return 0;
}

int
shm_names_listen(const struct shm_names *names, uint16_t port)
{
	const struct unix_address address = address_of(names, port);
	DIR *folder = lock_folder(names);
	int listener = unix_listen(&address, names->folder[0] ? &names->access : NULL);

	if (folder)
		closedir(folder);
	return listener;
}

void
shm_names_unlisten(const struct shm_names *names, uint16_t port, int listener)
{
	const struct unix_address address = address_of(names, port);

	unix_unlisten(listener, &address);
}

int
shm_names_connect(const struct shm_names *names, uint16_t port)
{
	const struct unix_address address = address_of(names, port);

	return unix_connect(&address);
}

bool
shm_names_admit(const struct shm_names *names, uid_t user)
{
	return user == names->user || names->access.mode != OWNER_ONLY;
}
