/* Unix sockets that keep the bounds of messages, and can pass descriptors. None of them blocks. */
#ifndef DRIVERS_UNIX_SOCKET_H
#define DRIVERS_UNIX_SOCKET_H

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

#define UNIX_NAME_LENGTH_MAX 107

struct unix_address {
	struct sockaddr_un name;
	socklen_t length;
};

/* `name` has at most UNIX_NAME_LENGTH_MAX characters. */
void unix_address_set(struct unix_address *address, const char *name, bool abstract);

/* Removes a socket file that no socket has any more, and no other file. */
void unix_remove_if_stale(const struct unix_address *address);

/* Who may connect to a socket file. */
struct unix_access {
	mode_t mode;
	gid_t group; /* -1 leaves it as it is */
};

/*
 * These three return a descriptor or a negative errno. A listener takes over a stale file. With no
 * `access` its mode follows the umask.
 */
int unix_listen(const struct unix_address *address, const struct unix_access *access);
int unix_accept(int listener);
int unix_connect(const struct unix_address *address);

/* Closes a listener and removes its file. */
void unix_unlisten(int listener, const struct unix_address *address);

/* Closes a connection so that the other end sees it, even if a forked child has the socket too. */
void unix_hang_up(int connection);

/* Who is at the other end. If that cannot be told, the uid is -1. */
struct ucred unix_peer(int connection);

/*
 * Returns the message's length, which may be beyond `capacity`; 0 at the end of the connection; or
 * a negative errno. `descriptor`, unless NULL, gets the one that came with the message, or -1.
 */
int unix_receive(int connection, void *bytes, size_t capacity, int *descriptor);

/* `descriptor` goes with the message, unless it is -1. Returns 0 or a negative errno. */
int unix_send(int connection, const void *bytes, size_t length, int descriptor);

#endif
