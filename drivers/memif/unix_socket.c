#include "drivers/memif/unix_socket.h"

#include <errno.h>
#include <stddef.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/error.h"

#define FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
#define LISTEN_BACKLOG 8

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
static bool
is_stale_file(const struct unix_address *address)
{
	struct stat file;

	if (is_abstract(address) || lstat(address->name.sun_path, &file) < 0 ||
	    !S_ISSOCK(file.st_mode))
		return false;

	int probe = socket(AF_UNIX, SOCK_DGRAM | FLAGS, 0);

	if (probe < 0)
		return false;

	bool stale = connect(probe, (const struct sockaddr *)&address->name, address->length) < 0 &&
		     errno == ECONNREFUSED;

	close(probe);
	return stale;
}

int
unix_listen(const struct unix_address *address)
{
	if (is_stale_file(address))
		unlink(address->name.sun_path);

	int listener = socket(AF_UNIX, SOCK_SEQPACKET | FLAGS, 0);

	if (listener >= 0 &&
	    bind(listener, (const struct sockaddr *)&address->name, address->length) == 0 &&
	    listen(listener, LISTEN_BACKLOG) == 0)
		return listener;

	int cause = errno;

	if (listener >= 0)
		close(listener);
	return error_set(-cause, "cannot listen on the memif socket %.*s: %s", UNIX_NAME_LENGTH_MAX,
			 address->name.sun_path + is_abstract(address),
			 cause == EADDRINUSE ? "another server or file has that name"
					     : strerror(cause));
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
	return accept4(listener, NULL, NULL, FLAGS);
}

int
unix_connect(const struct unix_address *address)
{
	int connection = socket(AF_UNIX, SOCK_SEQPACKET | FLAGS, 0);

	if (connection >= 0 &&
	    connect(connection, (const struct sockaddr *)&address->name, address->length) < 0) {
		close(connection);
		return -1;
	}
	return connection;
}

bool
unix_peer_is_trusted(int connection)
{
	struct ucred peer;
	socklen_t length = sizeof(peer);

	return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
	       (peer.uid == geteuid() || peer.uid == 0);
}

bool
unix_receive(int connection, struct unix_message *message)
{
	union descriptor_space space;
	struct iovec part = { message->bytes, sizeof(message->bytes) };
	struct msghdr header = {
		.msg_iov = &part,
		.msg_iovlen = 1,
		.msg_control = &space,
		.msg_controllen = CMSG_LEN(sizeof(int)), /* the kernel closes any further ones */
	};
	ssize_t length = recvmsg(connection, &header, MSG_CMSG_CLOEXEC);
	const struct cmsghdr *control = length < 0 ? NULL : CMSG_FIRSTHDR(&header);

	message->descriptor = -1;
	if (control && control->cmsg_type == SCM_RIGHTS &&
	    control->cmsg_len == CMSG_LEN(sizeof(int)))
		memcpy(&message->descriptor, CMSG_DATA(control), sizeof(int));
	if (length == (ssize_t)sizeof(message->bytes))
		return true;
	if (message->descriptor >= 0)
		close(message->descriptor);
	return false;
}

bool
unix_send(int connection, struct unix_message *message)
{
	union descriptor_space space = { .bytes = { 0 } };
	struct iovec part = { message->bytes, sizeof(message->bytes) };
	struct msghdr header = { .msg_iov = &part, .msg_iovlen = 1 };

	if (message->descriptor >= 0) {
		space.header.cmsg_len = CMSG_LEN(sizeof(int));
		space.header.cmsg_level = SOL_SOCKET;
		space.header.cmsg_type = SCM_RIGHTS;
		memcpy(space.bytes + CMSG_LEN(0), &message->descriptor, sizeof(int));
		header.msg_control = &space;
		header.msg_controllen = sizeof(space);
	}

	bool sent = sendmsg(connection, &header, MSG_NOSIGNAL) > 0;

	if (message->descriptor >= 0)
		close(message->descriptor);
	return sent;
}
