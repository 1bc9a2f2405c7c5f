#include "drivers/serve/owners.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "drivers/clock.h"
#include "support/error.h"

#define PORTS (UINT16_MAX + 1)

/* A client that polls is back within milliseconds. This is for one that computes meanwhile. */
#define KEEP_NS (60 * SECOND_NS)

/* A failure costs only a port's safety across a restart, so the client is served regardless. */
static void
record(struct owners *owners, uint16_t port, const struct owner *owner)
{
	if (memcmp(&owners->by_port[port], owner, sizeof(*owner)) == 0)
		return;
	owners->by_port[port] = *owner;
	(void)!pwrite(owners->file, owner, sizeof(*owner), (off_t)(port * sizeof(*owner)));
}

static bool
may_be_alive(const struct owner *owner)
{
	return owner->process <= 0 || kill(owner->process, 0) == 0 || errno != ESRCH;
}

/* The file holds the ids that prove ownership, so it must be this user's alone. */
static int
open_file(const char *socket_path)
{
	char path[PATH_MAX];
	struct stat status;

	snprintf(path, sizeof(path), "%s.ports", socket_path);

	int file = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, S_IRUSR | S_IWUSR);
	int error = 0;

	if (file < 0)
		return error_set(-errno, "cannot open %s: %s", path, strerror(errno));
	if (flock(file, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		error = error_set(-EADDRINUSE, "another server is running at %s", socket_path);
	else if (fstat(file, &status) < 0 || !S_ISREG(status.st_mode) ||
		 status.st_uid != geteuid() || status.st_mode & (S_IRWXG | S_IRWXO) ||
		 status.st_size % sizeof(struct owner) ||
		 status.st_size > (off_t)(PORTS * sizeof(struct owner)))
		error = error_set(-EEXIST, "%s is not this user's list of ports; remove it", path);
	if (!error)
		return file;
	close(file);
	return error;
}

int
owners_open(struct owners *owners, const char *socket_path)
{
	*owners = (struct owners){ .file = open_file(socket_path),
				   .kept_until_ns = driver_now_ns() + KEEP_NS };
	if (owners->file < 0)
		return owners->file;
	owners->by_port = calloc(PORTS, sizeof(*owners->by_port));
	owners->users = calloc(PORTS, sizeof(*owners->users));
	if (!owners->by_port || !owners->users ||
	    pread(owners->file, owners->by_port, PORTS * sizeof(*owners->by_port), 0) < 0) {
		int cause = errno;

		owners_close(owners);
		return error_set(-cause, "cannot read the list of ports: %s", strerror(cause));
	}
	for (unsigned port = 0; port < PORTS; port++)
		if (owners->by_port[port].link_id && !may_be_alive(&owners->by_port[port]))
			record(owners, port, &(struct owner){ 0 });
	return 0;
}

void
owners_close(struct owners *owners)
{
	close(owners->file);
	free(owners->by_port);
	free(owners->users);
}

/* A process may have closed its link and opened another while the server was away. */
static bool
is_kept_from(const struct owners *owners, const struct owner *last, const struct owner *owner)
{
	return last->link_id && driver_now_ns() < owners->kept_until_ns && may_be_alive(last) &&
	       !(last->process > 0 && last->process == owner->process);
}

bool
owners_take(struct owners *owners, uint16_t port, const struct owner *owner, bool is_chosen)
{
	const struct owner *last = &owners->by_port[port];

	if (owners->users[port] == UINT16_MAX)
		return false;
	if ((last->link_id != owner->link_id || last->user != owner->user) &&
	    (owners->users[port] || (!is_chosen && is_kept_from(owners, last, owner))))
		return false;
	owners->users[port]++;
	record(owners, port, owner);
	return true;
}

void
owners_give_back(struct owners *owners, uint16_t port, bool keeps)
{
	if (--owners->users[port])
		return;
	if (keeps)
		owners->kept_until_ns = driver_now_ns() + KEEP_NS;
	else
		record(owners, port, &(struct owner){ 0 });
}
