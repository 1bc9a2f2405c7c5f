/* The sockets of memif's control channel. None of them blocks. */
#ifndef DRIVERS_MEMIF_UNIX_SOCKET_H
#define DRIVERS_MEMIF_UNIX_SOCKET_H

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

/*
 * Takes over a socket file that nobody listens on, but no other file. Returns the descriptor, or a
 * negative errno with the last error set.
 */
int unix_listen(const struct unix_address *address);

/* Closes a listener and removes its file. */
void unix_unlisten(int listener, const struct unix_address *address);

/* Each returns a descriptor or -1. */
int unix_accept(int listener);
int unix_connect(const struct unix_address *address);

/* Whether the other end belongs to this user or to root. */
bool unix_peer_is_trusted(int connection);

/* A message, and the descriptor that may come with it. */
struct unix_message {
	unsigned char bytes[128];
	int descriptor; /* or -1 */
};

/* False at the end of the connection, or for a message that is not of the full length. */
bool unix_receive(int connection, struct unix_message *message);

/* Closes the message's descriptor, whatever the outcome. */
bool unix_send(int connection, struct unix_message *message);

#endif
