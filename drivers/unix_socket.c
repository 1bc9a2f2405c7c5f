#include "drivers/unix_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

union descriptor_space {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(sizeof(int))];
};

void
unix_address_set(struct unix_address *address, const char *name, bool abstract)
{
	address->name = (struct sockaddr_un){ .sun_family = AF_UNIX };
	memcpy(address->name.sun_path + abstract, name, strlen(name));
	address->length = offsetof(struct sockaddr_un, sun_path) + strlen(name) + 1;
}

static bool
is_abstract(const struct unix_address *address)
{
	return address->name.sun_path[0] == '\0';
}

/* A live listener answers a socket of the wrong type with another error, and notices nothing. */
void
unix_remove_if_stale(const struct unix_address *address)
{
	struct stat file;

	if (is_abstract(address) || lstat(address->name.sun_path, &file) < 0 ||
	    !S_ISSOCK(file.st_mode))
		return;

	int probe = socket(AF_UNIX, SOCK_DGRAM | FLAGS, 0);

	if (probe < 0)
		return;
	if (connect(probe, (const struct sockaddr *)&address->name, address->length) < 0 &&
	    errno == ECONNREFUSED)
		unlink(address->name.sun_path);
	close(probe);
}

static int
close_after_error(int descriptor)
{
	int cause = errno;

	if (descriptor >= 0)
		close(descriptor);
	return -cause;
}

/* Others may be able to write to the folder, so no symbolic link is followed. */
static bool
grant(const char *path, const struct unix_access *access)
{
	return lchown(path, (uid_t)-1, access->group) == 0 &&
	       fchmodat(AT_FDCWD, path, access->mode, AT_SYMLINK_NOFOLLOW) == 0;
}

int
unix_listen(const struct unix_address *address, const struct unix_access *access)
{
	unix_remove_if_stale(address);

	int listener = socket(AF_UNIX, SOCK_SEQPACKET | FLAGS, 0);

	if (listener < 0 ||
	    bind(listener, (const struct sockaddr *)&address->name, address->length) < 0)
		return close_after_error(listener);
	if ((!access || grant(address->name.sun_path, access)) && listen(listener, SOMAXCONN) == 0)
		return listener;

	int cause = errno;

	unix_unlisten(listener, address);
	return -cause;
}

void
unix_unlisten(int listener, const struct unix_address *address)
{
	if (!is_abstract(address))
		unlink(address->name.sun_path);
	close(listener);
}

int
unix_accept(int listener)
{
	int connection = accept4(listener, NULL, NULL, FLAGS);

	return connection < 0 ? -errno : connection;
}

int
unix_connect(const struct unix_address *address)
{
	int connection = socket(AF_UNIX, SOCK_SEQPACKET | FLAGS, 0);

	if (connection < 0 ||
	    connect(connection, (const struct sockaddr *)&address->name, address->length) < 0)
		return close_after_error(connection);
	return connection;
}

void
unix_hang_up(int connection)
{
	shutdown(connection, SHUT_RDWR);
	close(connection);
}

struct ucred
unix_peer(int connection)
{
	struct ucred peer = { .uid = (uid_t)-1, .gid = (gid_t)-1 };
	socklen_t length = sizeof(peer);

	getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &length);
	return peer;
}

int
unix_receive(int connection, void *bytes, size_t capacity, int *descriptor)
{
	union descriptor_space space;
	struct iovec part = { bytes, capacity };
	struct msghdr header = {
		.msg_iov = &part,
		.msg_iovlen = 1,
		.msg_control = &space,
		/* The kernel closes the descriptors that find no room. */
		.msg_controllen = descriptor ? CMSG_LEN(sizeof(int)) : 0,
	};
	ssize_t length = recvmsg(connection, &header, MSG_CMSG_CLOEXEC | MSG_TRUNC);
	const struct cmsghdr *control = length < 0 ? NULL : CMSG_FIRSTHDR(&header);

	if (descriptor) {
		*descriptor = -1;
		if (control && control->cmsg_type == SCM_RIGHTS &&
		    control->cmsg_len == CMSG_LEN(sizeof(int)))
			memcpy(descriptor, CMSG_DATA(control), sizeof(int));
	}
	return length < 0 ? -errno : (int)length;
}

int
unix_send(int connection, const void *bytes, size_t length, int descriptor)
{
	union descriptor_space space = { .bytes = { 0 } };
	struct iovec part = { (void *)bytes, length };
	struct msghdr header = { .msg_iov = &part, .msg_iovlen = 1 };

	if (descriptor >= 0) {
		space.header.cmsg_len = CMSG_LEN(sizeof(int));
		space.header.cmsg_level = SOL_SOCKET;
		space.header.cmsg_type = SCM_RIGHTS;
		memcpy(space.bytes + CMSG_LEN(0), &descriptor, sizeof(int));
		header.msg_control = &space;
		header.msg_controllen = sizeof(space);
	}
	return sendmsg(connection, &header, MSG_NOSIGNAL) < 0 ? -errno : 0;
}
