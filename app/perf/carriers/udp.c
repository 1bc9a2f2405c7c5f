#include "app/perf/carriers/udp.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

#include "app/perf/options/address.h"
#include "support/units.h"

/*
 * Between hosts raw asks for as much as a socket link does. A pair cannot overrun, so needs less.
 */
#define REMOTE_BUFFER_BYTES (8 * MIB)
#define PAIR_BUFFER_BYTES MIB

bool
udp_address_parse(union udp_address *address, const char *text)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_DGRAM };
	struct address parts = { 0 };
	struct error_text unused;
	struct addrinfo *found;

	if (!address_parse(&parts, text, &unused))
		return false;
	parts.host[strcspn(parts.host, "/")] = '\0';
	if (getaddrinfo(parts.host, NULL, &hints, &found) != 0)
		return false;
	memcpy(address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return true;
}

static in_port_t *
port_in(union udp_address *address)
{
	return address->any.sa_family == AF_INET ? &address->v4.sin_port : &address->v6.sin6_port;
}

static int
open_at(union udp_address address, uint16_t *port, int buffer_bytes)
{
	int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_NONBLOCK, 0);
	socklen_t length = sizeof(address);

	if (fd < 0)
		return -1;
	*port_in(&address) = htons(*port);
	if (setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &buffer_bytes, sizeof(buffer_bytes)) < 0 ||
	    bind(fd, &address.any, length) < 0 || getsockname(fd, &address.any, &length) < 0) {
		int error = errno;

		close(fd);
		errno = error;
		return -1;
	}
	*port = ntohs(*port_in(&address));
	return fd;
}

int
udp_open(const char *own_address, const union udp_address *peer, uint16_t *port)
{
	const int buffer_bytes = REMOTE_BUFFER_BYTES;
	union udp_address own;

	/* The families differ only where "::" has let an IPv4 peer in. */
	if (!own_address || !udp_address_parse(&own, own_address) ||
	    own.any.sa_family != peer->any.sa_family) {
		memset(&own, 0, sizeof(own));
		own.any.sa_family = peer->any.sa_family;
	}

	int fd = open_at(own, port, buffer_bytes);

	/* With CAP_NET_ADMIN, this goes beyond net.core.rmem_max. */
	if (fd >= 0)
		setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &buffer_bytes, sizeof(buffer_bytes));
	return fd;
}

int
udp_connect(int socket, const union udp_address *peer, uint16_t port)
{
	union udp_address address = *peer;

	*port_in(&address) = htons(port);
	return connect(socket, &address.any, sizeof(address));
}

bool
udp_pair(int *first, int *second)
{
	const union udp_address loopback = { .v4 = { .sin_family = AF_INET,
						     .sin_addr = { htonl(INADDR_LOOPBACK) } } };
	uint16_t first_port = 0;
	uint16_t second_port = 0;

	*first = open_at(loopback, &first_port, PAIR_BUFFER_BYTES);
	*second = *first < 0 ? -1 : open_at(loopback, &second_port, PAIR_BUFFER_BYTES);
	return *second >= 0 && udp_connect(*first, &loopback, second_port) == 0 &&
	       udp_connect(*second, &loopback, first_port) == 0;
}
